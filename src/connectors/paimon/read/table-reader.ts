import { groupBy } from '../../../base/collections.ts';
import { refusal, stateError } from '../../../base/errors.ts';
import { PositionsByFile } from '../../../lake/positions.ts';
import { ChangeBatch } from '../../../table/change-batch.ts';
import { ColumnVector } from '../../../table/column-vector.ts';
import { type Block, liveRows, resized, type Run } from '../../../table/runs/block.ts';
import { mergeRuns } from '../../../table/runs/merge.ts';
import { compareRows } from '../../../table/runs/row-order.ts';
import type { Column } from '../../../table/schema.ts';
import { ADD, inSequenceOrder, type ManifestEntry, nameOf } from '../format/manifests.ts';
import { isOurs, optionsOf, type SchemaFile, type Snapshot } from '../format/metadata.ts';
import { shardId } from '../format/partitions.ts';
import { SnapshotIndex } from '../format/snapshot-index.ts';
import { type TableFolder, unreadable } from '../format/table-folder.ts';
import { tagsOf } from '../format/tags.ts';
import { BUCKET, changelogProducer, FIXED, POSTPONED } from '../options.ts';
import { inArrivalOrder, TableFiles } from './table-files.ts';

/** Options that decide which rows a table has. Each must be unset, or have its value in `FIXED`. */
const ROW_OPTIONS = `merge-engine file.format manifest.format ignore-delete
  deduplicate.ignore-delete data-evolution.enabled chain-table.enabled pk-clustering-override sequence.field
  data-file.path-directory scan.fallback-branch`.split(/\s+/);

const BATCH_BYTES = 2 ** 17;
const BUCKET_COLUMN: Column = { name: 'bucket', type: { name: 'INT' }, nullable: false };

/** Reads the rows and changes of a table's snapshots, with the columns of one schema. The order is always the same. */
export class TableReader {
  readonly files: TableFiles;
  #index: { readonly manifest: string; readonly index: SnapshotIndex } | undefined;

  constructor(
    private readonly folder: TableFolder,
    readonly schema: SchemaFile,
  ) {
    const options = optionsOf(schema);
    for (const name of ROW_OPTIONS) {
      const value = options.get(name);
      if (value && value.toLowerCase() !== FIXED.get(name))
        throw unreadable(`The table option ${name} = ${value}`);
    }
    if (options.get(BUCKET) === POSTPONED)
      throw unreadable('The table option bucket = -2 (postponed buckets)');
    this.files = new TableFiles(folder, schema);
  }

  get columns(): readonly Column[] {
    return this.files.target.columns;
  }

  /** Whether `changes` lacks old values, and has only a key's last change of each flush. */
  get hasPartialChanges(): boolean {
    return this.#hasKey && !this.#hasChangelog;
  }

