import { deserialize, serialize } from 'node:v8';
import type { StoreAddress } from '../../../storage/object-store.ts';
import { reopenStore } from '../../../storage/open-store.ts';
import type { Shard } from '../format/partitions.ts';
import { TableFolder } from '../format/table-folder.ts';
import { type Rewrite, rewrite } from '../upkeep/compaction.ts';
import { type ShardFiles, shardWriter } from '../write/shard-writer.ts';
import { type Parcel, unpack } from './parcel.ts';
import { allRows } from '../../../table/runs/shards.ts';

// What a worker does for a sink. Whatever has Buffers in it travels serialized: a clone would make plain arrays of
// them, and copy all the memory that they are views of.

export interface WriteErrand {
  readonly table: StoreAddress;
  readonly shard: Uint8Array;
  readonly keys: ShardFiles<string>;
  readonly parcel: Parcel;
}

export async function writeShard({ table, shard, keys, parcel }: WriteErrand): Promise<Uint8Array> {
  const flush = unpack(parcel);
  const rows = { shard: deserialize(shard) as Shard, rows: allRows(flush.batch.length) };
  return serialize(await shardWriter(reopenStore(table), flush)(rows, keys));
}

export interface RewriteErrand {
  readonly table: StoreAddress;
  readonly task: Uint8Array;
}

export async function rewriteShard({ table, task }: RewriteErrand, signal: AbortSignal): Promise<Uint8Array> {
  return serialize(await rewrite(new TableFolder(reopenStore(table)), deserialize(task) as Rewrite, signal));
}
