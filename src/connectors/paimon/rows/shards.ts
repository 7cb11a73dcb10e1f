import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { ColumnVector } from '../../../cdc/column-vector.ts';
import { keyNames } from '../../../cdc/target-schema.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import { NO_PARTITION } from '../format/manifests.ts';
import type { Shard } from '../format/partitions.ts';
import type { WriteSettings } from '../options.ts';
import { isAscending, keyOrder, lastOfEachKey, sortRows } from './row-order.ts';

/** Indexes of rows, in the order of arrival. */
export interface ShardRows {
  readonly shard: Shard;
  readonly rows: Int32Array;
}

/** Each shard that has rows in the batch. */
export function shardsOf(batch: ChangeBatch, settings: WriteSettings): ShardRows[] {
  const { partitionKeys, bucketKey, bucketCount } = settings;
  const hasher = new BinaryRowEncoder(bucketKey ? columnsOf(batch, bucketKey) : keyOf(batch, settings));
  const shards: ShardRows[] = [];
  for (const [_PARTITION, ofPartition] of rowsByPartition(columnsOf(batch, partitionKeys), batch.length)) {
    const buckets = new Int32Array(ofPartition.length);
    if (bucketCount > 1)
      for (let i = 0; i < buckets.length; i++) buckets[i] = hasher.bucket(ofPartition[i]!, bucketCount);
    for (const [_BUCKET, rows] of grouped(ofPartition, buckets, Math.max(bucketCount, 1)))
      shards.push({ shard: { _PARTITION, _BUCKET }, rows });
  }
  return shards;
}

/**
 * Sorts the rows of one shard in place, and returns the last of each key. Those of one key stay in the order of
 * arrival. Rows without a key all stay, as they came.
 */
export function sortByKey(batch: ChangeBatch, rows: Int32Array, settings: WriteSettings): Int32Array {
  const key = keyOf(batch, settings);
  if (key.length === 0) return rows;
  const order = keyOrder(key);
  if (isAscending(rows, order)) return rows;
  sortRows(rows, key);
  return lastOfEachKey(rows, order);
}

function keyOf(batch: ChangeBatch, { partitionKeys }: WriteSettings): ColumnVector[] {
  return columnsOf(
    batch,
    keyNames(batch.schema).filter((name) => !partitionKeys.includes(name)),
  );
}

function columnsOf({ columns, schema }: ChangeBatch, names: readonly string[]): ColumnVector[] {
  return names.map((name) => columns[schema.columns.findIndex((column) => column.name === name)]!);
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
