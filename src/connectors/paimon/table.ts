import { groupBy } from '../../base/collections.ts';
import { mapConcurrently } from '../../base/concurrency.ts';
import { dataError, stateError, TailraceError } from '../../base/errors.ts';
import type { Definition } from '../../replication/contracts/table-event.ts';
import type { FileWrite, SinkTable, TableOwner, TablePlan } from '../../replication/contracts/table-sink.ts';
import { evolve, type Followed } from '../../replication/evolution/evolution.ts';
import type { SchemaDecisions } from '../../replication/evolution/schema-policy.ts';
import type { SinkContext } from '../../runtime/contracts/sink.ts';
import type { ChangeBatch } from '../../table/change-batch.ts';
import { integerVector } from '../../table/column-vector.ts';
import { ShardRuns, type TableLayout } from '../../table/runs/shards.ts';
import { displayName, type TableName, type TableSchema } from '../../table/schema.ts';
import { newTarget, type TargetSchema } from '../../table/target-schema.ts';
import { DynamicBucketWriter } from './buckets/dynamic-buckets.ts';
import { History, tableGone } from './commit/history.ts';
import type { WriteStep } from './commit/messages.ts';
import { requireStaged } from './commit/table-commit.ts';
import type { Destination } from './destination.ts';
import { takeLease } from './format/consumers.ts';
import type { ManifestEntry } from './format/manifests.ts';
import { sameLayout, type SchemaFile, type Snapshot, standsFor, TOKEN_PROPERTY } from './format/metadata.ts';
import { Partitioning, type Shard, shardId } from './format/partitions.ts';
import { SnapshotIndex } from './format/snapshot-index.ts';
import { TableFolder } from './format/table-folder.ts';
import { BUCKET_KEY, type TableProperties, type WriteSettings } from './options.ts';
import { partitionColumns, withPartitionKey, withStoredLengths } from './partition-key.ts';
import { TableFiles } from './read/table-files.ts';
import { definitionWithStoredNames, withStoredNames } from './stored-names.ts';
import { alignTimePrecision, claimComments, firstSchema, nextSchema, targetOf } from './table-schema.ts';
import { requireWritableTable, settingsOf } from './table-settings.ts';
import { Threads } from './threads/tasks.ts';
import { type ShardFiles, shardsOf } from './write/shard-writer.ts';

const MAX_FOLDER_NAME_BYTES = 255;

/** A Paimon table, as replication writes and reads it. */
export class PaimonTable extends TableFolder implements SinkTable<SchemaFile, ManifestEntry> {
  readonly resyncFolder = 'resync';
  readonly properties: TableProperties;
  readonly #dynamicBuckets = new DynamicBucketWriter(this);

  constructor(
    /** `paimon.write` keeps the name that its state knows, which need not be the one in the path. */
    private readonly tableName: TableName,
    private readonly destination: Destination,
    source: TableSchema | undefined,
    private readonly context: SinkContext | undefined,
  ) {
    super(destination.folderOf(tableName).store);
    this.properties = destination.properties.for(source);
  }

  async filesOf(snapshot: Snapshot, schema: SchemaFile): Promise<ManifestEntry[]> {
    const { bucketCount } = this.#settingsOf(schema);
    const files = await this.liveFiles(snapshot);
    const other = files.find(({ _TOTAL_BUCKETS }) => _TOTAL_BUCKETS !== bucketCount);
    if (!other || bucketCount <= 0) return files;
    throw stateError(
      `${this.label} has files for ${other._TOTAL_BUCKETS} buckets, but its option ` +
        `bucket says ${bucketCount}. Set it back to ${other._TOTAL_BUCKETS}.`,
    );
  }

  async findConflict(
    { stateId, receipt, pending }: TableOwner<SchemaFile, ManifestEntry>,
    schema: SchemaFile | undefined,
  ): Promise<TailraceError | undefined> {
    const { takeOver } = this.destination;
    if (receipt && !schema) return tableGone(this, takeOver);
    if (receipt?.needsResync)
      return stateError(`${this.label} lacks a commit that was given up; ${takeOver}`);
    const history = await History.read(this, { stateId, takeOver }, receipt?.adopted);
    const { own } = history;
    const token = own?.properties?.[TOKEN_PROPERTY];
    if (own && token && pending.some((commit) => token.startsWith(commit.token)))
      return history.conflictWith({ identifier: own.commitIdentifier, token });
    const conflict = history.conflictWith(receipt?.lastCommit);
    if (conflict) return conflict;
    for (const step of pending.flatMap(({ steps }) => steps))
      if (step.kind === 'write' && step.data.length > 0)
        await requireStaged(this, schema ?? step.schema, step);
    return undefined;
  }

  targetOf(schema: SchemaFile): TargetSchema {
    return targetOf(this.tableName, schema);
  }

  layoutOf(schema: SchemaFile): TableLayout {
    const settings = this.#settingsOf(schema);
    return {
      ...settings,
      shardsOf: (batch) => shardsOf(batch, settings).map(({ shard, rows }) => ({ ...shardOf(shard), rows })),
    };
  }

