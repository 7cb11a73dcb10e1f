import { TailraceError } from '../../base/errors.ts';
import type { TableName } from '../../cdc/schema.ts';
import { MAIN_SPLIT, type SourceContext } from '../../runtime/source.ts';
import type { BinlogReader } from './binlog/binlog-reader.ts';
import type { Prepared } from './binlog/xa.ts';
import type { Catalog } from './catalog/catalog.ts';
import type { TableDefinition } from './catalog/definition.ts';
import { isSelected } from './catalog/describe.ts';
import type { CaptureOptions } from './options.ts';
import type { Key } from './snapshot/key-sql.ts';

const VERSION = 1;

/** All that the source needs to resume. It always lies between two transactions. */
export interface MySqlPosition {
  readonly version: number;
  /** The transactions that have been read. Undefined before the head of an archive's first file. */
  readonly gtids: string | undefined;
  /** Where that was on one server. An archive is read again from this file. */
  readonly file: string;
  readonly offset: number;
  readonly tables: readonly TableDefinition[];
  readonly prepared: Prepared;
  /** Undefined once every table is copied. */
  readonly snapshot: SavedSnapshot | undefined;
}

export interface SavedSnapshot {
  readonly remaining: readonly TableName[];
  /** The last key that was emitted of the first remaining table. */
  readonly after: Key | undefined;
  /** What `keyTypesOf` said of that table. Not every position of this version has it. */
  readonly keyTypes?: string;
  readonly rows: number;
}

export function positionOf(reader: BinlogReader, catalog: Catalog, snapshot?: SavedSnapshot): MySqlPosition {
  const { file, offset } = reader.place;
  const { gtids, prepared } = reader;
  return Object.freeze({
    version: VERSION,
    gtids: gtids?.toString(),
    file,
    offset,
    tables: catalog.definitions,
    prepared,
    snapshot,
  });
}

/** The saved position, without the tables that the options have dropped since. */
export function restorePosition(
  { positions, log }: SourceContext<MySqlPosition>,
  capture: CaptureOptions,
): MySqlPosition | undefined {
  const saved = positions.get(MAIN_SPLIT);
  if (!saved) return undefined;
  if (saved.version !== VERSION) {
    throw new TailraceError(
      'state',
      `its position has format version ${saved.version}, not ${VERSION}. Upgrade Tailrace.`,
    );
  }
  const selected = (name: TableName): boolean => isSelected(capture, name);
  for (const { database, table } of saved.tables.filter((name) => !selected(name))) {
    log.warn(
      `${database}.${table} is not selected any more. What was written of it stays as it is, and is not updated.`,
    );
  }
  const snapshot = saved.snapshot && {
    ...saved.snapshot,
    remaining: saved.snapshot.remaining.filter(selected),
    after: selected(saved.snapshot.remaining[0]!) ? saved.snapshot.after : undefined,
  };
  return { ...saved, tables: saved.tables.filter(selected), snapshot };
}
