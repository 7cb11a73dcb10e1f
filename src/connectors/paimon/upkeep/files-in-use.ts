import { listNumbered } from '../../../storage/object-store.ts';
import type { ManifestEntry, ManifestFile } from '../format/manifests.ts';
import type { Snapshot } from '../format/metadata.ts';
import { snapshotKey, type TableFolder, unlessMissing } from '../format/table-folder.ts';
import { tagsOf } from '../format/tags.ts';

// Which files a table's snapshots, tags and branches need. A file is known by its name, which is unique in its table.

/** The newest snapshot comes first, as it mostly accounts for every old file. */
export async function* namesInUse(folder: TableFolder): AsyncGenerator<string[]> {
  const latest = await folder.latestSnapshot();
  if (latest) yield await allNamesOf(folder, latest);
  for (const branch of ['', ...(await branchesOf(folder))]) {
    const snapshots = await snapshotsIn(folder, `${branch}snapshot`, 'snapshot-');
    for (const tag of await taggedSnapshots(folder, branch)) yield await allNamesOf(folder, tag);
    for (const [index, snapshot] of snapshots.entries()) {
      const follows = snapshots[index - 1]?.id === snapshot.id - 1;
      yield await namesIn(folder, stateOf(snapshot), follows ? 'manifests' : 'data');
      if (snapshot.indexManifest !== snapshots[index - 1]?.indexManifest)
        yield await indexNamesOf(folder, snapshot);
      if (follows) yield await namesIn(folder, [snapshot.deltaManifestList], 'data');
      if (snapshot.changelogManifestList)
        yield await namesIn(folder, [snapshot.changelogManifestList], 'data');
    }
    // Java keeps these of expired snapshots whose changelog is to last longer.
    for (const changelog of await snapshotsIn(folder, `${branch}changelog`, 'changelog-')) {
      const list = changelog.changelogManifestList ?? changelog.deltaManifestList;
      yield (await unlessMissing(namesIn(folder, stateOf(changelog), 'manifests'))) ?? [];
      yield (await unlessMissing(namesIn(folder, [list], 'data'))) ?? [];
    }
  }
}

/** The snapshots in the files of a folder that have this prefix. */
async function snapshotsIn(folder: TableFolder, parent: string, prefix: string): Promise<Snapshot[]> {
  const snapshots: Snapshot[] = [];
  for (const name of (await folder.store.list(parent)).filter((it) => it.startsWith(prefix))) {
    const snapshot = await folder.snapshotAt(`${parent}/${name}`);
    if (snapshot) snapshots.push(snapshot);
  }
  return snapshots.sort((a, b) => a.id - b.id);
}

export const fileNamesOf = ({ _FILE }: ManifestEntry): string[] => [_FILE._FILE_NAME, ..._FILE._EXTRA_FILES];

/** The two manifest lists that describe a snapshot's rows. */
export const stateOf = (snapshot: Snapshot): string[] => [
  snapshot.baseManifestList,
  snapshot.deltaManifestList,
];

/** The names of some manifest lists, of their manifests and, if asked for, of the data files that those leave live. */
export async function namesIn(
  folder: TableFolder,
  lists: readonly string[],
  depth: 'manifests' | 'data',
): Promise<string[]> {
  const manifests: ManifestFile[] = [];
  for (const list of lists) manifests.push(...(await folder.manifestList(list)));
  const entries = depth === 'data' ? await folder.entries(manifests) : [];
  return [...lists, ...manifests.map(({ _FILE_NAME }) => _FILE_NAME), ...entries.flatMap(fileNamesOf)];
}

/** The names of a snapshot's index manifest and index files. */
export async function indexNamesOf(folder: TableFolder, snapshot: Snapshot): Promise<string[]> {
  const names = (await folder.indexEntries(snapshot)).map(({ _FILE_NAME }) => _FILE_NAME);
  return snapshot.indexManifest ? [snapshot.indexManifest, ...names] : [];
}

/** The names of all files that a read of the snapshot's rows needs. */
export async function allNamesOf(folder: TableFolder, snapshot: Snapshot): Promise<string[]> {
  return [...(await namesIn(folder, stateOf(snapshot), 'data')), ...(await indexNamesOf(folder, snapshot))];
}

export async function taggedSnapshots(folder: TableFolder, branch = ''): Promise<Snapshot[]> {
  return (await tagsOf(folder, branch)).map(({ snapshot }) => snapshot);
}

/** The folders of the branches, each with a slash. They share the table's manifest and data folders. */
export async function branchesOf({ store }: TableFolder): Promise<string[]> {
  return (await store.list('branch'))
    .filter((name) => name.startsWith('branch-'))
    .map((name) => `branch/${name}/`);
}

/** Whatever a branch still shares with the table is in its first snapshot, or in a tag of its own. */
export async function branchRoots(folder: TableFolder): Promise<Snapshot[]> {
  const roots: Snapshot[] = [];
  for (const branch of await branchesOf(folder)) {
    const [first] = await listNumbered(folder.store, `${branch}snapshot`, 'snapshot-');
    const root = first === undefined ? undefined : await folder.snapshotAt(branch + snapshotKey(first));
    roots.push(...(root ? [root] : []), ...(await taggedSnapshots(folder, branch)));
  }
  return roots;
}
