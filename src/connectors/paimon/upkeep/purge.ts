import path from 'node:path';
import { groupBy } from '../../../base/collections.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import type { PurgeContext, Remnant, TableHistory, TablePurge } from '../../../lake/table-purge.ts';
import { deleteUnneeded } from '../../../storage/clean-up.ts';
import type { ObjectInfo, ObjectStore } from '../../../storage/object-store.ts';
import { hashesOfKeys, union } from '../buckets/hash-indexes.ts';
import { commitAfter, writeHints } from '../commit/next-snapshot.ts';
import type { CompactionSettings } from '../compaction/rewrite.ts';
import { consumerKey, pruneConsumers, slowestConsumer, writeConsumer } from '../format/consumers.ts';
import { nameOf } from '../format/manifests.ts';
import {
  changesRows,
  isOurs,
  LAST_CHANGE_PROPERTY,
  optionsOf,
  type SchemaFile,
  type Snapshot,
} from '../format/metadata.ts';
import { shardId } from '../format/partitions.ts';
import { SnapshotIndex } from '../format/snapshot-index.ts';
import { PURGE_LEASE, type TableFolder } from '../format/table-folder.ts';
import { tagKey, tagsOf } from '../format/tags.ts';
import { changelogProducer } from '../options.ts';
import { TableFiles } from '../read/table-files.ts';
import { Compactor } from './compactor.ts';
import { Expiry } from './expiry.ts';
import { COMMAND_USER, compactForPurge, settingsForCommand } from './full-compaction.ts';
import { branchesOf, namesInUse } from './files-in-use.ts';
import { SWEPT } from './sweep.ts';

/** These hold no values, or are accounted for otherwise. */
const KEPT = /^(schema|snapshot|consumer|tag|branch)\//;
/** Java's changelogs that outlive their snapshots, and the results of its ANALYZE. */
const OTHER_HISTORY = /^(changelog|statistics)\//;

export class PaimonPurge implements TablePurge {
  readonly leaseKey = PURGE_LEASE;
  /** The snapshot that `rewrite` has committed, and the settings that it has used. */
  #rewritten: { readonly snapshot: Snapshot; readonly settings: CompactionSettings } | undefined;
  /** By the name of each data file that was read for them. They spare a commit that has lost a race that work. */
  readonly #hashes = new Map<string, Int32Array>();

  constructor(private readonly folder: TableFolder) {}

  get store(): ObjectStore {
    return this.folder.store;
  }

  async history(): Promise<TableHistory> {
    const { folder } = this;
    const { snapshot: latest, schema } = await folder.current();
    const write = await this.#lastOwnWrite(latest, 0);
    return {
      snapshots: (await folder.snapshotIds()).length,
      sinceMs: (await folder.earliestSnapshot())?.timeMillis,
      hasChangelog: !!schema && changelogProducer(optionsOf(schema)) !== 'none',
      tags: (await tagsOf(folder)).map(({ name }) => name),
      remnants: await this.#remnantsBefore(Infinity, write?.commitUser),
    };
  }

