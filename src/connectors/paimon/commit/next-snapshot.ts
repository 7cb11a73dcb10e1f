import { randomUUID } from 'node:crypto';
import { sumOf } from '../../../base/collections.ts';
import { RESTART, transientError } from '../../../base/errors.ts';
import type { Logger } from '../../../base/log.ts';
import { encodeAvro } from '../../../formats/avro.ts';
import { mergeStart } from '../../../lake/compaction-choice.ts';
import { deleteUnneeded } from '../../../storage/clean-up.ts';
import {
  ADD,
  INDEX_MANIFEST_SCHEMA,
  type IndexEntry,
  MANIFEST_LIST_SCHEMA,
  MANIFEST_SCHEMA,
  type ManifestEntry,
  type ManifestFile,
  RECORD_VERSION,
  recordCount,
} from '../format/manifests.ts';
import {
  jsonFile,
  LAST_CHANGE_PROPERTY,
  type SchemaFile,
  type Snapshot,
  TOKEN_PROPERTY,
} from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import { statsOfRows } from '../format/stored-row.ts';
import {
  EARLIEST_HINT,
  LATEST_HINT,
  manifestKey,
  snapshotKey,
  type TableFolder,
} from '../format/table-folder.ts';
import type { ManifestSettings } from '../upkeep-settings.ts';

/**
 * Commits on top of `latest`. `lastStep` runs when everything but the snapshot's own file is written. The result is
 * undefined if that step returns false, or another process was first. After an error the snapshot may be there.
 */
export async function commitAfter(
  folder: TableFolder,
  latest: Snapshot | undefined,
  delta: Delta,
  settings: ManifestSettings,
  log: Logger,
  lastStep?: (snapshot: Snapshot) => Promise<boolean>,
): Promise<Snapshot | undefined> {
  const manifests = new ManifestWriter(folder, settings);
  const isOvertaken = async (): Promise<boolean> =>
    latest !== undefined && !(await folder.hasSnapshot(latest.id));
  const snapshot = await manifests.snapshotAfter(latest, delta).catch(async (error: unknown) => {
    await manifests.discard(log);
    if (!(await isOvertaken())) throw error;
  });
  // Expiry frees old ids. While `latest` is there, the id after it has never been freed.
  if (
    snapshot &&
    !(await isOvertaken()) &&
    (!lastStep || (await lastStep(snapshot))) &&
    (await folder.store.create(snapshotKey(snapshot.id), jsonFile(snapshot)))
  ) {
    if (await isOvertaken()) await requireSeenByPurge(folder, snapshot);
    return snapshot;
  }
  await manifests.discard(log);
  return undefined;
}

/**
 * A purge expires snapshots in spite of the writer's pin. So a writer that stands still just before it creates its
 * snapshot can take an id that was used and freed meanwhile. That snapshot is no part of the table, and is removed.
 */
async function requireSeenByPurge(folder: TableFolder, snapshot: Snapshot): Promise<void> {
  const token = snapshot.properties?.[TOKEN_PROPERTY];
  for (const id of (await folder.snapshotIds()).filter((id) => id > snapshot.id)) {
    const properties = (await folder.snapshot(id))?.properties;
    if (!properties?.[LAST_CHANGE_PROPERTY]) continue;
    // The snapshot of a purge has the token of the last commit that it has seen.
    if (token !== undefined && properties[TOKEN_PROPERTY] === token) return;
    await folder.store.delete(snapshotKey(snapshot.id));
    throw transientError(`${folder.label} was purged during a commit.`, { cause: RESTART });
  }
}

export async function writeHints(folder: TableFolder, latest: Snapshot): Promise<void> {
  const { store } = folder;
  await store.write(LATEST_HINT, Buffer.from(String(latest.id)));
  if (await store.stat(EARLIEST_HINT)) return;
  await store.write(EARLIEST_HINT, Buffer.from(String((await folder.snapshotIds())[0])));
}

interface WrittenFile {
  readonly name: string;
  readonly size: number;
}

/** Entries whose partitions have the types of one schema. */
interface SchemaEntries {
  readonly schema: SchemaFile;
  readonly entries: readonly ManifestEntry[];
}

/** What a snapshot adds to the one before it. */
export interface Delta {
  readonly schema: SchemaFile;
  readonly data: readonly ManifestEntry[];
  readonly changelog: readonly SchemaEntries[];
  /** All index files of the snapshot, unless it has those of the one before. */
  readonly index?: readonly IndexEntry[];
  /** The snapshot has no file of the one before, and does not list their removal. */
  readonly abandonsFiles?: boolean;
  /** Its manifests have only the live files, and it has no statistics of the table. */
  readonly dropsHistory?: boolean;
  readonly about: Pick<Snapshot, 'commitUser' | 'commitIdentifier' | 'commitKind' | 'properties'>;
}

/** Writes the manifests and lists of one commit, under fresh names. */
export class ManifestWriter {
  readonly #stem = randomUUID();
  readonly #written: string[] = [];

  constructor(
    private readonly folder: TableFolder,
    private readonly settings: ManifestSettings,
  ) {}

