import { messageOf, TailraceError } from '../../../base/errors.ts';
import { listNumbered, type ObjectStore } from '../../../storage/object-store.ts';
import { decodeAvro } from './avro.ts';
import { type ManifestEntry, type ManifestFile, netEntries } from './manifests.ts';
import type { SchemaFile, Snapshot } from './metadata.ts';

export const LATEST_HINT = 'snapshot/LATEST';
export const EARLIEST_HINT = 'snapshot/EARLIEST';

export const schemaKey = (id: number): string => `schema/schema-${id}`;
export const snapshotKey = (id: number): string => `snapshot/snapshot-${id}`;
export const manifestKey = (name: string): string => `manifest/${name}`;
export const dataKey = ({ _BUCKET, _FILE }: ManifestEntry): string =>
  `${bucketFolder(_BUCKET)}/${_FILE._FILE_NAME}`;
export const bucketFolder = (bucket: number): string => `bucket-${bucket}`;

const RESTORE = 'Restore it from a backup, or delete the table and run its pipeline with --resync.';

/** Reads the metadata of one table. Other processes may commit meanwhile, so nothing is kept. */
export class TableFolder {
  /** The store's root is the table's folder. */
  constructor(readonly store: ObjectStore) {}

  /** Undefined if there is no table here. */
  async latestSchema(): Promise<SchemaFile | undefined> {
    const id = (await listNumbered(this.store, 'schema', 'schema-')).at(-1);
    return id === undefined ? undefined : this.schema(id);
  }

  schema(id: number): Promise<SchemaFile> {
    return this.load(schemaKey(id), (bytes) =>
      parseJson<SchemaFile>(bytes, ['id', 'fields', 'partitionKeys', 'primaryKeys', 'options']),
    );
  }

  /** The time of the first schema. Undefined if there is no table here. */
  async createdAt(): Promise<number | undefined> {
    return (await this.#loadIfPresent(schemaKey(0), (bytes) => parseJson<SchemaFile>(bytes, [])))?.timeMillis;
  }

  snapshotIds(): Promise<number[]> {
    return listNumbered(this.store, 'snapshot', 'snapshot-');
  }

  /** Undefined if it has expired or is yet to come. */
  snapshot(id: number): Promise<Snapshot | undefined> {
    return this.#loadIfPresent(snapshotKey(id), (bytes) =>
      parseJson<Snapshot>(bytes, ['id', 'schemaId', 'baseManifestList', 'deltaManifestList', 'commitUser']),
    );
  }

  async latestSnapshot(): Promise<Snapshot | undefined> {
    // The hint saves a listing, but it can lag behind or be wrong.
    const hint = Number((await this.store.read(LATEST_HINT))?.toString());
    const hinted = Number.isSafeInteger(hint) ? await this.snapshot(hint) : undefined;
    if (hinted && !(await this.snapshot(hint + 1))) return hinted;
    const id = (await this.snapshotIds()).at(-1);
    return id === undefined ? undefined : this.snapshot(id);
  }

  manifestList(name: string): Promise<ManifestFile[]> {
    return this.load(manifestKey(name), decodeAvro<ManifestFile>);
  }

  /** The manifests that describe a snapshot's files, oldest first. */
  async manifestsOf({ baseManifestList, deltaManifestList }: Snapshot): Promise<ManifestFile[]> {
    return [...(await this.manifestList(baseManifestList)), ...(await this.manifestList(deltaManifestList))];
  }

  async entries(manifests: readonly ManifestFile[]): Promise<ManifestEntry[]> {
    const entries: ManifestEntry[][] = [];
    for (const { _FILE_NAME } of manifests) {
      entries.push(await this.load(manifestKey(_FILE_NAME), decodeAvro<ManifestEntry>));
    }
    return entries.flat();
  }

  async liveFiles(snapshot: Snapshot): Promise<ManifestEntry[]> {
    return netEntries(await this.entries(await this.manifestsOf(snapshot)));
  }

  /** Decodes a file that the table needs, and names it if it is missing or damaged. */
  async load<T extends object>(key: string, decode: (bytes: Buffer) => T | Promise<T>): Promise<T> {
    const loaded = await this.#loadIfPresent(key, decode);
    if (loaded) return loaded;
    throw new TailraceError('data', `${this.store.locate(key)} is missing from its table. ${RESTORE}`);
  }

  async #loadIfPresent<T>(key: string, decode: (bytes: Buffer) => T | Promise<T>): Promise<T | undefined> {
    const bytes = await this.store.read(key);
    try {
      return bytes && (await decode(bytes));
    } catch (error) {
      if (error instanceof TailraceError) throw error;
      throw new TailraceError(
        'data',
        `${this.store.locate(key)} is damaged (${messageOf(error)}). ${RESTORE}`,
      );
    }
  }
}

function parseJson<T extends object>(bytes: Buffer, required: readonly (keyof T & string)[]): T {
  const parsed = JSON.parse(bytes.toString()) as T | null;
  const absent = required.find((field) => (parsed?.[field] ?? null) === null);
  if (absent) throw new Error(`it has no "${absent}"`);
  return parsed!;
}
