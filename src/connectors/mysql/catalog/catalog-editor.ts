import type { Logger } from '../../../base/log.ts';
import type { TableName } from '../../../table/schema.ts';
import type { CopyCause } from '../../../replication/contracts/table-event.ts';
import type { CaptureOptions } from '../options.ts';
import type { Charsets } from '../values/charsets.ts';
import type { CapturedTable } from './captured-table.ts';
import type { TableDefinition } from './definition.ts';

export interface CatalogSettings {
  readonly capture: CaptureOptions;
  readonly charsets: Charsets;

  readonly log: Logger;
  /** Fetches what decoding a character set needs. Undefined if there is no server to ask. */
  readonly learnCharset: ((charset: string) => Promise<void>) | undefined;
  /** The server's lower_case_table_names is not 0. */
  readonly ignoresCase: boolean;
}

/** A table whose changes are skipped until it can be copied, because its definition is unknown or unsupported. */
export interface WaitingTable {
  readonly name: TableName;
  readonly definition?: TableDefinition;
  /** What the sink will be told when the copy begins. */
  readonly copy: CopyCause;
  readonly statement?: string;
}

/** The methods of `Catalog` with which its helpers look tables up, copy them again and drop them. */
export interface CatalogEditor {
  readonly settings: CatalogSettings;
  idOf(name: TableName): string;
  nameOf(name: TableName): TableName | undefined;
  find(name: TableName): CapturedTable | undefined;
  findWaiting(name: TableName): WaitingTable | undefined;
  copy(next: WaitingTable): void;
  drop(name: TableName, statement: string | undefined): void;
}