  /** Writes the manifests of the snapshot that follows `latest`, and returns what its own file is to hold. */
  async snapshotAfter(
    latest: Snapshot | undefined,
    { schema, data, changelog, index, abandonsFiles, dropsHistory, about }: Delta,
  ): Promise<Snapshot> {
    // The entries of an emptied table are left behind, since their keys may be of another type.
    const kept = abandonsFiles || latest?.totalRecordCount === 0 ? undefined : latest;
    const base = await this.#baseList(kept ? await this.folder.manifestsOf(kept) : [], schema, dropsHistory);
    const delta = await this.#listOfEntries([{ schema, entries: data }]);
    const changed = changelog.flatMap(({ entries }) => entries);
    const changes = changed.length > 0 ? await this.#listOfEntries(changelog) : undefined;
    return {
      version: 3,
      id: (latest?.id ?? 0) + 1,
      schemaId: schema.id,
      baseManifestList: base.name,
      baseManifestListSize: base.size,
      deltaManifestList: delta.name,
      deltaManifestListSize: delta.size,
      changelogManifestList: changes?.name,
      changelogManifestListSize: changes?.size,
      indexManifest: index ? await this.#indexManifest(index) : (latest?.indexManifest ?? undefined),
      timeMillis: Date.now(),
      totalRecordCount: (kept?.totalRecordCount ?? 0) + recordCount(data),
      deltaRecordCount: recordCount(data),
      changelogRecordCount: recordCount(changed),
      watermark: latest?.watermark ?? undefined,
      // As in Java, statistics last until the schema changes.
      statistics: (!dropsHistory && latest?.schemaId === schema.id && latest.statistics) || undefined,
      ...about,
    };
  }

  async #indexManifest(entries: readonly IndexEntry[]): Promise<string | undefined> {
    if (entries.length === 0) return undefined;
    return (await this.#write('index-manifest', await encodeAvro(INDEX_MANIFEST_SCHEMA, entries))).name;
  }

  /** A list of new manifests with these entries. */
  async #listOfEntries(parts: readonly SchemaEntries[]): Promise<WrittenFile> {
    const manifests: ManifestFile[] = [];
    for (const { schema, entries } of parts) manifests.push(...(await this.#manifests(entries, schema)));
    return this.#list(manifests);
  }

  /** A list that means the same as these manifests. Every commit adds one, so now and then some are merged. */
  async #baseList(
    manifests: readonly ManifestFile[],
    schema: SchemaFile,
    mergesAll = false,
  ): Promise<WrittenFile> {
    const start = mergesAll ? 0 : this.#mergeStart(manifests);
    const merged = await this.#manifests(await this.folder.entries(manifests.slice(start)), schema);
    return this.#list([...manifests.slice(0, start), ...merged]);
  }

  /** Deletes what it has written. */
  async discard(log: Logger): Promise<void> {
    await deleteUnneeded(this.folder.store, this.#written.map(manifestKey), log);
  }

  /** Full manifests are left alone, until the removals of their files have piled up. */
  #mergeStart(manifests: readonly ManifestFile[]): number {
    const { mergeAtCount, targetBytes, mergeAllAtBytes } = this.settings;
    const withRemovals = manifests.filter(({ _NUM_DELETED_FILES }) => _NUM_DELETED_FILES > 0n);
    if (sumOf(withRemovals, ({ _FILE_SIZE }) => _FILE_SIZE) >= mergeAllAtBytes) return 0;
    const open = manifests.findLastIndex(({ _FILE_SIZE }) => _FILE_SIZE >= targetBytes / 2) + 1;
    if (manifests.length - open < mergeAtCount) return manifests.length;
    const sizes = manifests.slice(open).map((it) => Number(it._NUM_ADDED_FILES + it._NUM_DELETED_FILES));
    return open + mergeStart(sizes);
  }

  async #list(manifests: readonly ManifestFile[]): Promise<WrittenFile> {
    return this.#write('manifest-list', await encodeAvro(MANIFEST_LIST_SCHEMA, manifests));
  }

  async #manifests(entries: readonly ManifestEntry[], schema: SchemaFile): Promise<ManifestFile[]> {
    if (entries.length === 0) return [];
    const bytes = await encodeAvro(MANIFEST_SCHEMA, entries);
    const count = Math.min(entries.length, Math.ceil(bytes.length / this.settings.targetBytes));
    const manifests: ManifestFile[] = [];
    for (let index = 0; index < count; index++) {
      const part = entries.slice((index * entries.length) / count, ((index + 1) * entries.length) / count);
      const encoded = count === 1 ? bytes : await encodeAvro(MANIFEST_SCHEMA, part);
      manifests.push(describe(await this.#write('manifest', encoded), part, schema));
    }
    return manifests;
  }

  async #write(prefix: string, bytes: Buffer): Promise<WrittenFile> {
    const name = `${prefix}-${this.#stem}-${this.#written.length}`;
    this.#written.push(name);
    await this.folder.store.write(manifestKey(name), bytes);
    return { name, size: bytes.length };
  }
}

function describe(file: WrittenFile, entries: readonly ManifestEntry[], schema: SchemaFile): ManifestFile {
  const added = entries.filter(({ _KIND }) => _KIND === ADD).length;
  const buckets = entries.map(({ _BUCKET }) => _BUCKET).sort((a, b) => a - b);
  const levels = entries.map(({ _FILE }) => _FILE._LEVEL).sort((a, b) => a - b);
  const partitioning = new Partitioning(schema);
  const partitions = entries.map(({ _PARTITION }) => partitioning.valuesOf(_PARTITION));
  return {
    _VERSION: RECORD_VERSION,
    _FILE_NAME: file.name,
    _FILE_SIZE: BigInt(file.size),
    _NUM_ADDED_FILES: BigInt(added),
    _NUM_DELETED_FILES: BigInt(entries.length - added),
    _PARTITION_STATS: statsOfRows(partitions, partitioning.types),
    _SCHEMA_ID: BigInt(schema.id),
    _MIN_BUCKET: buckets[0],
    _MAX_BUCKET: buckets.at(-1),
    _MIN_LEVEL: levels[0],
    _MAX_LEVEL: levels.at(-1),
  };
}
