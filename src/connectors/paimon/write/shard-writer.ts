import path from 'node:path';
import type { ObjectStore } from '../../../storage/object-store.ts';
import type { ChangeBatch } from '../../../table/change-batch.ts';
import type { ColumnVector } from '../../../table/column-vector.ts';
import { allRows, columnsOf, keyWithinPartition, sortByKey } from '../../../table/runs/shards.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import { ADD, type ManifestEntry, NO_PARTITION, RECORD_VERSION } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import type { Shard } from '../format/partitions.ts';
import type { WriteSettings } from '../options.ts';
import { DataFileEncoder, type EncodedFile } from './data-file.ts';

/** Rows on their way into files. The batch has the schema's fields. */
export interface Flush {
  readonly schema: SchemaFile;
  readonly settings: WriteSettings;
  readonly batch: ChangeBatch;
  readonly sequences: ColumnVector;
}

/** The key, or the manifest entry, of each file that a flush writes to a shard. */
export interface ShardFiles<T> {
  readonly data: T;
  readonly changelog: T | undefined;
}

export type ShardWriter = (rows: ShardRows, keys: ShardFiles<string>) => Promise<ShardFiles<ManifestEntry>>;

/** Sorts, encodes and stores the shards of a flush, on the thread that calls it. */
export function shardWriter(store: ObjectStore, { schema, settings, batch, sequences }: Flush): ShardWriter {
  const encoder = new DataFileEncoder(schema, settings);
  return async ({ shard, rows }, keys) => {
    const put = async (key: string, { bytes, description }: EncodedFile): Promise<ManifestEntry> => {
      await store.write(key, bytes);
      return {
        _VERSION: RECORD_VERSION,
        _KIND: ADD,
        ...shard,
        _TOTAL_BUCKETS: settings.bucketCount,
        _FILE: { _FILE_NAME: path.posix.basename(key), ...description },
      };
    };
    const newest = sortByKey(batch, rows, settings);
    const file = await encoder.encode(batch, sequences, newest);
    const data = await put(keys.data, file);
    if (!keys.changelog) return { data, changelog: undefined };
    const changes = newest.length === rows.length ? file : await encoder.encode(batch, sequences, rows);
    return { data, changelog: await put(keys.changelog, changes) };
  };
}

/** The indexes of a shard's rows in a batch, in the order of arrival. */
export interface ShardRows {
  readonly shard: Shard;
  readonly rows: Int32Array;
}

/** Divides the rows of a batch by partition and bucket. Dynamic buckets all count as bucket 0 here. */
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
export function grouped(rows: Int32Array, groups: Int32Array, groupCount: number): Map<number, Int32Array> {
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