  get #hasKey(): boolean {
    return this.schema.primaryKeys.length > 0;
  }

  get #hasChangelog(): boolean {
    return changelogProducer(optionsOf(this.schema)) !== 'none';
  }

  get #looksUpChanges(): boolean {
    return changelogProducer(optionsOf(this.schema)) === 'lookup';
  }

  /** The rows of a snapshot, partition by partition, and in key order within each. */
  async *rows(snapshot: Snapshot): AsyncGenerator<ChangeBatch, void> {
    const files = (await this.shards(snapshot)).flat();
    const partitions = groupBy(files, ({ _PARTITION }) => _PARTITION.toString('hex'));
    for (const entries of partitions.values()) yield* this.rowsOf(snapshot, entries);
  }

  /** The files of each bucket of each partition. */
  async shards(snapshot: Snapshot): Promise<ManifestEntry[][]> {
    const live = await this.folder
      .liveFiles(snapshot)
      .catch((error: unknown) => this.#explain(snapshot, error));
    return [...groupBy(live, shardId).values()]
      .map((entries) => ({ entries, values: this.files.partitioning.valuesOf(entries[0]!._PARTITION) }))
      .sort((a, b) => compareRows(a.values, b.values) || a.entries[0]!._BUCKET - b.entries[0]!._BUCKET)
      .map(({ entries }) => entries);
  }

  /** Like `shards`, for a reader that goes on with the changes. Those of level 0 are yet to come in a lookup's changelog. */
  async shardsBeforeChanges(snapshot: Snapshot): Promise<ManifestEntry[][]> {
    const shards = await this.shards(snapshot);
    return this.#looksUpChanges
      ? shards.map((shard) => shard.filter(({ _FILE }) => _FILE._LEVEL > 0))
      : shards;
  }

  /** What the snapshot's deletion vectors take out of these files. */
  async deletedRows(snapshot: Snapshot, entries: readonly ManifestEntry[]): Promise<PositionsByFile> {
    const [deleted, manifest] = [new PositionsByFile(), snapshot.indexManifest];
    if (!manifest) return deleted;
    if (this.#index?.manifest !== manifest)
      this.#index = { manifest, index: await SnapshotIndex.read(this.folder, this.schema, snapshot) };
    const { index } = this.#index;
    for (const [shard] of groupBy(entries, shardId).values())
      for (const [name, positions] of await index.deletedRowsOf(shard!)) deleted.set(name, positions);
    return deleted;
  }

  /** The rows of whole shards of one partition. Their kinds are those of their last changes. */
  rowsOf(snapshot: Snapshot, entries: readonly ManifestEntry[]): AsyncGenerator<ChangeBatch, void> {
    return this.#batches(snapshot, this.#blocksOf(snapshot, entries));
  }

  /** What one snapshot changed. */
  async *changes(snapshot: Snapshot): AsyncGenerator<ChangeBatch, void> {
    for (const { entries } of await this.changeFiles(snapshot)) yield* this.changesOf(snapshot, entries);
  }

  /** The files with a snapshot's changes. Those that end a resync can be of several schemas, and come oldest first. */
  async changeFiles(snapshot: Snapshot): Promise<{ schemaId: number; entries: ManifestEntry[] }[]> {
    const isInDelta = snapshot.commitKind === 'APPEND' && !this.#hasChangelog;
    const list = snapshot.changelogManifestList ?? (isInDelta ? snapshot.deltaManifestList : undefined);
    const listed = list
      ? await this.folder.listedEntries(list).catch((error: unknown) => this.#explain(snapshot, error))
      : [];
    const added = listed.filter(({ _KIND }) => _KIND === ADD);
    const schemas = groupBy(added, ({ _FILE }) =>
      isOurs(snapshot) ? Number(_FILE._SCHEMA_ID) : snapshot.schemaId,
    );
    return [...schemas].map(([schemaId, entries]) => ({ schemaId, entries }));
  }

  changesOf(snapshot: Snapshot, entries: readonly ManifestEntry[]): AsyncGenerator<ChangeBatch, void> {
    const hasOneSequence = this.#hasKey && isOurs(snapshot) && !this.#looksUpChanges;
    return this.#batches(
      snapshot,
      hasOneSequence ? inArrivalOrder(this.files, entries) : this.files.oneByOne(entries),
    );
  }

  async *#blocksOf(snapshot: Snapshot, entries: readonly ManifestEntry[]): AsyncGenerator<Block, void> {
    const deleted = await this.deletedRows(snapshot, entries);
    yield* this.#hasKey
      ? this.#merged(entries, deleted)
      : this.files.oneByOne(inSequenceOrder(entries), deleted);
  }

  /** Paimon never merges across buckets, so the bucket becomes the last column of the key. */
  async *#merged(entries: readonly ManifestEntry[], deleted: PositionsByFile): AsyncGenerator<Block, void> {
    const { target } = this.files;
    const primaryKey = [...target.primaryKey, target.columns.length];
    const schema = { ...target, columns: [...target.columns, BUCKET_COLUMN], primaryKey };
    const runs = entries.map((entry): Run => {
      const run = this.files.runOf(entry, { deleted: deleted.get(nameOf(entry)) });
      async function* blocks(): AsyncGenerator<Block, void> {
        for await (const { rows, ...block } of run.blocks()) {
          const bucket = ColumnVector.repeating(BUCKET_COLUMN.type, entry._BUCKET, rows.length);
          yield { ...block, rows: new ChangeBatch(schema, [...rows.vectors, bucket]) };
        }
      }
      return { firstKey: [...run.firstKey, entry._BUCKET], blocks };
    });
    for await (const { rows, sequences } of liveRows(mergeRuns(runs, schema)))
      yield { rows: new ChangeBatch(target, rows.vectors.slice(0, -1)), sequences };
  }

  async *#batches(snapshot: Snapshot, blocks: AsyncIterable<Block>): AsyncGenerator<ChangeBatch, void> {
    try {
      for await (const { rows } of resized(blocks, BATCH_BYTES)) yield rows;
    } catch (error) {
      await this.#explain(snapshot, error);
    }
  }

  async #explain({ id }: Snapshot, error: unknown): Promise<never> {
    const isTagged = async (): Promise<boolean> =>
      (await tagsOf(this.folder)).some(({ snapshot }) => snapshot.id === id);
    if ((await this.folder.snapshot(id)) || (await isTagged())) throw error;
    throw stateError(
      `Snapshot ${id} of the table at ${this.folder.store.locate()} expired while it was being read. ` +
        'Raise snapshot.time-retained, and read again.',
    );
  }
}

export async function requireSnapshot(folder: TableFolder, id: number): Promise<Snapshot> {
  const snapshot = await folder.snapshot(id);
  if (snapshot) return snapshot;
  const ids = await folder.snapshotIds();
  const remedy = ids.length > 0 ? `Choose one from ${ids[0]} to ${ids.at(-1)}.` : 'It has none yet.';
  throw refusal(`The table at ${folder.store.locate()} has no snapshot ${id}. ${remedy}`);
}

/** The snapshots that a table has now, oldest first. */
export async function* retainedSnapshots(folder: TableFolder): AsyncGenerator<Snapshot> {
  const [first = 1, ...later] = await folder.snapshotIds();
  const earliest = (await folder.snapshot(first)) ?? (await folder.earliestSnapshot());
  if (!earliest) return;
  yield earliest;
  for (const id of later.filter((it) => it > earliest.id)) yield await requireSnapshot(folder, id);
}
