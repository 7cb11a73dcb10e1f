import path from 'node:path';
import { loadZstd } from '../../../base/zstd.ts';
import type { ChangeBatch } from '../../../table/change-batch.ts';
import type { ColumnVector } from '../../../table/column-vector.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import { ADD, type ManifestEntry, RECORD_VERSION } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import type { WriteSettings } from '../options.ts';
import { type ShardRows } from './shards.ts';
import { DataFileEncoder, type EncodedFile } from './data-file.ts';
import { sortByKey } from '../../../table/runs/shards.ts';

/** Rows on their way into files. The batch has the schema's fields. */
export interface Flush {
  readonly schema: SchemaFile;
  readonly settings: WriteSettings;
  readonly batch: ChangeBatch;
  readonly sequences: ColumnVector;
}

/** One thing for each file that a flush writes to a shard. */
export interface ShardFiles<T> {
  readonly data: T;
  readonly changelog: T | undefined;
}

export type ShardWriter = (rows: ShardRows, keys: ShardFiles<string>) => Promise<ShardFiles<ManifestEntry>>;

/** Sorts, encodes and stores the shards of a flush, on the thread that calls it. */
export function shardWriter(store: ObjectStore, { schema, settings, batch, sequences }: Flush): ShardWriter {
  let shared: DataFileEncoder | undefined;
  return async ({ shard, rows }, keys) => {
    const { compress } = await loadZstd();
    const encoder = (shared ??= new DataFileEncoder(schema, compress, settings));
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
