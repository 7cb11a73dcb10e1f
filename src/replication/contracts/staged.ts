import { newerFormat } from '../../base/errors.ts';
import type { Followed } from '../evolution/evolution.ts';
import { tableId, type TableName, type TableSchema } from '../../table/schema.ts';
import type { TagCause } from '../evolution/loss.ts';
import type { KeptRows } from '../resync/kept-rows.ts';
import type { RawValue } from '../../table/column-vector.ts';
import type { Shard } from '../../table/runs/shards.ts';

// The data that passes between writer and committer. Checkpoints hold it, so a change of shape needs a new version.

export const VERSION = 5;

/** What replication needs to know of a lake's schema. */
export interface StoredSchema {
  /** 0 for the first schema of a table. */
  readonly id: number;
  /** When it was made, in epoch milliseconds. */
  readonly timeMillis: number;
}

export interface Staged<Schema extends StoredSchema = StoredSchema, File = unknown> {
  readonly version: number;
  /** Random. It tells this commit from one that a copy of the state made under the same checkpoint id. */
  readonly token: string;
  readonly tables: readonly StagedTable<Schema, File>[];
}

export interface StagedTable<Schema extends StoredSchema = StoredSchema, File = unknown> {
  readonly name: TableName;
  /** The id of the snapshot, or 0, at which this state takes the table over. Earlier snapshots are not checked for conflicts. */
  readonly adopts?: number;
  readonly steps: readonly Step<Schema, File>[];
  /** Undefined if the table is dropped. */
  readonly memory: TableMemory<Schema, File> | undefined;
  /** The keys of the writer's own files that `memory` no longer names. */
  readonly obsolete: readonly string[];
}

export type Step<Schema extends StoredSchema = StoredSchema, File = unknown> =
  WriteStep<Schema, File> | EmptyStep | DropStep | TagStep<Schema, File>;

interface Joinable {
  /** It has no snapshot of its own: readers see it together with the next step, which writes or empties too. */
  readonly joinsNext?: boolean;
}

/** Gives the table a schema, unless it has that one, and adds files that were written under it. */
export interface WriteStep<Schema extends StoredSchema = StoredSchema, File = unknown> extends Joinable {
  readonly kind: 'write';
  /** Its id is the one that the writer expects. */
  readonly schema: Schema;
  readonly data: File[];
  readonly changelog: File[];
}

export interface EmptyStep extends Joinable {
  readonly kind: 'empty';
  /** The snapshot does not list the files that it removes, since they have another key or cannot be read. */
  readonly abandonsFiles?: boolean;
}

/** Tags the table as the steps before have left it, or else `logged`. */
export interface TagStep<Schema extends StoredSchema = StoredSchema, File = unknown> {
  readonly kind: 'tag';
  readonly cause: TagCause;
  readonly atMs: number;
  /** Files that no snapshot gets, with the rows that were logged during a resync. The steps before bring their schema. */
  readonly logged?: WriteStep<Schema, File>;
}

export interface DropStep {
  readonly kind: 'drop';
  /** The time of the table's first schema, which tells it from a later table of its name. */
  readonly createdAt: number | undefined;
  /** The writer names its files `<kind>-<stem>-<number>`. Those from this number on are a later table's. */
  readonly spare: { readonly stem: string; readonly from: number };
}

/** The writer's state for one table: what it needs to resume, and cannot read from the table itself. */
export interface TableMemory<Schema extends StoredSchema = StoredSchema, File = unknown> extends Followed {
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
  readonly held?: readonly Step<Schema, File>[];
}

/** A file with sorted rows of one shard. */
export interface SpooledRun extends Shard {
  readonly key: string;
  readonly firstKey: readonly RawValue[];
}

export interface SavedResync {
  readonly copy: readonly SpooledRun[];
  /** The sequence number at which the copy last started over. */
  readonly copyStart: number;
  readonly keepsMissing: boolean;
  readonly isPartial: boolean;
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

export const NO_MEMORY: TableMemory<never, never> = {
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

/** What this state has done to a table. Having one at all means that the table must exist. */
export interface TableReceipt<Schema extends StoredSchema = StoredSchema, File = unknown> {
  /** A commit that has no step and adopts nothing leaves it as it is, since a writer may open the table only later. */
  readonly lastCommit: CommitMark | undefined;
  /** See `adopts`. It holds until this state's first snapshot after that. */
  readonly adopted?: number;
  readonly schemaId?: number;
  /** The id of the snapshot that has the rows as of this checkpoint, or 0 if there is none. */
  readonly snapshot?: number;
  readonly memory?: TableMemory<Schema, File>;
  /** A commit could not be made, and was given up for a resync. The table lacks its rows until then. */
  readonly needsResync?: boolean;
  /** With `needsResync`: no other writer was the cause, so any resync may take the table over. */
  readonly isOwn?: boolean;
}

export interface Receipt<Schema extends StoredSchema = StoredSchema, File = unknown> {
  readonly version: number;
  /** By `tableId`. */
  readonly tables: ReadonlyMap<string, TableReceipt<Schema, File>>;
}

export function checkVersion(saved: { readonly version: number } | undefined): void {
  if (saved && saved.version > VERSION) throw newerFormat('its saved commit', saved.version, VERSION);
}

/** What was staged, if it has a version that this release reads. */
export function stagedTables<Schema extends StoredSchema, File>(
  staged: Staged<Schema, File>,
): readonly StagedTable<Schema, File>[] {
  checkVersion(staged);
  return staged.tables;
}

/** What a checkpoint holds for the sink. */
export interface SavedSink {
  readonly receipt: Receipt | undefined;
  /** Oldest first. It may be published by now. */
  readonly pending: readonly Staged[];
}

/** What the writer knew of each table at the checkpoint, by `tableId`. */
export function memoriesOf({ receipt, pending }: SavedSink): Map<string, TableMemory> {
  checkVersion(receipt);
  const memories = new Map<string, TableMemory>(
    [...(receipt?.tables ?? [])].map(([id, { memory }]) => [id, memory ?? NO_MEMORY]),
  );
  for (const { name, memory } of pending.flatMap(stagedTables)) {
    if (memory) memories.set(tableId(name), memory);
    else memories.delete(tableId(name));
  }
  return memories;
}
