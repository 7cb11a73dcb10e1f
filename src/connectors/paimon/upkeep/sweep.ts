import path from 'node:path';
import { mapConcurrently } from '../../../base/concurrency.ts';
import type { Snapshot } from '../format/metadata.ts';
import { type TableFolder, unlessMissing } from '../format/table-folder.ts';
import {
  branchesOf,
  fileNamesOf,
  filesOfState,
  metadataOf,
  snapshotsIn,
  taggedSnapshots,
} from './references.ts';

/** Paimon's age limit. A younger file may be part of a commit that another process is about to make. */
export const ORPHAN_AGE_MS = 24 * 3_600_000;

/** The kinds of file that Tailrace writes before a commit. Whatever else is in a table is left alone. */
const SWEPT =
  /^(manifest\/manifest-[^/]+|resync\/rows-[^/]+|([^/]+=[^/]*\/)*bucket-\d+\/(data|changelog)-[^/]+)$/;

/** Deletes the files from before a time that nothing names, apart from those that are spared. Returns how many. */
export async function sweep(
  folder: TableFolder,
  beforeMs: number,
  isSpared: (key: string) => boolean,
): Promise<number> {
  const { store } = folder;
  await store.discardUnfinished(beforeMs);
  const old = (await store.objects()).filter(
    ({ key, modifiedMs }) => modifiedMs < beforeMs && SWEPT.test(key) && !isSpared(key),
  );
  const orphans = new Map(old.map(({ key }) => [path.posix.basename(key), key]));
  if (orphans.size === 0) return 0;

  for await (const names of namesInUse(folder)) {
    for (const name of names) orphans.delete(name);
    if (orphans.size === 0) break;
  }
  await mapConcurrently(orphans.values(), (key) => store.delete(key));
  return orphans.size;
}

/** The newest snapshot comes first, as it mostly accounts for every old file. */
async function* namesInUse(folder: TableFolder): AsyncGenerator<string[]> {
  const latest = await folder.latestSnapshot();
  if (latest) yield await filesOfState(folder, latest);
  for (const branch of ['', ...(await branchesOf(folder))]) {
    const snapshots = await snapshotsIn(folder, `${branch}snapshot`, 'snapshot-');
    for (const tag of await taggedSnapshots(folder, branch)) yield await filesOfState(folder, tag);
    for (const [index, snapshot] of snapshots.entries()) {
      yield (await metadataOf(folder, snapshot)).names;
      const follows = snapshots[index - 1]?.id === snapshot.id - 1;
      yield await (follows
        ? filesOfList(folder, snapshot.deltaManifestList)
        : filesOfState(folder, snapshot));
      yield await filesOfList(folder, snapshot.changelogManifestList);
    }
    for (const changelog of await snapshotsIn(folder, `${branch}changelog`, 'changelog-'))
      yield await filesOfChangelog(folder, changelog);
  }
}

async function filesOfList(folder: TableFolder, list: string | null | undefined): Promise<string[]> {
  if (!list) return [];
  const manifests = await folder.manifestList(list);
  return [
    list,
    ...manifests.map(({ _FILE_NAME }) => _FILE_NAME),
    ...(await folder.entries(manifests)).flatMap(fileNamesOf),
  ];
}

/** What Java keeps of an expired snapshot whose changelog is to last longer. */
async function filesOfChangelog(folder: TableFolder, changelog: Snapshot): Promise<string[]> {
  const metadata = await unlessMissing(metadataOf(folder, changelog));
  const files = await unlessMissing(
    filesOfList(folder, changelog.changelogManifestList ?? changelog.deltaManifestList),
  );
  return [...(metadata?.names ?? []), ...(files ?? [])];
}
