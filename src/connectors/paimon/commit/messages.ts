import { TailraceError } from '../../../base/errors.ts';
import type { TableName } from '../../../cdc/schema.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';

// What writer and committer tell each other. Checkpoints hold it, so a change of shape needs a new version.

export interface Staged {
  readonly version: 1;
  /** Random. It tells this commit from one that a copy of the state made under the same checkpoint id. */
  readonly token: string;
  readonly tables: readonly StagedTable[];
}

export interface StagedTable {
  readonly name: TableName;
  /** Present if the table has to be created. */
  readonly create: SchemaFile | undefined;
  readonly data: readonly ManifestEntry[];
  readonly changelog: readonly ManifestEntry[];
}

export interface CommitMark {
  readonly identifier: number;
  readonly token: string;
}

/** What this state has done to a table. Having one at all means that the table must exist. */
export interface TableReceipt {
  readonly lastCommit: CommitMark | undefined;
}

export interface Receipt {
  readonly version: 1;
  /** By `tableId`. */
  readonly tables: ReadonlyMap<string, TableReceipt>;
}

export function checkVersion(saved: { readonly version: number } | undefined): void {
  if (saved === undefined || saved.version === 1) return;
  throw new TailraceError(
    'state',
    `the checkpoint holds Paimon commits of version ${saved.version}, and this Tailrace reads version 1. ` +
      'Run the Tailrace that wrote it.',
  );
}
