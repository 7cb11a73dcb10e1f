import { TailraceError } from '../../base/errors.ts';
import type { SinkCommitter, SinkContext } from '../../runtime/contracts/sink.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { S3Options } from '../../storage/open-store.ts';
import type { ChangeBatch } from '../../table/change-batch.ts';
import type { TableLayout, ShardRuns } from '../../table/runs/shards.ts';
import type { TableName, TableSchema } from '../../table/schema.ts';
import type { TargetSchema } from '../../table/target-schema.ts';
import type { Evolved, Followed } from '../evolution/evolution.ts';
import type { SchemaPolicy, SchemaDecisions } from '../evolution/schema-policy.ts';
import type { Finding } from './findings.ts';
import type { Receipt, Staged, Step, StoredSchema, TableReceipt, WriteStep } from './staged.ts';
import type { Definition } from './table-event.ts';

// A lake gives its files and its commits. Replication decides what to write: it buffers, follows schema changes, tags,
// resyncs and verifies. `Schema` and `File` are the lake's own descriptions of a schema and a data file, as plain data.

/** The tables of a lake, as a writer needs them. */
export interface WritableTables<Schema extends StoredSchema = StoredSchema, File = unknown> {
  /** Of the lake, for messages. */
  readonly name: string;
  /** How many bytes of rows all tables together may buffer. */
  readonly bufferBytes: number;
  /** Whether its tables give work to the `workerPool` of their context. */
  readonly usesWorkers?: boolean;
  /** The table need not exist. `source` may have options for it. `context` is given if it is to be written. */
  table(name: TableName, source?: TableSchema, context?: SinkContext): SinkTable<Schema, File>;
  /**
   * The committer applies each table's steps in order, and each once, however often it is asked. `isAskedFor` says whether
   * a table is to be read again: a commit to it that can never be made is then given up, with `needsResync`.
   * Its errors, and those of `upkeep`, should name their table with `attributeToTable`.
   */
  openCommitter(
    context: SinkContext,
    isAskedFor: ((name: TableName) => Promise<boolean>) | undefined,
  ): SinkCommitter<Staged<Schema, File>, Receipt<Schema, File>>;
  /** For a lake that compacts or expires files behind its commits. */
  upkeep?(context: SinkContext): SinkUpkeep;
}

export type SinkFiles = Pick<ObjectStore, 'locate' | 'read' | 'write' | 'delete'>;

/** A lake to copy into. docs/project/architecture.md says how to add one. */
export interface TableSink<Schema extends StoredSchema = StoredSchema, File = unknown> extends WritableTables<
  Schema,
  File
> {
  /** As a pipeline file names it. Checkpoints keep its part under this id. */
  readonly type: string;
  /** For a pipeline's small files that belong to no table. Their keys begin with `.tailrace/`. */
  readonly store: SinkFiles;
  /** The folder of all its tables, unless a catalog gives each its place. */
  readonly warehouse?: ObjectStore;
  /** They also serve for a state on S3. */
  readonly s3?: S3Options;
  /** The partition columns that its options give, by `database.table`. */
  readonly partitionKeys?: ReadonlyMap<string, readonly string[]>;
  listTables(isWanted: (name: TableName) => boolean): Promise<TableName[]>;
  /** What it would refuse or warn of for these tables. It writes nothing. After a first run, DDL may lie ahead of them. */
  check(schemas: readonly TableSchema[], policy: SchemaPolicy, isFirstRun: boolean): Promise<Finding[]>;
}

/** One table of a lake. A method that meets a file which it cannot read throws `DamagedFile`. */
export interface SinkTable<Schema extends StoredSchema = StoredSchema, File = unknown> {
  /** The table's folder. */
  readonly store: ObjectStore;
  /** Where in it a resync keeps its rows. */
  readonly resyncFolder: string;
  /** Undefined if there is no table. */
  latestSchema(): Promise<Schema | undefined>;
  /** Undefined if nothing has been committed. */
  latestSnapshot(): Promise<TableSnapshot | undefined>;
  /** The `timeMillis` of its first schema. */
  createdAt(): Promise<number | undefined>;
  /** The data files of a snapshot. */
  filesOf(snapshot: TableSnapshot, schema: Schema): Promise<readonly File[]>;
  /** Says why a state may not write to the table, if it is not as that state has left it. */
  findConflict(
    owner: TableOwner<Schema, File>,
    schema: Schema | undefined,
  ): Promise<TailraceError | undefined>;

