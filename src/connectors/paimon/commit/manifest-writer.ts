import { randomUUID } from 'node:crypto';
import { encodeAvro } from '../format/avro.ts';
import {
  ADD,
  MANIFEST_LIST_SCHEMA,
  MANIFEST_SCHEMA,
  type ManifestEntry,
  type ManifestFile,
  netEntries,
  NO_PARTITION,
  RECORD_VERSION,
} from '../format/manifests.ts';
import { manifestKey, type TableFolder } from '../format/table-folder.ts';

export interface WrittenFile {
  readonly name: string;
  readonly size: number;
}

const MERGE_AT_COUNT = 30;
const FULL_MANIFEST_BYTES = 8n << 20n;

/** Writes the manifests and lists of one commit, under fresh names. */
export class ManifestWriter {
  readonly #stem = randomUUID();
  #written = 0;

  constructor(
    private readonly folder: TableFolder,
    private readonly schemaId: number,
  ) {}

  /** A list of one new manifest with these entries. */
  async listOfEntries(entries: readonly ManifestEntry[]): Promise<WrittenFile> {
    return this.#list(await this.#manifest(entries));
  }

  /** A list that means the same as these manifests. Every commit adds one, so now and then some are merged. */
  async baseList(manifests: readonly ManifestFile[]): Promise<WrittenFile> {
    const start = mergeStart(manifests);
    const merged = await this.#manifest(netEntries(await this.folder.entries(manifests.slice(start))));
    return this.#list([...manifests.slice(0, start), ...merged]);
  }

  #list(manifests: readonly ManifestFile[]): Promise<WrittenFile> {
    return this.#write('manifest-list', MANIFEST_LIST_SCHEMA, manifests);
  }

  /** One manifest, or none if there is nothing to put in it. */
  async #manifest(entries: readonly ManifestEntry[]): Promise<ManifestFile[]> {
    if (entries.length === 0) return [];
    const { name, size } = await this.#write('manifest', MANIFEST_SCHEMA, entries);
    const added = entries.filter(({ _KIND }) => _KIND === ADD).length;
    const buckets = entries.map(({ _BUCKET }) => _BUCKET).sort((a, b) => a - b);
    const levels = entries.map(({ _FILE }) => _FILE._LEVEL).sort((a, b) => a - b);
    return [
      {
        _VERSION: RECORD_VERSION,
        _FILE_NAME: name,
        _FILE_SIZE: BigInt(size),
        _NUM_ADDED_FILES: BigInt(added),
        _NUM_DELETED_FILES: BigInt(entries.length - added),
        _PARTITION_STATS: { _MIN_VALUES: NO_PARTITION, _MAX_VALUES: NO_PARTITION, _NULL_COUNTS: [] },
        _SCHEMA_ID: BigInt(this.schemaId),
        _MIN_BUCKET: buckets[0],
        _MAX_BUCKET: buckets.at(-1),
        _MIN_LEVEL: levels[0],
        _MAX_LEVEL: levels.at(-1),
      },
    ];
  }

  async #write(prefix: string, schema: string, records: readonly unknown[]): Promise<WrittenFile> {
    const name = `${prefix}-${this.#stem}-${this.#written++}`;
    const bytes = await encodeAvro(schema, records);
    await this.folder.store.write(manifestKey(name), bytes);
    return { name, size: bytes.length };
  }
}

/**
 * Where the newest manifests start that are worth merging; the length if none are. A manifest takes part
 * only once those after it have as many entries, so an entry is rewritten a logarithmic number of times.
 */
function mergeStart(manifests: readonly ManifestFile[]): number {
  const open = manifests.findLastIndex(({ _FILE_SIZE }) => _FILE_SIZE >= FULL_MANIFEST_BYTES) + 1;
  let start = manifests.length;
  if (manifests.length - open < MERGE_AT_COUNT) return start;
  let later = 0n;
  for (let index = manifests.length - 1; index >= open; index--) {
    const entries = manifests[index]!._NUM_ADDED_FILES + manifests[index]!._NUM_DELETED_FILES;
    if (entries <= later) start = index;
    later += entries;
  }
  return start;
}
