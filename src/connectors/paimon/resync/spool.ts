import { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { RawValue } from '../../../cdc/column-vector.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { NO_PARTITION } from '../format/manifests.ts';
import { type Shard, shardId } from '../format/partitions.ts';
import type { WriteSettings } from '../options.ts';
import { type Block, keyAt, type Run } from '../rows/block.ts';
import { shardsOf, sortByKey } from '../rows/shards.ts';
import type { BlockFiles } from './block-files.ts';

/** Plain data, because checkpoints hold it. */
export interface SpooledRun {
  readonly key: string;
  /** Absent before version 3. */
  readonly partition?: Uint8Array;
  readonly bucket: number;
  readonly firstKey: readonly RawValue[];
}

/** Above the sequence number of any row in a table. */
const FIRST_SEQUENCE = 2 ** 52;

/** Changes that are put aside, sorted as the table's own files are. The last change to a key counts. */
export class Spool {
  constructor(
    private readonly files: BlockFiles,
    /** Oldest first. Replaced, never changed, so that a checkpoint can hold on to it. */
    public saved: readonly SpooledRun[] = [],
  ) {}

  /** The sequence number that the rows of the next run will have. */
  get nextSequence(): number {
    return FIRST_SEQUENCE + this.saved.length;
  }

  async add(batch: ChangeBatch, settings: WriteSettings): Promise<void> {
    for (const { shard, rows: all } of shardsOf(batch, settings)) {
      const newest = sortByKey(batch, all, settings);
      const rows = new ChangeBatch(batch.schema, newest.length);
      for (const row of newest) rows.appendRow(batch, row);
      const sequences = new Float64Array(rows.length).fill(this.nextSequence);
      const key = await this.files.save({ rows, sequences });
      this.saved = [
        ...this.saved,
        { key, partition: shard._PARTITION, bucket: shard._BUCKET, firstKey: keyAt(rows, 0) },
      ];
    }
  }

  addTo(shards: ShardRuns, target: TargetSchema): ShardRuns {
    const { files } = this;
    for (const { key, partition = NO_PARTITION, bucket, firstKey } of this.saved) {
      async function* blocks(): AsyncGenerator<Block, void> {
        yield await files.load(key, target);
      }
      shards.add({ _PARTITION: Buffer.from(partition), _BUCKET: bucket }, { firstKey, blocks });
    }
    return shards;
  }
}

/** The runs of each shard that has any, by `shardId`. */
export class ShardRuns extends Map<string, Run[]> {
  add(shard: Shard, run: Run): void {
    const id = shardId(shard);
    if (!this.has(id)) this.set(id, []);
    this.get(id)!.push(run);
  }
}
