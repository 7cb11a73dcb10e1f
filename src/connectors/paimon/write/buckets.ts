import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { ColumnVector } from '../../../cdc/column-vector.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import type { WriteSettings } from '../options.ts';
import { isAscending, keyOrder, lastOfEachKey, sortRows } from './row-order.ts';

/** Indexes of rows, in key order. */
export interface SortedBucket {
  readonly bucket: number;
  /** Those of one key are in the order of arrival. */
  readonly all: Int32Array;
  /** The last of each key. */
  readonly newest: Int32Array;
}

/** Each bucket that has rows in the batch. */
export function* sortedBuckets(batch: ChangeBatch, settings: WriteSettings): Generator<SortedBucket> {
  const key = batch.keyColumns;
  const order = keyOrder(key);
  const vectorOf = (name: string): ColumnVector =>
    batch.columns[batch.schema.columns.findIndex((column) => column.name === name)]!;
  for (const [bucket, all] of rowsByBucket(settings.bucketKey?.map(vectorOf) ?? key, settings.bucketCount)) {
    const isSorted = isAscending(all, order);
    if (!isSorted) sortRows(all, key);
    yield { bucket, all, newest: isSorted ? all : lastOfEachKey(all, order) };
  }
}

/** The indexes of the rows of each bucket that has any, in the order of arrival. */
function rowsByBucket(bucketKey: readonly ColumnVector[], bucketCount: number): Map<number, Int32Array> {
  const rowCount = bucketKey[0]!.length;
  const encoder = new BinaryRowEncoder(bucketKey);
  const bucketOf = new Int32Array(rowCount);
  const sizes = new Int32Array(bucketCount);
  for (let row = 0; row < rowCount; row++) {
    const bucket = encoder.bucket(row, bucketCount);
    bucketOf[row] = bucket;
    sizes[bucket]!++;
  }

  const rows = new Int32Array(rowCount);
  const nextPlace = new Int32Array(bucketCount);
  const buckets = new Map<number, Int32Array>();
  for (let bucket = 0, start = 0; bucket < bucketCount; start += sizes[bucket++]!) {
    nextPlace[bucket] = start;
    if (sizes[bucket]) buckets.set(bucket, rows.subarray(start, start + sizes[bucket]!));
  }
  for (let row = 0; row < rowCount; row++) rows[nextPlace[bucketOf[row]!]!++] = row;
  return buckets;
}
