import { groupBy } from '../../../base/collections.ts';
import { mapConcurrently } from '../../../base/concurrency.ts';
import type { Logger } from '../../../base/log.ts';
import { unlessDamaged } from '../../../replication/contracts/table-sink.ts';
import { cleanUp, deleteUnneeded } from '../../../storage/clean-up.ts';
import { pruneConsumers, slowestConsumer } from '../format/consumers.ts';
import { ADD, type ManifestEntry, type ManifestFile } from '../format/manifests.ts';
import { isOurs, type Snapshot } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import { indexKeyOf } from '../format/snapshot-index.ts';
import {
  BadFile,
  EARLIEST_HINT,
  manifestKey,
  snapshotKey,
  type TableFolder,
} from '../format/table-folder.ts';
import { tagKey, tagsOf } from '../format/tags.ts';
import type { Retention } from '../upkeep-settings.ts';
import {
  allNamesOf,
  branchRoots,
  fileNamesOf,
  indexNamesOf,
  namesIn,
  stateOf,
  taggedSnapshots,
} from './files-in-use.ts';

/** A consumer that keeps a snapshot this much longer than its options would is worth a warning. */
const LONG_HELD_MS = 24 * 3_600_000;
/** Another engine can add a tag at any time. */
const TAG_CHECK_MS = 3_600_000;

/** Deletes a table's old snapshots and tags, and the files that only they need. Another engine may be doing the same. */
export class Expiry {
  /** The files of the tags and branches that mattered last time, by delta list. They seldom change. */
  #protected = new Map<string, Set<string>>();
  #lastFault: string | undefined;
  #tagsDueMs = 0;

  /** `pin` is the consumer of the table's writer, which never counts as idle. */
  constructor(
    private readonly folder: TableFolder,
    private readonly warn: (message: string) => void,
    private readonly log?: Logger,
    private readonly pin?: string,
  ) {}

  /** Makes the next pass check the tags. */
  noteNewTag(): void {
    this.#tagsDueMs = 0;
  }

  /** Runs one pass, and returns how many snapshots it has expired. Those from `keptFrom` on stay. */
  async run(retention: Retention, keptFrom = Infinity): Promise<number> {
    try {
      if (retention.expiresTags && Date.now() >= this.#tagsDueMs) await this.#expireTags();
      return await this.#pass(retention, keptFrom);
    } catch (error) {
      if (!(error instanceof BadFile)) throw error;
      // Java writes consumers and tags in place, and expires too, so only a fault that comes twice is reported.
      if (error.fault === this.#lastFault) this.warn(`no snapshot expires for as long as ${error.fault}.`);
      this.#lastFault = error.fault;
      return 0;
    }
  }

  /** Deletes only the tags. The sweep later deletes the files that only they needed. */
  async #expireTags(): Promise<void> {
    let dueMs = Date.now() + TAG_CHECK_MS;
    for (const { name, expiresMs } of await tagsOf(this.folder)) {
      if (expiresMs <= Date.now()) await deleteUnneeded(this.folder.store, [tagKey(name)], this.log);
      else dueMs = Math.min(dueMs, expiresMs);
    }
    this.#tagsDueMs = dueMs;
  }

  async #pass(retention: Retention, keptFrom: number): Promise<number> {
    const { store } = this.folder;
    const snapshots = await this.#due(retention, keptFrom);
    const oldest = snapshots.pop();
    if (!oldest || snapshots.length === 0) return 0;
    const unneeded = await this.#unneeded(snapshots, oldest);
    // A newer run may have replaced the table meanwhile.
    if ((await this.folder.snapshot(oldest.id))?.deltaManifestList !== oldest.deltaManifestList) return 0;
    // The snapshots go first, so that a crash leaves files for the sweep and never a snapshot without its files.
    const snapshotKeys = snapshots.map(({ id }) => snapshotKey(id));
    if (!(await deleteUnneeded(store, snapshotKeys, this.log))) return 0;
    await cleanUp(
      mapConcurrently(unneeded, (key) => store.delete(key)),
      this.log,
    );
    // The hint comes last, because it is the only step that needs room on the disk.
    await store.write(EARLIEST_HINT, Buffer.from(String(oldest.id)));
    return snapshots.length;
  }

