import { codeOf, messageOf, TailraceError, unsupported } from '../../../base/errors.ts';
import { decodeAvro } from '../../../formats/avro.ts';
import { DamagedFile } from '../../../replication/contracts/table-sink.ts';
import { type ByteRange, listNumbered, type ObjectStore } from '../../../storage/object-store.ts';
import type { TableName } from '../../../table/schema.ts';
import { type IndexEntry, type ManifestEntry, type ManifestFile, replay } from './manifests.ts';
import { FIRST_SNAPSHOT, type SchemaFile, type Snapshot } from './metadata.ts';

export const DATABASE_SUFFIX = '.db';
export const LATEST_HINT = 'snapshot/LATEST';
export const EARLIEST_HINT = 'snapshot/EARLIEST';
/** While `tailrace purge` holds it, no other process of ours merges the table's files. */
export const PURGE_LEASE = 'tailrace-purge-lease';

export const schemaKey = (id: number): string => `schema/schema-${id}`;
export const snapshotKey = (id: number): string => `snapshot/snapshot-${id}`;
export const manifestKey = (name: string): string => `manifest/${name}`;

const REPAIR =
  "Restore it from a backup. If it has present rows of a pipeline's table, tailrace verify --repair mends that.";
/** Without its schemas and snapshots, not even a new snapshot can be added to a table. */
const REPLACE =
  "Restore it from a backup. If a pipeline writes the table, move the table's folder away, and tailrace verify --repair fills it again.";

/** Reads the metadata of one table. Other processes may commit meanwhile, so nothing is kept. */
export class TableFolder {
  /** The store's root is the table's folder. */
  constructor(readonly store: ObjectStore) {}

  /** The table's name, taken from the last two parts of its path. */
  get name(): TableName {
    const [database = '', table = ''] = this.store.locate().split(/[/\\]/).filter(Boolean).slice(-2);
    return {
      database: database.endsWith(DATABASE_SUFFIX) ? database.slice(0, -DATABASE_SUFFIX.length) : database,
      table,
    };
  }

  /** The table, as messages name it. */
  get label(): string {
    return `the Paimon table at ${this.store.locate()}`;
  }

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

  /** The newest snapshot, and the schema to read it with. A schema whose own snapshot is yet to come is passed over. */
  async current(): Promise<{ snapshot: Snapshot | undefined; schema: SchemaFile | undefined }> {
    const snapshot = await this.latestSnapshot();
    let schema = await this.latestSchema();
    while (snapshot && schema && schema.id > snapshot.schemaId && (schema[FIRST_SNAPSHOT] ?? 0) > snapshot.id)
      schema = await this.schema(schema.id - 1);
    return { snapshot, schema };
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
    return this.snapshotAt(snapshotKey(id));
  }

