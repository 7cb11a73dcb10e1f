import { setImmediate } from 'node:timers/promises';
import type { Feeds } from '../../../cdc/cast.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { compareAcross } from '../write/row-order.ts';
import type { BlockFiles } from './block-files.ts';
import { compareKeys, MergedRows, type Row } from './merged-rows.ts';
import type { BucketRuns } from './spool.ts';

/** The rows of one key, which are not the same. One of them may be missing. */
export interface Difference {
  readonly stored: Row | undefined;
  readonly wanted: Row | undefined;
  /** The indexes of the fields that differ, if both are there. */
  readonly fields: readonly number[];
}

export interface Comparison {
  readonly target: TargetSchema;
  /** Fields that the source does not feed are not compared. */
  readonly feeds: Feeds;
  readonly stored: BucketRuns;
  readonly wanted: BucketRuns;
  readonly scratch: BlockFiles;
  readonly signal?: AbortSignal;
  /** Counts the wanted rows. */
  readonly tally?: { rows: number };
}

const ROWS_BETWEEN_BREATHS = 4096;

/** Bucket by bucket, and in key order within each. Other work gets its turns meanwhile. */
export async function* differences(comparison: Comparison): AsyncGenerator<Difference> {
  const { target, feeds, scratch, signal, tally = { rows: 0 } } = comparison;
  const compared = feeds.flatMap((feed, field) => (feed < 0 ? [] : [field]));
  const buckets = new Set([...comparison.stored.keys(), ...comparison.wanted.keys()]);
  for (const bucket of [...buckets].sort((a, b) => a - b)) {
    const storedRows = new MergedRows(comparison.stored.get(bucket) ?? [], target, scratch);
    const wantedRows = new MergedRows(comparison.wanted.get(bucket) ?? [], target, scratch);
    try {
      let [stored, wanted] = [await storedRows.next(), await wantedRows.next()];
      for (let count = 1; stored || wanted; count++) {
        const order = !stored ? 1 : !wanted ? -1 : compareKeys(stored, wanted);
        if (order < 0) yield { stored, wanted: undefined, fields: [] };
        else if (order > 0) yield { stored: undefined, wanted, fields: [] };
        else {
          const fields = differingFields(stored!, wanted!, compared);
          if (fields.length > 0) yield { stored, wanted, fields };
        }
        if (order >= 0) tally.rows++;
        if (order <= 0) stored = await storedRows.next();
        if (order >= 0) wanted = await wantedRows.next();
        if (count % ROWS_BETWEEN_BREATHS === 0) await setImmediate();
        signal?.throwIfAborted();
      }
    } finally {
      await storedRows.close();
      await wantedRows.close();
    }
  }
}

function differingFields(a: Row, b: Row, compared: readonly number[]): number[] {
  const [left, right] = [a.rows.columns, b.rows.columns];
  return compared.filter((field) => compareAcross(left[field]!, a.index, right[field]!, b.index) !== 0);
}
