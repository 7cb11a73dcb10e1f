import { TailraceError } from '../../../base/errors.ts';
import type { Followed } from '../../../cdc/evolution.ts';
import type { TableName, TableSchema } from '../../../cdc/schema.ts';
import type { TagCause } from '../../../cdc/tag-cause.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import type { KeptRows } from '../resync/kept-rows.ts';
import type { SpooledRun } from '../resync/spool.ts';

// What writer and committer tell each other. Checkpoints hold it, so a change of shape needs a new version.

export const VERSION = 5;

export interface Staged {
  readonly version: number;
  /** Random. It tells this commit from one that a copy of the state made under the same checkpoint id. */
  readonly token: string;
  readonly tables: readonly StagedTable[];
}

export interface StagedTable {
  readonly name: TableName;
  /** The id of the snapshot, or 0, at which this state takes the table over. What came before does not matter. */
  readonly adopts?: number;
  readonly steps: readonly Step[];
  /** Undefined if the table is dropped. */
  readonly memory: TableMemory | undefined;
  /** The keys of the writer's own files that `memory` no longer names. */
  readonly obsolete: readonly string[];
}

export type Step = WriteStep | EmptyStep | DropStep | TagStep;

interface Joinable {
  /** It has no snapshot of its own: readers see it together with the next step, which writes or empties too. */
  readonly joinsNext?: boolean;
}

/** Gives the table a schema, unless it has that one, and adds files that were written under it. */
export interface WriteStep extends Joinable {
  readonly kind: 'write';
  /** Its id is the one that the writer expects. Undefined if the files name theirs for certain. */
  readonly schema: SchemaFile | undefined;
  readonly data: ManifestEntry[];
  readonly changelog: ManifestEntry[];
}

export interface EmptyStep extends Joinable {
  readonly kind: 'empty';
  /** The snapshot does not list the files that it removes, since they have another key or cannot be read. */
  readonly abandonsFiles?: boolean;
}

/** Tags the table as the steps before have left it, or else `logged`. */
export interface TagStep {
  readonly kind: 'tag';
  readonly cause: TagCause;
  readonly atMs: number;
  /** Files that no snapshot gets, with the rows that were logged during a resync. The steps before bring their schema. */
  readonly logged?: WriteStep;
}

export interface DropStep {
  readonly kind: 'drop';
  /** The time of the table's first schema, which tells it from a later table of its name. */
  readonly createdAt: number | undefined;
  /** The writer names its files `<kind>-<stem>-<number>`. Those from this number on are a later table's. */
  readonly spare: { readonly stem: string; readonly from: number };
}

/** What a writer knows of a table that the table itself does not tell. */
export interface TableMemory extends Followed {
  /** The source's schema as of this checkpoint. */
  readonly source: TableSchema | undefined;
  readonly kept: KeptRows;
  /** By field id: rows below this sequence number lack the source's value, as a change was withheld. */
  readonly unfilledBelow: ReadonlyMap<number, number>;
  /** False while the table is being copied, or waits for that. */
  readonly complete: boolean;
  /** False if the source has dropped the table, or no longer selects it. */
  readonly followed: boolean;
  /** The source has dropped it, and it stays for its tags. */
  readonly isDropped?: boolean;
  readonly resync: SavedResync | undefined;
  /** The steps that wait for the end of a resync. Readers see the table as it was before them. */
  readonly held?: readonly Step[];
}

export interface SavedResync {
  readonly copy: readonly SpooledRun[];
  /** The sequence number at which the copy last started over. */
  readonly copyStart: number;
  readonly keepsMissing: boolean;
  /** Absent before version 4. */
  readonly isPartial?: boolean;
  readonly isConversion?: boolean;
  /** The keys of files with the changes that were logged during the copy, in order. Absent before version 5. */
  readonly logged?: readonly string[];
  /** The table has a damaged file, so the copy replaces all of its files. */
  readonly isReplacing?: boolean;
  /** The keys of files with the changes that came after the copy. Undefined until the copy is whole. */
  readonly backlog: readonly string[] | undefined;
}

/** The keys of a resync's files. */
export function blockKeysOf(resync: SavedResync | undefined): string[] {
  return resync
    ? [...resync.copy.map(({ key }) => key), ...(resync.logged ?? []), ...(resync.backlog ?? [])]
    : [];
}

/** The keys of the files that a step adds. */
export function fileKeysOf(step: Step): string[] {
  if (step.kind === 'tag' && step.logged) return fileKeysOf(step.logged);
  if (step.kind !== 'write') return [];
  const partitioning = new Partitioning(step.schema!);
  return [...step.data, ...step.changelog].map((entry) => partitioning.keyOf(entry));
}

export const NO_MEMORY: TableMemory = {
  source: undefined,
  kept: [],
  unfilledBelow: new Map(),
  retired: new Map(),
  complete: true,
  followed: true,
  resync: undefined,
};

export interface CommitMark {
  readonly identifier: number;
  readonly token: string;
}

/**
 * What this state has done to a table. Having one at all means that the table must exist. Version 1 has only
 * `lastCommit`.
 */
export interface TableReceipt {
  readonly lastCommit: CommitMark | undefined;
  /** See `adopts`. It holds until this state's first snapshot after that. */
  readonly adopted?: number;
  readonly schemaId?: number;
  /** The id of the snapshot that has the rows as of this checkpoint, or 0 if there is none. */
  readonly snapshot?: number;
  readonly memory?: TableMemory;
  /** A commit could not be made, and was given up for a resync. The table lacks its rows until then. */
  readonly needsResync?: boolean;
}

export interface Receipt {
  readonly version: number;
  /** By `tableId`. */
  readonly tables: ReadonlyMap<string, TableReceipt>;
}

export function checkVersion(saved: { readonly version: number } | undefined): void {
  if (saved === undefined || saved.version <= VERSION) return;
  throw new TailraceError(
    'state',
    `the checkpoint holds Paimon commits of version ${saved.version}, and this Tailrace reads up to version ` +
      `${VERSION}. Run the Tailrace that wrote it.`,
  );
}

interface StagedTableV1 extends Pick<WriteStep, 'data' | 'changelog'> {
  readonly name: TableName;
  readonly create: SchemaFile | undefined;
}

/** What was staged, in the form of the current version. */
export function stagedTables(staged: Staged): readonly StagedTable[] {
  checkVersion(staged);
  if (staged.version > 1) return staged.tables;
  return (staged.tables as unknown as StagedTableV1[]).map(({ name, create, data, changelog }) => ({
    name,
    steps: [{ kind: 'write', schema: create, data, changelog }],
    memory: NO_MEMORY,
    obsolete: [],
  }));
}