  async rewrite({ log, signal, receipt }: PurgeContext): Promise<void> {
    const { folder } = this;
    const current = await folder.current();
    if (!current.snapshot || !current.schema) return;
    const settings = await settingsForCommand(folder, current.schema);
    await compactForPurge(new Compactor(folder, COMMAND_USER, log), settings, signal);
    const snapshot = await retryOnConflict(folder, async () => {
      const { snapshot: latest, schema } = await folder.current();
      const index = settings.dynamicBuckets && (await this.#indexOfPresentKeys(latest!, schema!));
      // The writer knows its table by its last commit, so this snapshot takes the place of that one.
      const {
        commitUser = COMMAND_USER,
        commitIdentifier = latest!.id + 1,
        properties,
      } = (await this.#lastOwnWrite(latest, receipt?.adopted ?? 0)) ?? {};
      const lastChange = { [LAST_CHANGE_PROPERTY]: String(await this.#lastChange(latest!)) };
      const about = {
        commitUser,
        commitIdentifier,
        commitKind: 'COMPACT',
        properties: { ...properties, ...lastChange },
      } as const;
      const delta = {
        schema: schema!,
        data: [],
        changelog: [],
        index: index?.changedEntries,
        dropsHistory: true,
        about,
      };
      const committed = await commitAfter(folder, latest, delta, settings.manifests, log);
      if (!committed) await deleteUnneeded(folder.store, index?.written ?? [], log);
      return committed;
    });
    await writeHints(folder, snapshot);
    this.#rewritten = { snapshot, settings };
  }

  async expire(tags: readonly string[], { log }: PurgeContext): Promise<Remnant[]> {
    const { folder, store } = this;
    await deleteUnneeded(
      store,
      tags.map((name) => tagKey(name)),
      log,
    );
    const changelogs = (await store.list('changelog')).map((name) => `changelog/${name}`);
    await deleteUnneeded(store, changelogs, log);
    if (!this.#rewritten) return this.#remnantsBefore(0);
    const { snapshot, settings } = this.#rewritten;
    if (isOurs(snapshot)) await writeConsumer(folder, snapshot.commitUser, snapshot.id);
    const expiry = new Expiry(folder, (message) => log.warn(message), log);
    const retention = {
      ...settings.retention,
      minCount: 1,
      maxCount: 1,
      consumerMs: Infinity,
      expiresTags: false,
    };
    while ((await expiry.run(retention, snapshot.id)) > 0);
    const remnants = await this.#remnantsBefore(snapshot.id);
    const isHeld = remnants.some(({ kind }) => kind === 'reader');
    if (!isHeld && (await folder.snapshotIds())[0]! < snapshot.id) remnants.push({ kind: 'snapshots' });
    for (const { name, snapshot: tagged } of await tagsOf(folder))
      if (tagged.id < snapshot.id || tags.includes(name)) remnants.push({ kind: 'tag', name });
    return remnants;
  }

  async unusedOf(objects: readonly ObjectInfo[]): Promise<(ObjectInfo & { isForeign: boolean })[]> {
    const { folder } = this;
    const used = new Set([PURGE_LEASE, (await folder.latestSnapshot())?.statistics]);
    for await (const names of namesInUse(folder)) for (const name of names) used.add(name);
    // Another engine's compaction that is under way cannot commit any more, since its inputs have been merged.
    return objects
      .filter(({ key }) => !KEPT.test(key) && !used.has(path.posix.basename(key)))
      .map((object) => ({
        ...object,
        isForeign: !SWEPT.test(object.key) && !OTHER_HISTORY.test(object.key),
      }));
  }

  /** The last commit of a pipeline or job after the snapshot `adopted`, unless another writer has changed rows since. */
  async #lastOwnWrite(latest: Snapshot | undefined, adopted: number): Promise<Snapshot | undefined> {
    for (let at = latest; at && at.id > adopted; at = await this.folder.snapshot(at.id - 1)) {
      if (isOurs(at)) return at;
      if (changesRows(at)) break;
    }
    return undefined;
  }

  async #lastChange(latest: Snapshot): Promise<number> {
    for (let id = latest.id; ; id--) {
      const snapshot = await this.folder.snapshot(id);
      if (!snapshot || changesRows(snapshot) || snapshot.changelogManifestList) return id;
      const noted = snapshot.properties?.[LAST_CHANGE_PROPERTY];
      if (noted) return Number(noted);
    }
  }

  /** A hash index keeps the hash of a deleted key, which would confirm a guess at that key. */
  async #indexOfPresentKeys(latest: Snapshot, schema: SchemaFile): Promise<SnapshotIndex> {
    const { folder } = this;
    const [index, files] = [await SnapshotIndex.read(folder, schema, latest), new TableFiles(folder, schema)];
    const live = groupBy(await folder.liveFiles(latest), shardId);
    for (const [id, [shard]] of groupBy(index.entries, shardId)) {
      let hashes: Int32Array = new Int32Array();
      for (const entry of live.get(id) ?? []) {
        if (!this.#hashes.has(nameOf(entry)))
          this.#hashes.set(nameOf(entry), await hashesOfKeys(files, entry));
        hashes = union(hashes, this.#hashes.get(nameOf(entry))!);
      }
      await index.setHashes(shard!, hashes);
    }
    return index;
  }

  /** The branches, and the consumers that need a snapshot before this one, apart from the pin of the `writer`. */
  async #remnantsBefore(id: number, writer?: string): Promise<Remnant[]> {
    const { folder, store } = this;
    const remnants = (await branchesOf(folder)).map((key): Remnant => ({
      kind: 'branch',
      name: key.slice('branch/branch-'.length, -1),
    }));
    for (const key of await pruneConsumers(folder, undefined)) {
      if (
        (writer && key === consumerKey(writer)) ||
        (await slowestConsumer(folder, [key])).nextSnapshot >= id
      )
        continue;
      remnants.push({
        kind: 'reader',
        location: store.locate(key),
        modifiedMs: (await store.stat(key))?.modifiedMs ?? 0,
      });
    }
    return remnants;
  }
}