  /** The columns and key of a schema. */
  targetOf(schema: Schema): TargetSchema;
  layoutOf(schema: Schema): TableLayout;
  /** What the table must become to take the rows of a definition. `evolve` works out the columns. It has no I/O. */
  plan(
    existing: Schema | undefined,
    followed: Followed | undefined,
    definition: Definition,
    decisions: SchemaDecisions,
  ): TablePlan<Schema>;

  /** Writes files that nothing names yet. The batch has the schema's fields, and at least one row. */
  writeFiles(batch: ChangeBatch, write: FileWrite<Schema, File>): Promise<{ data: File; changelog?: File }[]>;
  /** Its key in `store`. */
  keyOf(file: File, schema: Schema): string;
  lastSequenceOf(file: File): number;
  /** The rows of a snapshot and of some staged files, as they read under `schema`. The snapshot may have those files too. */
  storedRuns(
    schema: Schema,
    snapshot: TableSnapshot | undefined,
    staged: readonly WriteStep<Schema, File>[],
  ): Promise<ShardRuns>;

  /** Throws if a table with this schema cannot be written. */
  requireWritable?(schema: Schema): void;
  /** Brings up to date what an earlier release has stored, before the table is written. */
  migrate?(schema: Schema): Promise<void>;
  /** For a table that other engines may alter: the schema that one of them has built on ours, if there is one. */
  schemaAfter?(own: Schema): Promise<Schema | undefined>;
  /** The `source` that a plan would have, without its refusals. By default it is the source's schema itself. */
  sourceAsStored?(source: TableSchema, schema: Schema): TableSchema;
  /** Keeps the newest snapshot and all later ones from expiring. Resolves to what ends that. */
  pinSnapshots?(): Promise<() => Promise<void>>;
}

/** The lake may keep more in it. */
export interface TableSnapshot {
  /** It rises from 1. */
  readonly id: number;
}

/** What a state knows of its commits to a table. */
export interface TableOwner<Schema extends StoredSchema = StoredSchema, File = unknown> {
  readonly stateId: string;
  /** Undefined if it has made none. */
  readonly receipt: TableReceipt<Schema, File> | undefined;
  /** Later commits, which may have been published in whole or in part. */
  readonly pending: readonly { readonly token: string; readonly steps: readonly Step<Schema, File>[] }[];
}

export interface TablePlan<Schema = StoredSchema> extends Evolved {
  /** The existing schema itself, if that will do. */
  readonly schema: Schema;
  /** The source's schema, with any columns in its key that the lake needs there. */
  readonly source: TableSchema;
}

/** What a writer has staged since it last emptied its table. The first of it may be published by now. */
export interface StagedRows<Schema extends StoredSchema = StoredSchema, File = unknown> {
  readonly writes: readonly WriteStep<Schema, File>[];
  /** Whether the table's newest snapshot may still have the rows from before that. */
  readonly replacesAll: boolean;
}

export interface FileWrite<Schema extends StoredSchema, File = unknown> {
  readonly schema: Schema;
  /** The sequence number of the first row. Each further row has the next. */
  readonly firstSequence: number;
  readonly withChangelog: boolean;
  /** For a lake in which the place of a row depends on those before it. */
  readonly staged: () => StagedRows<Schema, File>;
  /** Names a new file, which is deleted again if no checkpoint gets it. */
  readonly newKey: (folder: string, kind: string, extension: string) => string;
}

export interface SinkUpkeep {
  /** The writer has found this table to be its own. */
  open(name: TableName, writer: WriterView, source: TableSchema | undefined): void;
  /** See `SinkWriter`. */
  catchUp(): Promise<void> | undefined;
  stop(): Promise<void>;
}

/** What upkeep has to ask of a table's writer. */
export interface WriterView {
  /** Whether the writer has a use for a file that no snapshot names. */
  needs(key: string): boolean;
  /** Whether a resync is under way, which replaces damaged files. */
  isResyncing(): boolean;
}

/** A file of a table cannot be read. */
export class DamagedFile extends TailraceError {
  /** `isRepairable` if new data files would mend the table. */
  constructor(
    readonly fault: string,
    remedy: string,
    readonly isRepairable: boolean,
  ) {
    super('data', `${fault}. ${remedy}`);
  }
}

/** The result, or undefined if a file that it needs is damaged or gone. */
export function unlessDamaged<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) =>
    error instanceof DamagedFile ? undefined : Promise.reject(error),
  );
}

const MAX_REREADS = 2;

/** Another process can expire a snapshot between the reads of its files, so only damage that stays is reported. */
export async function retryIfDamaged<T>(read: () => Promise<T>): Promise<T> {
  for (let rereads = 0; ; rereads++) {
    try {
      return await read();
    } catch (error) {
      if (!(error instanceof DamagedFile) || rereads === MAX_REREADS) throw error;
    }
  }
}
