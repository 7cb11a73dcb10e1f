import { listNumbered } from '../../../storage/object-store.ts';
import type { ManifestEntry, ManifestFile } from '../format/manifests.ts';
import type { Snapshot } from '../format/metadata.ts';
import { snapshotKey, type TableFolder } from '../format/table-folder.ts';
import { tagsOf } from '../format/tags.ts';

// Which files are in use. A file is known by its name, which is unique in its table.

export const fileNamesOf = ({ _FILE }: ManifestEntry): string[] => [_FILE._FILE_NAME, ..._FILE._EXTRA_FILES];

/** The manifests of a snapshot's state, and with their two lists the names of all those files. */
export async function metadataOf(
  folder: TableFolder,
  snapshot: Snapshot,
): Promise<{ manifests: ManifestFile[]; names: string[] }> {
  const manifests = await folder.manifestsOf(snapshot);
  const names = [
    snapshot.baseManifestList,
    snapshot.deltaManifestList,
    ...manifests.map(({ _FILE_NAME }) => _FILE_NAME),
  ];
  return { manifests, names };
}

/** All that it takes to read a snapshot's rows. */
export async function filesOfState(folder: TableFolder, snapshot: Snapshot): Promise<string[]> {
  const { manifests, names } = await metadataOf(folder, snapshot);
  return [...names, ...(await folder.entries(manifests)).flatMap(fileNamesOf)];
}

/** The snapshots in the files of a folder that have this prefix. */
export async function snapshotsIn(folder: TableFolder, parent: string, prefix: string): Promise<Snapshot[]> {
  const snapshots: Snapshot[] = [];
  for (const name of (await folder.store.list(parent)).filter((it) => it.startsWith(prefix))) {
    const snapshot = await folder.snapshotAt(`${parent}/${name}`);
    if (snapshot) snapshots.push(snapshot);
  }
  return snapshots.sort((a, b) => a.id - b.id);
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
