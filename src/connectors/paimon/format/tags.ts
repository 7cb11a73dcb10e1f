import { jsonFile, type Snapshot } from './metadata.ts';
import { snapshotKey, type TableFolder } from './table-folder.ts';

// A tag is a named copy of a snapshot's file. Every engine keeps the files that it names.

const [FOLDER, PREFIX] = ['tag', 'tag-'];
/** A folder that Java keeps among the tags. */
const SIGNALS = 'tag-success-file';

/** Java's LocalDateTime, in the zone of the process that wrote it. Trailing zeros are left out. */
type LocalTime = readonly [
  year: number,
  month: number,
  day: number,
  hour: number,
  minute: number,
  second?: number,
];

interface TagFile extends Snapshot {
  readonly tagCreateTime?: LocalTime | null;
  /** In seconds. */
  readonly tagTimeRetained?: number | null;
}

export interface Tag {
  readonly name: string;
  readonly snapshot: Snapshot;
  /** Another engine notes it only for a tag that expires. */
  readonly createdMs: number | undefined;
  /** Infinity if it never does. */
  readonly expiresMs: number;
}

export const tagKey = (name: string, branch = ''): string => `${branch}${FOLDER}/${PREFIX}${name}`;

/** Oldest snapshot first. `branch` is a branch's folder, with a slash. */
export async function tagsOf(folder: TableFolder, branch = ''): Promise<Tag[]> {
  const tags: Tag[] = [];
  for (const file of await folder.store.list(branch + FOLDER)) {
    if (!file.startsWith(PREFIX) || file === SIGNALS) continue;
    const name = file.slice(PREFIX.length);
    const snapshot: TagFile | undefined = await folder.snapshotAt(tagKey(name, branch));
    if (!snapshot) continue;
    const createdMs = snapshot.tagCreateTime ? epochMsOf(snapshot.tagCreateTime) : undefined;
    const expiresMs = (createdMs ?? Infinity) + (snapshot.tagTimeRetained ?? Infinity) * 1000;
    tags.push({ name, snapshot, createdMs, expiresMs });
  }
  return tags.sort((a, b) => a.snapshot.id - b.snapshot.id || a.snapshot.schemaId - b.snapshot.schemaId);
}

/**
 * Does nothing if the name is taken. The schema may be later than the snapshot's own, since a change of columns needs
 * no snapshot.
 */
export async function createTag(
  folder: TableFolder,
  name: string,
  {
    snapshotId,
    schemaId,
    retainedMs,
  }: { snapshotId: number; schemaId: number; retainedMs: number | undefined },
): Promise<void> {
  const snapshot = await folder.load(snapshotKey(snapshotId), (bytes) => JSON.parse(bytes.toString()) as Snapshot);
  const now = new Date();
  const tag: TagFile = {
    ...snapshot,
    schemaId,
    tagCreateTime: [now.getFullYear(), now.getMonth() + 1, now.getDate(), now.getHours(), now.getMinutes(), now.getSeconds()],
    tagTimeRetained: retainedMs === undefined ? undefined : retainedMs / 1000,
  };
  await folder.store.create(tagKey(name), jsonFile(tag));
}

function epochMsOf([year, month, day, hour, minute, second = 0]: LocalTime): number {
  return new Date(year, month - 1, day, hour, minute, second).getTime();
}
