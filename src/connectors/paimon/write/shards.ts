import type { ChangeBatch } from '../../../table/change-batch.ts';
import type { ColumnVector } from '../../../table/column-vector.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import { NO_PARTITION } from '../format/manifests.ts';
import type { Shard } from '../format/partitions.ts';
import type { WriteSettings } from '../options.ts';
import { columnsOf, keyWithinPartition, allRows } from '../../../table/runs/shards.ts';

/** Indexes of rows, in the order of arrival. */
export interface ShardRows {
  readonly shard: Shard;
  readonly rows: Int32Array;
}

/** Each shard that has rows in the batch. */
export function shardsOf(batch: ChangeBatch, settings: WriteSettings): ShardRows[] {
  const { partitionKeys, bucketKey, bucketCount } = settings;
  const hasher = new BinaryRowEncoder(
    bucketKey ? columnsOf(batch, bucketKey) : keyWithinPartition(batch, settings),
  );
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