  plan(
    existing: SchemaFile | undefined,
    followed: Followed | undefined,
    given: Definition,
    decisions: SchemaDecisions,
  ): TablePlan<SchemaFile> {
    const definition = definitionWithStoredNames(given, followed?.source);
    const partition = partitionColumns(definition.table, this.destination.partitionKeys, existing);
    const keyed = withPartitionKey(definition.table, partition, existing);
    // If the table is about to be copied again, it can be emptied and get the partition column's new type.
    const source =
      existing && !definition.copy
        ? withStoredLengths(keyed, existing, (it) => decisions.withheld.push(it))
        : keyed;
    if (existing) {
      const stored = targetOf(source, existing);
      const evolved = evolve(stored, followed, { ...definition, table: source }, decisions);
      const next = claimComments(nextSchema(existing, evolved.target, evolved.rebuilt), source);
      if (existing.options[BUCKET_KEY] && !next.options[BUCKET_KEY])
        decisions.require(`do without ${BUCKET_KEY}`);
      return { ...evolved, source, schema: standsFor(existing, next) ? existing : next };
    }
    const withholder = decisions.policy.withheldBy('create.table');
    if (withholder) {
      throw decisions.refusal(
        `Paimon has no such table, and ${withholder} withholds create.table`,
        'Create it there, or name it in tables.exclude.',
      );
    }
    const target = newTarget(source);
    const { forNewTable } = this.destination.properties.for(source);
    const schema = claimComments(firstSchema(target, partition, forNewTable), source);
    return { target, source, schema, rebuilt: false, unfilled: [], retired: new Map(), converts: false };
  }

  async writeFiles(
    batch: ChangeBatch,
    { schema, firstSequence, withChangelog, staged, newKey }: FileWrite<SchemaFile, ManifestEntry>,
  ): Promise<ShardFiles<ManifestEntry>[]> {
    const settings = this.#settingsOf(schema);
    const sequences = integerVector(batch.length, (row) => firstSequence + row);
    const write = new Threads(this.context?.workerPool).shardWriter(this, {
      schema,
      settings,
      batch,
      sequences,
    });
    const partitioning = new Partitioning(schema);
    const shards = settings.dynamicBuckets
      ? await this.#dynamicBuckets.shardsOf(batch, schema, settings, staged)
      : shardsOf(batch, settings);
    return mapConcurrently(shards, async (rows) => {
      const folder = this.#checkedFolder(partitioning.folderOf(rows.shard));
      const data = newKey(folder, 'data', '.parquet');
      const changelog = withChangelog ? newKey(folder, 'changelog', '.parquet') : undefined;
      return write(rows, { data, changelog });
    });
  }

  keyOf(file: ManifestEntry, schema: SchemaFile): string {
    return new Partitioning(schema).keyOf(file);
  }

  lastSequenceOf({ _FILE }: ManifestEntry): number {
    return Number(_FILE._MAX_SEQUENCE_NUMBER);
  }

  async storedRuns(
    schema: SchemaFile,
    snapshot: Snapshot | undefined,
    staged: readonly WriteStep[],
  ): Promise<ShardRuns> {
    const [files, runs] = [new TableFiles(this, schema), new ShardRuns()];
    // A key lies in only one of the dynamic buckets, so replication can take them all for one.
    const isDynamic = this.#settingsOf(schema).dynamicBuckets !== undefined;
    const placeOf = (entry: Shard): ReturnType<typeof shardOf> =>
      shardOf(isDynamic ? { ...entry, _BUCKET: 0 } : entry);
    const index = await SnapshotIndex.read(this, schema, snapshot);
    for (const shard of groupBy(snapshot ? await this.liveFiles(snapshot) : [], shardId).values()) {
      const deleted = await index.deletedRowsOf(shard[0]!);
      for (const run of files.runsOf(shard, deleted)) runs.add(placeOf(shard[0]!), run);
    }
    const stagedFiles = staged.flatMap((step) => step.data.map((entry) => ({ entry, written: step.schema })));
    const isThere = await mapConcurrently(stagedFiles, ({ entry, written }) =>
      this.store.stat(this.keyOf(entry, written)),
    );
    // One that is gone was published with all before it, compacted and expired. The committer notices any other loss.
    for (const { entry, written } of stagedFiles.slice(isThere.lastIndexOf(undefined) + 1))
      runs.add(placeOf(entry), files.runOf(entry, { written }));
    return runs;
  }

  requireWritable(schema: SchemaFile): void {
    requireWritableTable(this, this.properties, schema);
  }

  migrate(schema: SchemaFile): Promise<void> {
    return alignTimePrecision(this, schema);
  }

  async schemaAfter(own: SchemaFile): Promise<SchemaFile | undefined> {
    const latest = await this.latestSchema();
    if (!latest || (latest.id === own.id && sameLayout(latest, own))) return undefined;
    for (let id = own.id; id <= latest.id; id++) if (standsFor(await this.schema(id), own)) return latest;
    return undefined;
  }

  sourceAsStored(given: TableSchema, schema: SchemaFile): TableSchema {
    const source = withStoredNames(given);
    const partition = partitionColumns({ ...source, traits: undefined }, new Map(), schema);
    return withStoredLengths(withPartitionKey(source, partition, schema), schema, () => undefined);
  }

  pinSnapshots(): Promise<() => Promise<void>> {
    return takeLease(this, this.context?.log);
  }

  #settingsOf(schema: SchemaFile): WriteSettings {
    return settingsOf(this, this.properties, schema);
  }

  #checkedFolder(folder: string): string {
    const tooLong = folder.split('/').find((name) => Buffer.byteLength(name) > MAX_FOLDER_NAME_BYTES);
    if (!tooLong) return folder;
    throw dataError(
      `a row of ${displayName(this.name)} is in the partition ${tooLong.slice(0, 60)}..., and the name of a folder ` +
        `can have only ${MAX_FOLDER_NAME_BYTES} bytes. Partition the table by a column with shorter values.`,
    );
  }
}

function shardOf({ _PARTITION, _BUCKET }: Shard): { partition: Buffer; bucket: number } {
  return { partition: _PARTITION, bucket: _BUCKET };
}
