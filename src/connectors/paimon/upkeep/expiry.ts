import { mapConcurrently } from '../../../base/concurrency.ts';
import { unlessDamaged } from '../../../replication/contracts/damaged-file.js';
import { pruneConsumers, slowestConsumer } from '../format/consumers.ts';
import { ADD, type ManifestEntry, type ManifestFile } from '../format/manifests.ts';
import { isOurs, type Snapshot } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import {
  BadFile,
  EARLIEST_HINT,
  manifestKey,
  snapshotKey,
  type TableFolder,
} from '../format/table-folder.ts';
import { tagKey, tagsOf } from '../format/tags.ts';
import { branchRoots, fileNamesOf, filesOfState, metadataOf, taggedSnapshots } from './references.ts';
import type { Retention } from '../upkeep-settings.ts';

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
    private readonly pin?: string,
  ) {}

  /** Has the next pass look at the tags. */
  noteNewTag(): void {
    this.#tagsDueMs = 0;
  }

  /** One pass. Returns how many snapshots it took. */
  async run(retention: Retention): Promise<number> {
    try {
      if (retention.expiresTags && Date.now() >= this.#tagsDueMs) await this.#expireTags();
      return await this.#pass(retention);
    } catch (error) {
      if (!(error instanceof BadFile)) throw error;
      // Java writes consumers and tags in place, and expires too, so a fault that comes once is none.
      if (error.fault === this.#lastFault) this.warn(`no snapshot expires for as long as ${error.fault}.`);
      this.#lastFault = error.fault;
      return 0;
    }
  }

  /** The sweep deletes the files that only they needed. */
  async #expireTags(): Promise<void> {
    let dueMs = Date.now() + TAG_CHECK_MS;
    for (const { name, expiresMs } of await tagsOf(this.folder)) {
      if (expiresMs <= Date.now()) await this.folder.store.delete(tagKey(name));
      else dueMs = Math.min(dueMs, expiresMs);
    }
    this.#tagsDueMs = dueMs;
  }

  async #pass(retention: Retention): Promise<number> {
    const { store } = this.folder;
    const snapshots = await this.#due(retention);
    const oldest = snapshots.pop();
    if (!oldest || snapshots.length === 0) return 0;
    const doomed = await this.#unneeded(snapshots, oldest);
    // A newer run may have replaced the table meanwhile.
    if ((await this.folder.snapshot(oldest.id))?.deltaManifestList !== oldest.deltaManifestList) return 0;
    // The snapshots go first, so that a crash leaves files for the sweep and never a snapshot without its files.
    for (const { id } of snapshots) await store.delete(snapshotKey(id));
    await mapConcurrently(doomed, (key) => store.delete(key));
    // Last, because it is the only step that needs room on the disk.
    await store.write(EARLIEST_HINT, Buffer.from(String(oldest.id)));
    return snapshots.length;
  }

  /** The snapshots to expire, and then the first to stay. */
  async #due({ minCount, maxCount, timeMs, perPass, consumerMs }: Retention): Promise<Snapshot[]> {
    const { folder } = this;
    // Before the consumers, so that a lease that is taken meanwhile is on a snapshot that stays anyway.
    const latest = await folder.latestSnapshot();
    const earliest = await folder.earliestSnapshot();
    if (!latest || !earliest || latest.id - earliest.id < minCount) return [];
    const { key, nextSnapshot: needed } = await slowestConsumer(
      folder,
      await pruneConsumers(folder, this.pin, consumerMs),
    );
    const held =
      needed <= earliest.id && needed <= latest.id - minCount
        ? await folder.snapshot(earliest.id + 1)
        : undefined;
    if (held && held.timeMillis < Date.now() - timeMs - LONG_HELD_MS)
      this.warn(
        `${folder.store.locate(key)} has kept snapshots from expiring for over a day. If its reader is gone, delete it.`,
      );
    const snapshots = [earliest];
    for (
      let id = earliest.id + 1;
      id <= Math.min(latest.id - minCount + 1, needed, earliest.id + perPass);
      id++
    ) {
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
    const kept = await metadataOf(folder, oldest);
    const users = [new Set(kept.names), ...(await this.#protectedFiles(expired[0]!.id, oldest.id))];
    const isUnneeded = (name: string): boolean => !users.some((names) => names.has(name));
    const files = new PastFiles(folder);
    const metadata = new Set<string>();
    const keys: string[][] = [];
    for (const [index, snapshot] of expired.entries()) {
      const { baseManifestList, deltaManifestList, changelogManifestList } = snapshot;
      for (const list of [
        baseManifestList,
        deltaManifestList,
        ...(changelogManifestList ? [changelogManifestList] : []),
      ]) {
        metadata.add(list);
        for (const { _FILE_NAME } of await files.manifests(list)) metadata.add(_FILE_NAME);
      }
      const removed = await files.removed(snapshot, expired[index + 1] ?? oldest);
      const changelog = changelogManifestList ? await files.entries(changelogManifestList) : [];
      for (const entry of [...removed, ...changelog])
        if (isUnneeded(entry._FILE._FILE_NAME)) keys.push(await files.keysOf(entry));
    }
    return [...keys.flat(), ...[...metadata].filter(isUnneeded).map(manifestKey)];
  }

  /** A file lives through a stretch of snapshots, so of the tags before `from` only the last can share one. */
  async #protectedFiles(from: number, to: number): Promise<Set<string>[]> {
    const { folder } = this;
    const tags = (await taggedSnapshots(folder)).filter(({ id }) => id < to);
    const near = tags.slice(
      Math.max(
        0,
        tags.findLastIndex(({ id }) => id < from),
      ),
    );
    const known = this.#protected;
    this.#protected = new Map();
    for (const snapshot of [...near, ...(await branchRoots(folder))]) {
      const list = snapshot.deltaManifestList;
      this.#protected.set(list, known.get(list) ?? new Set(await filesOfState(folder, snapshot)));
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
 * Reads what old snapshots name. An engine that was cut off in its expiry has deleted some of that already, and a table
 * that was repaired has damaged files there. What those name is left to the sweep.
 */
class PastFiles {
  readonly #lists = new Map<string, ManifestFile[]>();
  readonly #partitionings = new Map<bigint, Partitioning>();

  constructor(private readonly folder: TableFolder) {}

  async manifests(list: string): Promise<ManifestFile[]> {
    if (!this.#lists.has(list))
      this.#lists.set(list, (await unlessDamaged(this.folder.manifestList(list))) ?? []);
    return this.#lists.get(list)!;
  }

  /** All or none, since a part of a delta could show a file's removal without its return. */
  async entries(list: string): Promise<ManifestEntry[]> {
    return (await unlessDamaged(this.folder.entries(await this.manifests(list)))) ?? [];
  }

  /** The files of a snapshot that the next one lacks. One that replaces them all has no base, and does not list them. */
  async removed(snapshot: Snapshot, next: Snapshot): Promise<ManifestEntry[]> {
    const abandons =
      next.commitKind === 'OVERWRITE' && isOurs(next) && next.totalRecordCount === next.deltaRecordCount;
    return abandons
      ? ((await unlessDamaged(this.folder.liveFiles(snapshot))) ?? [])
      : removedBy(await this.entries(next.deltaManifestList));
  }

  async keysOf(entry: ManifestEntry): Promise<string[]> {
    const id = entry._FILE._SCHEMA_ID;
    if (!this.#partitionings.has(id))
      this.#partitionings.set(id, new Partitioning(await this.folder.schema(Number(id))));
    const parent = this.#partitionings.get(id)!.folderOf(entry);
    return fileNamesOf(entry).map((name) => `${parent}/${name}`);
  }
}
