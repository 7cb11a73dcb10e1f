import { TailraceError } from '../../../base/errors.ts';
import { type ManifestEntry, recordCount } from '../format/manifests.ts';
import { jsonFile, type SchemaFile, type Snapshot } from '../format/metadata.ts';
import { EARLIEST_HINT, LATEST_HINT, snapshotKey, type TableFolder } from '../format/table-folder.ts';
import type { ManifestSettings } from '../upkeep-settings.ts';
import { ManifestWriter, type SchemaEntries } from './manifest-writer.ts';

const MAX_LOST_RACES = 20;

/** What a snapshot adds to the one before it. */
export interface Delta {
  readonly schema: SchemaFile;
  readonly data: readonly ManifestEntry[];
  readonly changelog: readonly SchemaEntries[];
  /** The snapshot has no file of the one before, and does not list their removal. */
  readonly abandonsFiles?: boolean;
  readonly about: Pick<Snapshot, 'commitUser' | 'commitIdentifier' | 'commitKind' | 'properties'>;
}

/** Repeats an attempt to commit for as long as it gives undefined. */
export async function untilWon<T>(folder: TableFolder, attempt: () => Promise<T | undefined>): Promise<T> {
  for (let lost = 0; lost < MAX_LOST_RACES; lost++) {
    const outcome = await attempt();
    if (outcome !== undefined) return outcome;
  }
  throw new TailraceError(
    'transient',
    `another process took the next snapshot of ${folder.store.locate()} ${MAX_LOST_RACES} times in a row. ` +
      'If this goes on, let its compaction job commit less often.',
  );
}

/**
 * Commits on top of `latest`. Undefined if another process was first, or `lastStep` returns false, which runs when all
 * but the snapshot's own file is written. After an error the snapshot may be there.
 */
export async function commitAfter(
  folder: TableFolder,
  latest: Snapshot | undefined,
  delta: Delta,
  settings: ManifestSettings,
  lastStep?: (snapshot: Snapshot) => Promise<boolean>,
): Promise<Snapshot | undefined> {
  const manifests = new ManifestWriter(folder, delta.schema, settings);
  const isOvertaken = async (): Promise<boolean> =>
    latest !== undefined && !(await folder.hasSnapshot(latest.id));
  const snapshot = await describe(folder, manifests, latest, delta).catch(async (error: unknown) => {
    await manifests.discard();
    if (!(await isOvertaken())) throw error;
  });
  // Expiry frees old ids. While `latest` is there, the id after it has never been freed.
  if (
    snapshot &&
    !(await isOvertaken()) &&
    (!lastStep || (await lastStep(snapshot))) &&
    (await folder.store.create(snapshotKey(snapshot.id), jsonFile(snapshot)))
  )
    return snapshot;
  await manifests.discard();
  return undefined;
}

/** A snapshot of nothing but the delta, for a tag. Its manifests are written, and its own file is not. */
export function detachedSnapshot(
  folder: TableFolder,
  id: number,
  delta: Delta,
  settings: ManifestSettings,
): Promise<Snapshot> {
  const manifests = new ManifestWriter(folder, delta.schema, settings);
  return describe(folder, manifests, undefined, delta).then((snapshot) => ({ ...snapshot, id }));
}

export async function writeHints(folder: TableFolder, latest: Snapshot): Promise<void> {
  const { store } = folder;
  await store.write(LATEST_HINT, Buffer.from(String(latest.id)));
  if (await store.stat(EARLIEST_HINT)) return;
  await store.write(EARLIEST_HINT, Buffer.from(String((await folder.snapshotIds())[0])));
}

async function describe(
  folder: TableFolder,
  manifests: ManifestWriter,
  latest: Snapshot | undefined,
  { schema, data, changelog, abandonsFiles, about }: Delta,
): Promise<Snapshot> {
  // The entries of an emptied table are left behind, since their keys may be of another type.
  const kept = abandonsFiles || latest?.totalRecordCount === 0 ? undefined : latest;
  const base = await manifests.baseList(kept ? await folder.manifestsOf(kept) : []);
  const delta = await manifests.listOfEntries([{ schema, entries: data }]);
  const changed = changelog.flatMap(({ entries }) => entries);
  const changes = changed.length > 0 ? await manifests.listOfEntries(changelog) : undefined;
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
    indexManifest: latest?.indexManifest ?? undefined,
    timeMillis: Date.now(),
    totalRecordCount: (kept?.totalRecordCount ?? 0) + recordCount(data),
    deltaRecordCount: recordCount(data),
    changelogRecordCount: recordCount(changed),
    watermark: latest?.watermark ?? undefined,
    // As in Java, statistics last until the schema changes.
    statistics: (latest?.schemaId === schema.id && latest.statistics) || undefined,
    ...about,
  };
}