  /** The snapshots to expire, and then the first to stay. */
  async #due(
    { minCount, maxCount, timeMs, perPass, consumerMs }: Retention,
    keptFrom: number,
  ): Promise<Snapshot[]> {
    const { folder } = this;
    // The snapshots are read before the consumers, so a lease that is taken meanwhile is on one that stays anyway.
    const latest = await folder.latestSnapshot();
    const earliest = await folder.earliestSnapshot();
    if (!latest || !earliest || latest.id - earliest.id < minCount) return [];
    const consumers = await pruneConsumers(folder, this.log, this.pin, consumerMs);
    const { key, nextSnapshot: needed } = await slowestConsumer(folder, consumers);
    const isHeld = needed <= earliest.id && needed <= latest.id - minCount;
    const held = isHeld ? await folder.snapshot(earliest.id + 1) : undefined;
    if (held && held.timeMillis < Date.now() - timeMs - LONG_HELD_MS)
      this.warn(
        `${folder.store.locate(key)} has kept snapshots from expiring for over a day. If its reader is gone, delete it.`,
      );
    const snapshots = [earliest];
    const lastId = Math.min(latest.id - minCount + 1, needed, keptFrom, earliest.id + perPass);
    for (let id = earliest.id + 1; id <= lastId; id++) {
      const successor = await folder.snapshot(id);
      // A snapshot is in use until its successor comes, so the time counts from then.
      if (!successor || (successor.timeMillis > Date.now() - timeMs && latest.id - id + 1 < maxCount)) break;
      snapshots.push(successor);
    }
    return snapshots;
  }

  /** The keys of the files that go with `expired`. */
  async #unneeded(expired: readonly Snapshot[], oldest: Snapshot): Promise<string[]> {
    const { folder } = this;
    const kept = [
      ...(await namesIn(folder, stateOf(oldest), 'manifests')),
      ...(await indexNamesOf(folder, oldest)),
    ];
    const users = [new Set(kept), ...(await this.#protectedFiles(expired[0]!.id, oldest.id))];
    const isUnneeded = (name: string): boolean => !users.some((names) => names.has(name));
    const { metadata, entries } = await filesLeftBehind(folder, expired, oldest);
    const dataFiles = entries.filter(({ _FILE }) => isUnneeded(_FILE._FILE_NAME));
    const keys: string[] = [];
    for (const [id, ofSchema] of groupBy(dataFiles, ({ _FILE }) => Number(_FILE._SCHEMA_ID))) {
      const partitioning = new Partitioning(await folder.schema(id));
      for (const entry of ofSchema)
        keys.push(...fileNamesOf(entry).map((name) => `${partitioning.folderOf(entry)}/${name}`));
    }
    const indexes = new Map(expired.map((snapshot) => [snapshot.indexManifest, snapshot]));
    for (const [name, snapshot] of indexes) {
      if (!name || !isUnneeded(name)) continue;
      metadata.add(name);
      const schema = await folder.schema(snapshot.schemaId);
      for (const entry of (await unlessDamaged(folder.indexEntries(snapshot))) ?? [])
        if (isUnneeded(entry._FILE_NAME) && !entry._EXTERNAL_PATH) keys.push(indexKeyOf(schema, entry));
    }
    return [...new Set(keys), ...[...metadata].filter(isUnneeded).map(manifestKey)];
  }

  /** A file is live in consecutive snapshots, so of the tags before `from` only the last can share one with these. */
  async #protectedFiles(from: number, to: number): Promise<Set<string>[]> {
    const { folder } = this;
    const tags = (await taggedSnapshots(folder)).filter(({ id }) => id < to);
    const lastBefore = tags.findLastIndex(({ id }) => id < from);
    const near = tags.slice(Math.max(0, lastBefore));
    const known = this.#protected;
    this.#protected = new Map();
    for (const snapshot of [...near, ...(await branchRoots(folder))]) {
      const list = snapshot.deltaManifestList;
      this.#protected.set(list, known.get(list) ?? new Set(await allNamesOf(folder, snapshot)));
    }
    return [...this.#protected.values()];
  }
}

/** A file that moves to another level is removed and added again. */
function removedBy(delta: readonly ManifestEntry[]): ManifestEntry[] {
  const added = new Set(delta.filter(({ _KIND }) => _KIND === ADD).map(({ _FILE }) => _FILE._FILE_NAME));
  return delta.filter(({ _FILE }) => !added.has(_FILE._FILE_NAME));
}

/**
 * The lists and manifests of expired snapshots, and the entries of the files that no later snapshot has. An engine that
 * was cut off in its expiry has deleted some of those already, and a repaired table has damaged ones there. What they
 * name is left to the sweep.
 */
async function filesLeftBehind(
  folder: TableFolder,
  expired: readonly Snapshot[],
  oldest: Snapshot,
): Promise<{ metadata: Set<string>; entries: ManifestEntry[] }> {
  const names = expired.flatMap((snapshot) => stateOf(snapshot).concat(snapshot.changelogManifestList ?? []));
  const lists = new Map<string, ManifestFile[]>();
  for (const list of [...names, oldest.deltaManifestList])
    lists.set(list, (await unlessDamaged(folder.manifestList(list))) ?? []);
  // A list gives all of its entries or none, since a part of a delta could show a file's removal without its return.
  const entriesOf = async (list: string): Promise<ManifestEntry[]> =>
    (await unlessDamaged(folder.entries(lists.get(list)!))) ?? [];
  const entries: ManifestEntry[][] = [];
  for (const [index, snapshot] of expired.entries()) {
    const next = expired[index + 1] ?? oldest;
    // A snapshot of ours that replaces all files has no base, and does not list the files that it removes.
    if (next.commitKind === 'OVERWRITE' && isOurs(next) && next.totalRecordCount === next.deltaRecordCount)
      entries.push((await unlessDamaged(folder.liveFiles(snapshot))) ?? []);
    else entries.push(removedBy(await entriesOf(next.deltaManifestList)));
    if (snapshot.changelogManifestList) entries.push(await entriesOf(snapshot.changelogManifestList));
  }
  const manifests = [...lists.values()].flat().map(({ _FILE_NAME }) => _FILE_NAME);
  return { metadata: new Set([...names, ...manifests]), entries: entries.flat() };
}
