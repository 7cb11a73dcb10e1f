import pLimit, { type LimitFunction } from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { mapConcurrently } from '../../../base/concurrency.ts';
import type { Logger } from '../../../base/log.ts';
import { KeyCacheBudget } from '../../../lake/key-lookup.ts';
import { isLeased } from '../../../lake/lease.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import { cleanUp } from '../../../storage/clean-up.ts';
import { commitAfter, type Delta, writeHints } from '../commit/next-snapshot.ts';
import { isAtLevelZero, LookupCompaction } from '../compaction/lookup.ts';
import {
  bytesOf,
  type CompactUnit,
  pickAboveLevelOne,
  pickRuns,
  pickSmallFiles,
  sortedRuns,
} from '../compaction/pick.ts';
import { bitsOf, type CompactionSettings, type Rewrite, type Rewritten } from '../compaction/rewrite.ts';
import { identityOf, type ManifestEntry } from '../format/manifests.ts';
import type { SchemaFile } from '../format/metadata.ts';
import { shardId } from '../format/partitions.ts';
import { SnapshotIndex } from '../format/snapshot-index.ts';
import { PURGE_LEASE, type TableFolder } from '../format/table-folder.ts';
import { TableFiles } from '../read/table-files.ts';
import { Threads } from '../threads/tasks.ts';
import { LiveFiles } from './live-files.ts';

/** A round ends, and is committed, once it has taken files of this size for each thread, or has this many shards. */
const ROUND_BYTES = 64 * 2 ** 20;
const ROUND_SHARDS = 256;

/** A table's files, by `shardId`. */
export type Shards = Map<string, ManifestEntry[]>;

export interface FullCompaction {
  /** The ids of the shards to compact whether or not they are due. A shard leaves it when that is done. */
  readonly left: Set<string>;
  /** The oldest runs of a shard, which are to become one. */
  choose(id: string, files: ManifestEntry[]): ManifestEntry[];
  /** It holds the lease that stops other compactions. */
  readonly isPurge: boolean;
}

/** A round is `overtaken`, and dropped, if the table has changed under it. */
type Outcome = 'idle' | 'committed' | 'overtaken';

type Merge = Rewritten & { readonly task: Rewrite };

/** Compacts one table, a round at a time. A round is a snapshot of its own, and no checkpoint knows of it. */
export class Compactor {
  /** Held by whoever in this process commits to the table, so that they do not race each other. */
  readonly lock: LimitFunction = pLimit(1);
  readonly lookups: LookupCompaction;
  readonly #live: LiveFiles;
  /** The number of sorted runs in each shard, with those that were committed since the table was last read. */
  readonly #runCounts = new Map<string, number>();
  #mostRuns = 0;

  constructor(
    readonly folder: TableFolder,
    private readonly commitUser: string,
    private readonly log: Logger,
    private readonly threads = new Threads(),
    budget = new KeyCacheBudget(),
  ) {
    this.#live = new LiveFiles(folder);
    this.lookups = new LookupCompaction(threads, budget);
  }

  /** The sorted runs of the shard that has most. */
  get mostRuns(): number {
    return this.#mostRuns;
  }

  noteAdded(entries: readonly ManifestEntry[]): void {
    for (const entry of entries) this.#count(shardId(entry), (this.#runCounts.get(shardId(entry)) ?? 0) + 1);
  }

