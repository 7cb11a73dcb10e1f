import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { ColumnVector } from '../../../cdc/column-vector.ts';
import { keyNames } from '../../../cdc/target-schema.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import { NO_PARTITION } from '../format/manifests.ts';
import type { Shard } from '../format/partitions.ts';
import type { WriteSettings } from '../options.ts';
import { isAscending, keyOrder, lastOfEachKey, sortRows } from '../rows/row-order.ts';

/** Indexes of rows, in key order. */
export interface SortedShard {
  readonly shard: Shard;
  /** Those of one key are in the order of arrival. */
  readonly all: Int32Array;
  /** The last of each key. */
  readonly newest: Int32Array;
}

/** Each shard that has rows in the batch. */
export function sortedShards(batch: ChangeBatch, settings: WriteSettings): SortedShard[] {
  const { partitionKeys, bucketKey, bucketCount } = settings;
  const vectorOf = (name: string): ColumnVector =>
    batch.columns[batch.schema.columns.findIndex((column) => column.name === name)]!;
  const key = keyNames(batch.schema)
    .filter((name) => !partitionKeys.includes(name))
    .map(vectorOf);
  const hasher = new BinaryRowEncoder(bucketKey?.map(vectorOf) ?? key);
  const shards: SortedShard[] = [];
  for (const [_PARTITION, ofPartition] of rowsByPartition(partitionKeys.map(vectorOf), batch.length)) {
    const buckets = new Int32Array(ofPartition.length);
    if (bucketCount > 1)
      for (let i = 0; i < buckets.length; i++) buckets[i] = hasher.bucket(ofPartition[i]!, bucketCount);
    for (const [_BUCKET, all] of grouped(ofPartition, buckets, Math.max(bucketCount, 1)))
      shards.push({ shard: { _PARTITION, _BUCKET }, all, newest: sortByKey(all, key) });
  }
  return shards;
}

/** Sorts in place, and returns the last row of each key. Rows without a key all stay, as they came. */
function sortByKey(rows: Int32Array, key: readonly ColumnVector[]): Int32Array {
  if (key.length === 0) return rows;
  const order = keyOrder(key);
  if (isAscending(rows, order)) return rows;
  sortRows(rows, key);
  return lastOfEachKey(rows, order);
}

export function allRows(count: number): Int32Array {
  const rows = new Int32Array(count);
  for (let row = 0; row < count; row++) rows[row] = row;
  return rows;
}

function rowsByPartition(columns: readonly ColumnVector[], rowCount: number): [Buffer, Int32Array][] {
  if (columns.length === 0) return [[NO_PARTITION, allRows(rowCount)]];
  const encoder = new BinaryRowEncoder(columns);
  const partitionOf = new Int32Array(rowCount);
  const firstRowsByHash = new Map<number, number[]>();
  let count = 0;
  for (let row = 0; row < rowCount; row++) {
    const hash = encoder.hash(row);
    const firstRows = firstRowsByHash.get(hash) ?? [];
    const first = firstRows.find((other) => columns.every((column) => column.same(row, other)));
    if (first === undefined) firstRowsByHash.set(hash, [...firstRows, row]);
    partitionOf[row] = first === undefined ? count++ : partitionOf[first]!;
  }
  return [...grouped(allRows(rowCount), partitionOf, count).values()].map((rows) => [
    encoder.stored(rows[0]!),
    rows,
  ]);
}

/** The rows of each group that has any, in their order. `groups` has a number below `groupCount` for each row. */
function grouped(rows: Int32Array, groups: Int32Array, groupCount: number): Map<number, Int32Array> {
  const sizes = new Int32Array(groupCount);
  for (let i = 0; i < groups.length; i++) sizes[groups[i]!]!++;
  const ordered = new Int32Array(rows.length);
  const nextPlace = new Int32Array(groupCount);
  const result = new Map<number, Int32Array>();
  for (let group = 0, start = 0; group < groupCount; start += sizes[group++]!) {
    nextPlace[group] = start;
    if (sizes[group]) result.set(group, ordered.subarray(start, start + sizes[group]!));
  }
  for (let i = 0; i < rows.length; i++) ordered[nextPlace[groups[i]!]!++] = rows[i]!;
  return result;
}
