import { randomUUID } from 'node:crypto';
import { groupBy } from '../../../base/collections.ts';
import { PositionsByFile } from '../../../lake/positions.ts';
import { decodeVector, encodeVectors } from './deletion-vectors.ts';
import { ADD, type IndexEntry } from './manifests.ts';
import { isSet, type SchemaFile, type Snapshot } from './metadata.ts';
import { Partitioning, type Shard, shardId } from './partitions.ts';
import { type TableFolder, unreadable } from './table-folder.ts';

export const HASH_INDEX = 'HASH';
export const VECTOR_INDEX = 'DELETION_VECTORS';
type IndexType = typeof HASH_INDEX | typeof VECTOR_INDEX;

const ENTRY_VERSION = 1;

const slotOf = (type: string, shard: Shard): string => `${type}/${shardId(shard)}`;

export function indexKeyOf(schema: SchemaFile, entry: Shard & Pick<IndexEntry, '_FILE_NAME'>): string {
  const isBesideData = isSet(schema, 'index-file-in-data-file-dir');
  return `${isBesideData ? new Partitioning(schema).folderOf(entry) : 'index'}/${entry._FILE_NAME}`;
}

/**
 * The index files of a snapshot, and the changes to them for the next one. For each shard they hold the hashes of its
 * keys, if buckets are dynamic, and the deletion vectors of its data files.
 */
export class SnapshotIndex {
  /** The keys of the new files. */
  readonly written: string[] = [];
  readonly #slots: Map<string, IndexEntry[]>;
  #hasChanged: boolean;

  private constructor(
    private readonly folder: TableFolder,
    private readonly schema: SchemaFile,
    entries: readonly IndexEntry[] | undefined,
  ) {
    this.#slots = groupBy(entries ?? [], (entry) => slotOf(entry._INDEX_TYPE, entry));
    this.#hasChanged = entries === undefined;
  }

  /** Without a snapshot it is empty, and replaces any other. */
  static async read(
    folder: TableFolder,
    schema: SchemaFile,
    snapshot: Snapshot | undefined,
  ): Promise<SnapshotIndex> {
    return new SnapshotIndex(folder, schema, snapshot && (await folder.indexEntries(snapshot)));
  }

  get entries(): IndexEntry[] {
    return [...this.#slots.values()].flat();
  }

  /** Undefined if the next snapshot can keep the index manifest. */
  get changedEntries(): IndexEntry[] | undefined {
    return this.#hasChanged ? this.entries : undefined;
  }

  filesOf(type: IndexType, shard: Shard): readonly IndexEntry[] {
    return this.#slots.get(slotOf(type, shard)) ?? [];
  }

  /** In any order. */
  async hashesIn(entry: IndexEntry): Promise<Int32Array> {
    const bytes = new Uint8Array(await this.#load(entry));
    Buffer.from(bytes.buffer).swap32();
    return new Int32Array(bytes.buffer);
  }

  async setHashes(shard: Shard, hashes: Int32Array): Promise<void> {
    const bytes = Buffer.from(hashes.slice().buffer).swap32();
    await this.#replace(HASH_INDEX, shard, bytes, hashes.length);
  }

  /** By the name of each data file that has any. */
  async deletedRowsOf(shard: Shard): Promise<PositionsByFile> {
    const deleted = new PositionsByFile();
    for (const entry of this.filesOf(VECTOR_INDEX, shard)) {
      const bytes = await this.#load(entry);
      try {
        for (const range of entry._DELETIONS_VECTORS_RANGES ?? [])
          deleted.set(range!.f0, await decodeVector(bytes, range!));
      } catch (error) {
        throw this.folder.explain(indexKeyOf(this.schema, entry), error);
      }
    }
    return deleted;
  }

  async setDeletedRows(shard: Shard, deleted: PositionsByFile): Promise<void> {
    const { bytes, ranges } = await encodeVectors(deleted, isSet(this.schema, 'deletion-vectors.bitmap64'));
    await this.#replace(VECTOR_INDEX, shard, bytes, ranges.length, ranges);
  }

  #load(entry: IndexEntry): Promise<Buffer> {
    if (entry._EXTERNAL_PATH) throw unreadable(`An index file outside its table (${entry._EXTERNAL_PATH})`);
    return this.folder.load(indexKeyOf(this.schema, entry), (bytes) => {
      if (bytes.length === Number(entry._FILE_SIZE)) return bytes;
      throw new Error('it has another size than its manifest says');
    });
  }

  async #replace(
    type: IndexType,
    { _PARTITION, _BUCKET }: Shard,
    bytes: Buffer,
    count: number,
    ranges?: IndexEntry['_DELETIONS_VECTORS_RANGES'],
  ): Promise<void> {
    const entry: IndexEntry = {
      _VERSION: ENTRY_VERSION,
      _KIND: ADD,
      _PARTITION,
      _BUCKET,
      _INDEX_TYPE: type,
      _FILE_NAME: `index-${randomUUID()}-0`,
      _FILE_SIZE: BigInt(bytes.length),
      _ROW_COUNT: BigInt(count),
      _DELETIONS_VECTORS_RANGES: ranges,
    };
    this.#hasChanged ||= count > 0 || this.filesOf(type, entry).length > 0;
    this.#slots.set(slotOf(type, entry), count > 0 ? [entry] : []);
    if (count === 0) return;
    const key = indexKeyOf(this.schema, entry);
    this.written.push(key);
    await this.folder.store.write(key, bytes);
  }
}
