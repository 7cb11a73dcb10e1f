import type { ColumnVector } from '../../../cdc/column-vector.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';

/** The indexes of the rows of each bucket that has any, in the order of arrival. */
export function rowsByBucket(
  bucketKey: readonly ColumnVector[],
  bucketCount: number,
): Map<number, Int32Array> {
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