  /** Commits a lookup compaction, if the table needs one. Call it with the lock held. */
  async lookUp(settings: CompactionSettings): Promise<boolean> {
    const { folder } = this;
    if (!settings.needsLookup) return false;
    return retryOnConflict(folder, async () => {
      const live = [...(await this.#refresh()).values()].flat();
      if (!live.some(isAtLevelZero)) return false;
      const latest = this.#live.snapshot!;
      const schema = await folder.schema(latest.schemaId);
      const [index, written] = [await SnapshotIndex.read(folder, schema, latest), [] as string[]];
      const scope = { files: new TableFiles(folder, schema), settings, index, written };
      const { data, changelog } = await this.lookups.run(scope, live);
      if (
        await this.#tryToCommit(
          { schema, data, changelog: [{ schema, entries: changelog }] },
          index,
          settings,
        )
      )
        return true;
      await this.#discard(written);
      return undefined;
    });
  }

  async round(settings: CompactionSettings, signal: AbortSignal, full?: FullCompaction): Promise<Outcome> {
    const [shards, snapshot] = await this.lock(
      async () => [await this.#refresh(), this.#live.snapshot] as const,
    );
    const leastFiles = settings.needsLookup ? 2 : Math.min(settings.compactAtRuns, settings.compactAtFiles);
    const due = [...shards]
      .filter(([id, files]) => full?.left.has(id) ?? files.length >= leastFiles)
      .map(([id]) => id);
    if (due.length === 0 || (await this.#yieldsToPurge(full))) return 'idle';
    // The newest schema can be ahead of the rows: it may have another key, for a table that is about to be emptied.
    const current = full && (await this.folder.current());
    const schema =
      current?.snapshot?.id === snapshot!.id ? current.schema! : await this.folder.schema(snapshot!.schemaId);
    const pick = settings.needsLookup
      ? pickAboveLevelOne
      : schema.primaryKeys.length > 0
        ? pickRuns
        : pickSmallFiles;
    const taken: string[] = [];
    const units: CompactUnit[] = [];
    const merges: Merge[] = [];
    const isValid = (now: Shards): boolean => units.every((unit) => stillFits(unit, shards, now));
    const discard = (): Promise<void> => this.#discard(merges.flatMap(({ written }) => written));
    try {
      const index = settings.hasDeletionVectors
        ? await SnapshotIndex.read(this.folder, schema, snapshot)
        : undefined;
      const outdated = full && (await schemasWithDroppedColumns(this.folder, schema));
      const waiting = due.sort((a, b) => this.#runCounts.get(b)! - this.#runCounts.get(a)!).reverse();
      const maxBytes = ROUND_BYTES * this.threads.size;
      // A unit can turn out to be one run already, and only a round that has found no work at all is idle.
      while (waiting.length > 0 && merges.every(({ entries }) => entries.length === 0)) {
        const rewrites: Rewrite[] = [];
        for (let bytes = 0; waiting.length > 0 && bytes < maxBytes && rewrites.length < ROUND_SHARDS;) {
          const id = waiting.pop()!;
          taken.push(id);
          const files = full?.choose(id, shards.get(id)!) ?? shards.get(id)!;
          for (const unit of pick(files, settings, full !== undefined, outdated)) {
            units.push(unit);
            const deleted = bitsOf(unit, await index?.deletedRowsOf(unit.inputs[0]!));
            rewrites.push({ schema, settings, unit, deleted, outdated });
            bytes += bytesOf(unit.inputs);
          }
        }
        await this.#rewriteAll(rewrites, merges, signal);
      }
    } catch (error) {
      await discard();
      // Another engine may have compacted these files, and expired them.
      if (signal.aborted || isValid(await this.shards())) throw error;
      return 'overtaken';
    }
    const hasWork = merges.some(({ entries }) => entries.length > 0);
    const mayCommit = async (): Promise<boolean> =>
      isValid(await this.#refresh()) && !(await this.#yieldsToPurge(full));
    if (hasWork && !(await this.lock(() => this.#commit(merges, mayCommit)))) {
      await discard();
      return 'overtaken';
    }
    for (const id of taken) full?.left.delete(id);
    return hasWork ? 'committed' : 'idle';
  }

  /** The table's files now, by shard. */
  shards(): Promise<Shards> {
    return this.lock(() => this.#refresh());
  }

  async #yieldsToPurge(full: FullCompaction | undefined): Promise<boolean> {
    return !full?.isPurge && isLeased(this.folder.store, PURGE_LEASE);
  }

  /** Each thread takes one at a time. After a failure no more are begun, and `merges` has those that are done. */
  async #rewriteAll(rewrites: readonly Rewrite[], merges: Merge[], signal: AbortSignal): Promise<void> {
    const { folder, threads } = this;
    const failures: unknown[] = [];
    const queues = groupBy(rewrites, ({ unit }) => threads.workerOf(folder, unit.inputs[0]!));
    const drain = async (queue: readonly Rewrite[]): Promise<void> => {
      for (const task of queue)
        if (failures.length === 0) merges.push({ ...(await threads.rewrite(folder, task, signal)), task });
    };
    await Promise.all(
      [...queues.values()].map((queue) => drain(queue).catch((error: unknown) => void failures.push(error))),
    );
    if (failures.length > 0) throw failures[0];
  }

  /** Reads what has been committed since the last call. Call it with the lock held. */
  async #refresh(): Promise<Shards> {
    const shards = groupBy(await this.#live.read(), shardId);
    this.#runCounts.clear();
    this.#mostRuns = 0;
    for (const [id, files] of shards) this.#count(id, sortedRuns(files).length);
    return shards;
  }

  #count(id: string, runs: number): void {
    this.#runCounts.set(id, runs);
    this.#mostRuns = Math.max(this.#mostRuns, runs);
  }

  #commit(merges: readonly Merge[], mayCommit: () => Promise<boolean>): Promise<boolean> {
    const { folder } = this;
    const { settings, schema: written } = merges[0]!.task;
    return retryOnConflict(folder, async () => {
      if (!(await mayCommit())) return false;
      const latest = this.#live.snapshot!;
      const schema = await folder.schema(Math.max(latest.schemaId, written.id));
      const index = settings.hasDeletionVectors
        ? await SnapshotIndex.read(folder, schema, latest)
        : undefined;
      for (const { task, entries } of index ? merges : [])
        await this.lookups.applyLaterDeletes(
          { files: new TableFiles(folder, schema), index: index! },
          task,
          entries,
        );
      const data = merges.flatMap(({ entries }) => entries);
      return (await this.#tryToCommit({ schema, data, changelog: [] }, index, settings)) || undefined;
    });
  }

  /** Builds on the snapshot that was read last. It resolves to false if another came first. */
  async #tryToCommit(
    delta: Pick<Delta, 'schema' | 'data' | 'changelog'>,
    index: SnapshotIndex | undefined,
    { manifests }: CompactionSettings,
  ): Promise<boolean> {
    const { folder, commitUser, log } = this;
    const latest = this.#live.snapshot!;
    const about = { commitUser, commitIdentifier: latest.id + 1, commitKind: 'COMPACT' } as const;
    const snapshot = await commitAfter(
      folder,
      latest,
      { ...delta, index: index?.changedEntries, about },
      manifests,
      log,
    );
    await (snapshot ? writeHints(folder, snapshot) : this.#discard(index?.written ?? []));
    return snapshot !== undefined;
  }

  async #discard(keys: readonly string[]): Promise<void> {
    await cleanUp(
      mapConcurrently(keys, (key) => this.folder.store.delete(key)),
      this.log,
    );
  }
}

/** Whether a unit's files are all still live, and its shard has gained files only at level 0 or below theirs. */
function stillFits({ inputs }: CompactUnit, before: Shards, now: Shards): boolean {
  const id = shardId(inputs[0]!);
  const files = now.get(id) ?? [];
  const lowest = Math.max(1, inputs[0]!._FILE._LEVEL);
  const [known, live] = [new Set(before.get(id)!.map(identityOf)), new Set(files.map(identityOf))];
  return (
    inputs.every((entry) => live.has(identityOf(entry))) &&
    files.every((entry) => entry._FILE._LEVEL < lowest || known.has(identityOf(entry)))
  );
}

async function schemasWithDroppedColumns(folder: TableFolder, schema: SchemaFile): Promise<Set<number>> {
  const present = new Set(schema.fields.map(({ id }) => id));
  const earlier = await mapConcurrently(Array(schema.id).keys(), (id) => folder.schema(id));
  return new Set(
    earlier.filter(({ fields }) => fields.some(({ id }) => !present.has(id))).map(({ id }) => id),
  );
}
