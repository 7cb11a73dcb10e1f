import { groupBy, sumOf } from '../../../base/collections.ts';
import { unlessDamaged } from '../../../replication/contracts/table-sink.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import { type Shard, shardId } from '../format/partitions.ts';
import { HASH_INDEX, type SnapshotIndex } from '../format/snapshot-index.ts';
import type { TableFiles } from '../read/table-files.ts';

/** Beyond this many hashes, those that a flush or commit had no use for are dropped from memory. */
const CACHED_HASHES = 2 ** 22;

/** Adds the keys of new files to the hash indexes of their buckets. It takes them from the files, so a commit can be repeated. */
export class HashIndexes {
  /** By `shardId`, in ascending order. */
  readonly #cache = new Map<string, { readonly file: string; readonly hashes: Int32Array }>();

  async add(index: SnapshotIndex, files: TableFiles, added: readonly ManifestEntry[]): Promise<void> {
    const shards = groupBy(added, shardId);
    for (const [id, entries] of shards) {
      const shard = entries[0]!;
      const known = await this.#hashesOf(index, shard);
      let hashes = known ?? (await rebuiltHashes(files, shard));
      for (const entry of entries) hashes = union(hashes, await hashesOfKeys(files, entry));
      if (hashes.length !== known?.length) await index.setHashes(shard, hashes);
      this.#cache.set(id, { file: index.filesOf(HASH_INDEX, shard)[0]!._FILE_NAME, hashes });
    }
    evictIdle(this.#cache, shards, ({ hashes }) => hashes.length);
  }

  /** Undefined if the index file is damaged. */
  async #hashesOf(index: SnapshotIndex, shard: Shard): Promise<Int32Array | undefined> {
    const [entry] = index.filesOf(HASH_INDEX, shard);
    if (!entry) return new Int32Array();
    const cached = this.#cache.get(shardId(shard));
    return cached?.file === entry._FILE_NAME
      ? cached.hashes
      : (await unlessDamaged(index.hashesIn(entry)))?.sort();
  }
}

/** Stands in for a damaged index file, by the shard's files in the newest snapshot. In ascending order. */
export async function rebuiltHashes(files: TableFiles, shard: Shard): Promise<Int32Array> {
  const { folder } = files;
  let hashes: Int32Array = new Int32Array();
  for (const entry of await folder.liveFiles((await folder.latestSnapshot())!))
    if (shardId(entry) === shardId(shard)) hashes = union(hashes, await hashesOfKeys(files, entry));
  return hashes;
}

/** In ascending order. */
export async function hashesOfKeys(files: TableFiles, entry: ManifestEntry): Promise<Int32Array> {
  const hashes = new Int32Array(Number(entry._FILE._ROW_COUNT));
  for await (const { start, length, vectors } of files.keysOf(entry)) {
    const hasher = new BinaryRowEncoder(vectors);
    for (let row = 0; row < length; row++) hashes[start + row] = hasher.hash(row);
  }
  return hashes.sort();
}

/** Both ascend. The result has each number once. */
export function union(a: Int32Array, b: Int32Array): Int32Array {
  const merged = new Int32Array(a.length + b.length);
  let count = 0;
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    const next = j === b.length || (i < a.length && a[i]! <= b[j]!) ? a[i++]! : b[j++]!;
    if (count === 0 || merged[count - 1] !== next) merged[count++] = next;
  }
  return merged.subarray(0, count);
}

export function evictIdle<Value>(
  cache: Map<string, Value>,
  used: { has(id: string): boolean },
  hashCountOf: (value: Value) => number,
): void {
  if (sumOf([...cache.values()], hashCountOf) <= CACHED_HASHES) return;
  for (const id of cache.keys()) if (!used.has(id)) cache.delete(id);
}
