import { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { RawValue } from '../../../cdc/column-vector.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import type { WriteSettings } from '../options.ts';
import { sortedBuckets } from '../write/buckets.ts';
import { keyAt, type Run } from './block.ts';
import type { BlockFiles } from './block-files.ts';

/** Plain data, because checkpoints hold it. */
export interface SpooledRun {
  readonly key: string;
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
    for (const { bucket, newest } of sortedBuckets(batch, settings)) {
      const rows = new ChangeBatch(batch.schema, newest.length);
      for (const row of newest) rows.appendRow(batch, row);
      const sequences = new Float64Array(rows.length).fill(this.nextSequence);
      const key = await this.files.save({ rows, sequences });
      this.saved = [...this.saved, { key, bucket, firstKey: keyAt(rows, 0) }];
    }
  }

  addTo(buckets: BucketRuns, target: TargetSchema): BucketRuns {
    for (const { key, bucket, firstKey } of this.saved)
      buckets.add(bucket, { firstKey, load: () => this.files.load(key, target) });
    return buckets;
  }
}

/** The runs of each bucket that has any. */
export class BucketRuns extends Map<number, Run[]> {
  add(bucket: number, run: Run): void {
    if (!this.has(bucket)) this.set(bucket, []);
    this.get(bucket)!.push(run);
  }
}
