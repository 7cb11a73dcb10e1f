import { retryIfDamaged, type StagedRows, unlessDamaged } from '../../../replication/contracts/table-sink.ts';
import type { ChangeBatch } from '../../../table/change-batch.ts';
import { keyWithinPartition } from '../../../table/runs/shards.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import { HASH_INDEX, SnapshotIndex } from '../format/snapshot-index.ts';
import { type TableFolder, unlessMissing } from '../format/table-folder.ts';
import type { WriteSettings } from '../options.ts';
import { TableFiles } from '../read/table-files.ts';
import { grouped, type ShardRows, shardsOf } from '../write/shard-writer.ts';
import { BucketAssigner } from './bucket-assigner.ts';
import { evictIdle, hashesOfKeys, rebuiltHashes } from './hash-indexes.ts';

type Staged = StagedRows<SchemaFile, ManifestEntry>;

/** Chooses the buckets of a writer's rows, in a table with dynamic buckets. A key stays in the bucket that it got first. */
export class DynamicBucketWriter {
  /** By partition. */
  readonly #assigners = new Map<string, BucketAssigner>();

  constructor(private readonly folder: TableFolder) {}

  async shardsOf(
    batch: ChangeBatch,
    schema: SchemaFile,
    settings: WriteSettings,
    staged: () => Staged,
  ): Promise<ShardRows[]> {
    const hasher = new BinaryRowEncoder(keyWithinPartition(batch, settings));
    const [shards, used] = [[] as ShardRows[], new Set<string>()];
    for (const { shard, rows: ofPartition } of shardsOf(batch, settings)) {
      const { _PARTITION } = shard;
      const id = _PARTITION.toString('hex');
      const assigner =
        this.#assigners.get(id) ??
        (await retryIfDamaged(() => this.#load(_PARTITION, schema, settings, staged())));
      this.#assigners.set(id, assigner);
      used.add(id);
      const buckets = ofPartition.map((row) => assigner.bucketOf(hasher.hash(row)));
      for (const [_BUCKET, rows] of grouped(ofPartition, buckets, assigner.bucketCount))
        shards.push({ shard: { _PARTITION, _BUCKET }, rows });
    }
    evictIdle(this.#assigners, used, ({ size }) => size);
    return shards;
  }

  /** The index has the keys that are published, and the staged files have the rest. */
  async #load(
    partition: Buffer,
    schema: SchemaFile,
    { dynamicBuckets }: WriteSettings,
    { writes, replacesAll }: Staged,
  ): Promise<BucketAssigner> {
    const { folder } = this;
    const assigner = new BucketAssigner(dynamicBuckets!);
    const index = await SnapshotIndex.read(
      folder,
      schema,
      replacesAll ? undefined : await folder.latestSnapshot(),
    );
    for (const entry of index.entries) {
      if (entry._INDEX_TYPE !== HASH_INDEX || !entry._PARTITION.equals(partition)) continue;
      const hashes =
        (await unlessDamaged(index.hashesIn(entry))) ??
        (await rebuiltHashes(new TableFiles(folder, schema), entry));
      for (const hash of hashes) assigner.set(hash, entry._BUCKET);
    }
    for (const write of writes) {
      const files = new TableFiles(folder, write.schema, [write.schema]);
      for (const entry of write.data.filter(({ _PARTITION }) => _PARTITION.equals(partition))) {
        // A file that is gone was published, compacted and expired.
        for (const hash of (await unlessMissing(hashesOfKeys(files, entry))) ?? [])
          assigner.set(hash, entry._BUCKET);
      }
    }
    return assigner;
  }
}
