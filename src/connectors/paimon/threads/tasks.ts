import { deserialize, serialize } from 'node:v8';
import type { StoreAddress } from '../../../storage/object-store.ts';
import { reopenStore } from '../../../storage/open-store.ts';
import type { Shard } from '../format/partitions.ts';
import { TableFolder } from '../format/table-folder.ts';
import { type Rewrite, rewrite } from '../compaction/rewrite.ts';
import { type ShardFiles, shardWriter } from '../write/shard-writer.ts';
import { type PackedFlush, unpack } from './packed-flush.ts';
import { allRows } from '../../../table/runs/shards.ts';

// The tasks that a worker runs for a sink. Values that contain Buffers are sent serialized, since a structured clone
// would turn the Buffers into plain arrays and copy all the memory that they are views of.

export interface WriteTask {
  readonly table: StoreAddress;
  readonly shard: Uint8Array;
  readonly keys: ShardFiles<string>;
  readonly packed: PackedFlush;
}

export async function writeShard({ table, shard, keys, packed }: WriteTask): Promise<Uint8Array> {
  const flush = unpack(packed);
  const rows = { shard: deserialize(shard) as Shard, rows: allRows(flush.batch.length) };
  return serialize(await shardWriter(reopenStore(table), flush)(rows, keys));
}

export interface RewriteTask {
  readonly table: StoreAddress;
  /** A serialized `Rewrite`. */
  readonly task: Uint8Array;
}

export async function rewriteShard({ table, task }: RewriteTask, signal: AbortSignal): Promise<Uint8Array> {
  return serialize(await rewrite(new TableFolder(reopenStore(table)), deserialize(task) as Rewrite, signal));
}