  /** Tags and branches have snapshots too. */
  snapshotAt(key: string): Promise<Snapshot | undefined> {
    return this.#loadIfPresent(key, (bytes) =>
      parseJson<Snapshot>(bytes, ['id', 'schemaId', 'baseManifestList', 'deltaManifestList', 'commitUser']),
    );
  }

  latestSnapshot(): Promise<Snapshot | undefined> {
    return this.#outermost(LATEST_HINT, 1);
  }

  earliestSnapshot(): Promise<Snapshot | undefined> {
    return this.#outermost(EARLIEST_HINT, -1);
  }

  async hasSnapshot(id: number): Promise<boolean> {
    return (await this.store.stat(snapshotKey(id))) !== undefined;
  }

  /** The hint saves a listing, but it can lag behind or be wrong. */
  async #outermost(hintKey: string, direction: 1 | -1): Promise<Snapshot | undefined> {
    const hint = Number((await this.store.read(hintKey))?.toString());
    // The neighbour is looked for before the snapshot is read, because expiry deletes the older of two snapshots first.
    let found =
      Number.isSafeInteger(hint) && !(await this.hasSnapshot(hint + direction))
        ? await this.snapshot(hint)
        : undefined;
    while (!found) {
      const id = (await this.snapshotIds()).at(direction > 0 ? -1 : 0);
      if (id === undefined) break;
      found = await this.snapshot(id);
    }
    return found;
  }

  manifestList(name: string): Promise<ManifestFile[]> {
    return this.load(manifestKey(name), decodeManifest<ManifestFile>);
  }

  /** The manifests that describe a snapshot's files, oldest first. */
  async manifestsOf({ baseManifestList, deltaManifestList }: Snapshot): Promise<ManifestFile[]> {
    return [...(await this.manifestList(baseManifestList)), ...(await this.manifestList(deltaManifestList))];
  }

  /** What is left of the entries of these manifests, once each removal has cancelled the addition before it. */
  async entries(manifests: readonly ManifestFile[]): Promise<ManifestEntry[]> {
    const net = new Map<string, ManifestEntry>();
    for (const { _FILE_NAME } of manifests)
      replay(net, await this.load(manifestKey(_FILE_NAME), decodeManifest<ManifestEntry>));
    return [...net.values()];
  }

  async listedEntries(list: string): Promise<ManifestEntry[]> {
    return this.entries(await this.manifestList(list));
  }

  async liveFiles(snapshot: Snapshot): Promise<ManifestEntry[]> {
    return this.entries(await this.manifestsOf(snapshot));
  }

  async indexEntries({ indexManifest }: Snapshot): Promise<IndexEntry[]> {
    return indexManifest ? this.load(manifestKey(indexManifest), decodeManifest<IndexEntry>) : [];
  }

  /** Decodes a file that the table needs, and names it if it is missing or damaged. */
  async load<T extends object>(key: string, decode: (bytes: Buffer) => T): Promise<T> {
    const loaded = await this.#loadIfPresent(key, decode);
    if (loaded) return loaded;
    throw this.#missing(key);
  }

  async loadRange(key: string, range: ByteRange): Promise<Buffer> {
    const bytes = await this.store.read(key, range);
    if (!bytes) throw this.#missing(key);
    if (bytes.length === range.end - range.start) return bytes;
    throw this.explain(key, 'it is shorter than its manifest says');
  }

  /** The error for a file that could not be decoded. */
  explain(key: string, error: unknown): Error {
    if (error instanceof TailraceError || (error instanceof Error && 'syscall' in error)) return error;
    return new BadFile(`${this.store.locate(key)} is damaged (${messageOf(error)})`, key);
  }

  #missing(key: string): MissingFile {
    return new MissingFile(`${this.store.locate(key)} is missing from its table`, key);
  }

  async #loadIfPresent<T>(key: string, decode: (bytes: Buffer) => T): Promise<T | undefined> {
    const bytes = await this.store.read(key);
    try {
      return bytes && decode(bytes);
    } catch (error) {
      throw this.explain(key, error);
    }
  }
}

/** The names of the tables in a database's folder. */
export async function tablesIn(
  database: ObjectStore,
  isWanted?: (table: string) => boolean,
): Promise<string[]> {
  const list = async (folder: string): Promise<string[]> => (await ifFolder(database.list(folder))) ?? [];
  const tables: string[] = [];
  for (const table of await list(''))
    if ((isWanted?.(table) ?? true) && (await list(`${table}/schema`)).length > 0) tables.push(table);
  return tables;
}

/** The result, or undefined if there is a file where it needs a folder. */
export function ifFolder<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) => (codeOf(error) === 'ENOTDIR' ? undefined : Promise.reject(error)));
}

/** For what Paimon's format allows and Tailrace cannot read. */
export function unreadable(feature: string): TailraceError {
  return unsupported(feature, 'Read this table with Flink or Spark.');
}

export class BadFile extends DamagedFile {
  constructor(fault: string, key: string) {
    const isRepairable = !/^(schema|snapshot)\//.test(key);
    super(fault, isRepairable ? REPAIR : REPLACE, isRepairable);
  }
}

/** A missing file means damage, unless the snapshot that names it has expired meanwhile. */
class MissingFile extends BadFile {}

/** The result, or undefined if a file that it needs is gone. */
export function unlessMissing<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) =>
    error instanceof MissingFile ? undefined : Promise.reject(error),
  );
}

function parseJson<T extends object>(bytes: Buffer, required: readonly (keyof T & string)[]): T {
  const parsed = JSON.parse(bytes.toString()) as T | null;
  const absent = required.find((field) => (parsed?.[field] ?? null) === null);
  if (absent) throw new Error(`it has no "${absent}"`);
  return parsed!;
}

function decodeManifest<T>(bytes: Buffer): T[] {
  return decodeAvro(bytes, (codec) => unreadable(`A manifest compressed with ${codec}`));
}
