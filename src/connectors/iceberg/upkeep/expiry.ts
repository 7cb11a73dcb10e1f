import { mapConcurrently } from '../../../base/concurrency.ts';
import type { Logger } from '../../../base/log.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import { cleanUp } from '../../../storage/clean-up.ts';
import { loadExisting } from '../catalog/catalog.ts';
import { Transaction } from '../commit/transaction.ts';
import { ancestry, MAIN, type Metadata, OWN, type Snapshot, snapshotOf } from '../format/metadata.ts';
import type { TableFolder } from '../format/table-folder.ts';
import type { OpenTable } from '../open-table.ts';
import type { Settings } from '../settings.ts';
import { activeLeases } from './leases.ts';
import { restoreLostRefs } from './lost-refs.ts';

/** Each expiry is a commit, so it waits until the oldest snapshot has outlived its time by this share. */
const LATE_SHARE = 0.1;

interface Expired {
  readonly refs: readonly string[];
  readonly snapshots: readonly Snapshot[];
}

/** What to expire beyond the settings, and from which sequence number on to expire nothing. */
interface Choice {
  readonly tags: readonly string[];
  readonly keptFrom: number;
}

/** Removes old tags and snapshots from the metadata. Resolves to the work of deleting the files that only those needed. */
export async function expire(
  table: OpenTable,
  known: Metadata,
  settings: Settings,
  log: Logger,
  choice: Choice = { tags: [], keptFrom: Infinity },
): Promise<(() => Promise<unknown>) | undefined> {
  const late = expiredIn(known, { ...settings, snapshotMs: (1 + LATE_SHARE) * settings.snapshotMs }, choice);
  if (late.refs.length + late.snapshots.length === 0) return undefined;
  const result = await retryOnConflict(table, async () => {
    const loaded = await loadExisting(table.catalog);
    if (!loaded) return null;
    const leased = (await activeLeases(table.store, log)).map(({ keptFrom }) => keptFrom);
    const { refs, snapshots } = expiredIn(loaded.metadata, settings, {
      ...choice,
      keptFrom: Math.min(choice.keptFrom, ...leased),
    });
    if (refs.length + snapshots.length === 0) return null;
    const transaction = new Transaction(table.catalog, table.cacheFor(loaded.metadata).folder, loaded);
    for (const name of refs) transaction.apply({ action: 'remove-snapshot-ref', 'ref-name': name });
    transaction.removeSnapshots(snapshots);
    return (await transaction.commit()) ? { base: loaded.metadata, snapshots } : undefined;
  });
  if (!result) return undefined;
  const metadata = await restoreLostRefs(table, result.base, result.snapshots, log);
  return () => deleteFilesOf(table.cacheFor(metadata).folder, result.snapshots, metadata, log);
}

/** A snapshot stays until its successor is old, so that a read of it has that long. */
function expiredIn(
  metadata: Metadata,
  { snapshotMs, minSnapshots }: Settings,
  { tags, keptFrom }: Choice,
): Expired {
  const now = Date.now();
  const refs: string[] = [];
  const kept = new Set<Snapshot | undefined>();
  for (const [name, ref] of Object.entries(metadata.refs ?? {})) {
    const head = snapshotOf(metadata, ref['snapshot-id']);
    if (name === MAIN || !head) continue;
    if (tags.includes(name) || now - head['timestamp-ms'] > Number(ref['max-ref-age-ms'] ?? Infinity))
      refs.push(name);
    else for (const snapshot of ref.type === 'tag' ? [head] : ancestry(metadata, head)) kept.add(snapshot);
  }
  const history = [...ancestry(metadata)];
  const successors = new Map(history.map((snapshot, index) => [snapshot, history[index - 1]]));
  for (const snapshot of history.slice(0, minSnapshots)) kept.add(snapshot);
  const isOld = (snapshot: Snapshot): boolean =>
    now - (successors.get(snapshot) ?? snapshot)['timestamp-ms'] >= snapshotMs &&
    snapshot['sequence-number'] < keptFrom;
  return {
    refs,
    snapshots: (metadata.snapshots ?? []).filter((snapshot) => !kept.has(snapshot) && isOld(snapshot)),
  };
}

async function deleteFilesOf(
  folder: TableFolder,
  expired: readonly Snapshot[],
  metadata: Metadata,
  log: Logger,
): Promise<void> {
  const unneeded = await pathsUsedBy(folder, expired, metadata);
  // A snapshot has a file of an expired one only from its parent, if that parent is newer than all expired ones.
  const newest = expired.reduce((highest, it) => Math.max(highest, it['sequence-number']), 0);
  const numbers = new Map(metadata.snapshots?.map((it) => [it['snapshot-id'], it['sequence-number']]));
  const mayKeepFiles = (snapshot: Snapshot): boolean =>
    (numbers.get(snapshot['parent-snapshot-id'] ?? -1) ?? 0) <= newest ||
    snapshot['snapshot-id'] === metadata['current-snapshot-id'];
  for (const path of await pathsUsedBy(folder, metadata.snapshots?.filter(mayKeepFiles) ?? [], metadata))
    unneeded.delete(path);
  const keys = [...unneeded].filter((path) => folder.has(path)).map((path) => folder.keyOf(path));
  await cleanUp(
    mapConcurrently(keys, (key) => folder.store.delete(key)),
    log,
  );
}

/** The addresses of all files that these snapshots need. */
export async function pathsUsedBy(
  folder: TableFolder,
  snapshots: readonly Snapshot[],
  metadata: Metadata,
): Promise<Set<string>> {
  const paths = new Set<string>();
  await mapConcurrently(snapshots, async (snapshot) => {
    paths.add(snapshot['manifest-list']);
    for (const key of snapshot.summary[OWN.stagedFiles]?.split(',') ?? []) paths.add(folder.pathOf(key));
    for (const manifest of await folder.manifestsOf(snapshot)) {
      if (paths.has(manifest.manifest_path)) continue;
      paths.add(manifest.manifest_path);
      for (const { data_file } of await folder.entriesOf(manifest, metadata)) paths.add(data_file.file_path);
    }
  });
  return paths;
}
