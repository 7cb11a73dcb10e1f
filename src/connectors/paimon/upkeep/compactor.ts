import pLimit, { type LimitFunction } from 'p-limit';
import { groupBy } from '../../../base/collections.ts';
import { mapConcurrently } from '../../../base/concurrency.ts';
import { commitAfter, untilWon, writeHints } from '../commit/next-snapshot.ts';
import { identityOf, type ManifestEntry } from '../format/manifests.ts';
import { shardId } from '../format/partitions.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { Threads } from '../threads/threads.ts';
import type { CompactionSettings, Rewrite, Rewritten } from '../compaction/rewrite.ts';
import { LiveFiles } from './live-files.ts';
import {
  bytesOf,
  type Choice,
  pickRuns,
  pickSmallFiles,
  sortedRuns,
  untouchedRuns,
} from '../compaction/pick.ts';
import type { UpkeepSettings } from '../upkeep-settings.ts';

/** A round ends, and is committed, once it has taken files of this size for each thread, or has this many shards. */
const ROUND_BYTES = 64 * 2 ** 20;
const ROUND_SHARDS = 256;

/** `overtaken`: the table changed under the round, which was dropped. */
export type Outcome = 'idle' | 'committed' | 'overtaken';

/** Compacts one table, a round at a time. A round is a snapshot of its own, and no checkpoint knows of it. */
export class Compactor {
  /** Held by whoever in this process commits to the table, so that they do not race each other. */
  readonly lock: LimitFunction = pLimit(1);
  readonly #live: LiveFiles;
  /** By shard, with those that were committed since the last look at the table. */
  readonly #runCounts = new Map<string, number>();
  #mostRuns = 0;

  constructor(
    private readonly folder: TableFolder,
    private readonly commitUser: string,
    private readonly threads = new Threads(),
  ) {
    this.#live = new LiveFiles(folder);
  }

  /** The sorted runs of the shard that has most. */
  get mostRuns(): number {
    return this.#mostRuns;
  }

  noteAdded(entries: readonly ManifestEntry[]): void {
    for (const entry of entries) this.#count(shardId(entry), (this.#runCounts.get(shardId(entry)) ?? 0) + 1);
  }

  /** `full` has, by shard, files to compact whether or not they are due. A shard leaves it when that is done. */
  async round(
    settings: CompactionSettings,
    signal: AbortSignal,
    full?: Map<string, ManifestEntry[]>,
  ): Promise<Outcome> {
    const shards = await this.shards();
    const { snapshot } = this.#live;
    const isDue = (id: string, files: ManifestEntry[]): boolean =>
      full?.has(id) ?? files.length >= Math.min(settings.compactAtRuns, settings.compactAtFiles);
    const due = [...shards].filter(([id, files]) => isDue(id, files)).map(([id]) => id);
    if (due.length === 0) return 'idle';
    // The newest schema can be ahead of the rows: it may have another key, for a table that is about to be emptied.
    const schema = await this.folder.schema(snapshot!.schemaId);
    const pick = schema.primaryKeys.length > 0 ? pickRuns : pickSmallFiles;
    const before = new Map<string, ManifestEntry[]>();
    const choices: Choice[] = [];
    const results: Rewritten[] = [];
    const stands = (now: Map<string, ManifestEntry[]>): boolean =>
      choices.every((choice) => stillFits(choice, before.get(shardId(choice.inputs[0]!))!, now));
    const discard = (): Promise<unknown> =>
      mapConcurrently(
        results.flatMap(({ written }) => written),
        (key) => this.folder.store.delete(key),
      );
    try {
      const waiting = due.sort((a, b) => this.#runCounts.get(b)! - this.#runCounts.get(a)!).reverse();
      // A choice can turn out to be one run already, and only a round that has found no work at all is idle.
      while (waiting.length > 0 && results.every(({ entries }) => entries.length === 0)) {
        const first = choices.length;
        for (
          let bytes = 0;
          waiting.length > 0 &&
          bytes < ROUND_BYTES * this.threads.size &&
          choices.length - first < ROUND_SHARDS;
        ) {
          const id = waiting.pop()!;
          before.set(id, shards.get(id)!);
          const files = full ? untouchedRuns(shards.get(id)!, full.get(id)!) : shards.get(id)!;
          for (const choice of pick(files, settings, full !== undefined)) {
            choices.push(choice);
            bytes += bytesOf(choice.inputs);
          }
        }
        const rewrites = choices.slice(first).map((choice) => ({ schema, settings, choice }));
        await this.#rewriteAll(rewrites, results, signal);
      }
    } catch (error) {
      await discard();
      // Another engine may have compacted these files, and expired them.
      if (signal.aborted || stands(await this.shards())) throw error;
      return 'overtaken';
    }
    const delta = results.flatMap(({ entries }) => entries);
    if (delta.length > 0 && !(await this.lock(() => this.#commit(delta, stands, settings)))) {
      await discard();
      return 'overtaken';
    }
    for (const id of before.keys()) full?.delete(id);
    return delta.length > 0 ? 'committed' : 'idle';
  }

  /** The table's files now, by shard. */
  shards(): Promise<Map<string, ManifestEntry[]>> {
    return this.lock(() => this.#look());
  }

  /** Each thread takes one at a time. After a failure no more are begun, and `results` has those that are done. */
  async #rewriteAll(rewrites: readonly Rewrite[], results: Rewritten[], signal: AbortSignal): Promise<void> {
    const { folder, threads } = this;
    const failures: unknown[] = [];
    const queues = groupBy(rewrites, ({ choice }) => threads.workerOf(folder, choice.inputs[0]!));
    const drain = async (queue: readonly Rewrite[]): Promise<void> => {
      for (const next of queue)
        if (failures.length === 0) results.push(await threads.rewrite(folder, next, signal));
    };
    await Promise.all(
      [...queues.values()].map((queue) => drain(queue).catch((error: unknown) => void failures.push(error))),
    );
    if (failures.length > 0) throw failures[0];
  }

  async #look(): Promise<Map<string, ManifestEntry[]>> {
    await this.#live.update();
    const shards = this.#live.byShard();
    this.#runCounts.clear();
    this.#mostRuns = 0;
    for (const [id, files] of shards) this.#count(id, sortedRuns(files).length);
    return shards;
  }

  #count(id: string, runs: number): void {
    this.#runCounts.set(id, runs);
    this.#mostRuns = Math.max(this.#mostRuns, runs);
  }

  #commit(
    data: readonly ManifestEntry[],
    stands: (shards: Map<string, ManifestEntry[]>) => boolean,
    { manifests }: UpkeepSettings,
  ): Promise<boolean> {
    const { folder, commitUser } = this;
    return untilWon(folder, async () => {
      if (!stands(await this.#look())) return false;
      const latest = this.#live.snapshot!;
      const schema = await folder.schema(latest.schemaId);
      const about = { commitUser, commitIdentifier: latest.id + 1, commitKind: 'COMPACT' } as const;
      const snapshot = await commitAfter(folder, latest, { schema, data, changelog: [], about }, manifests);
      if (!snapshot) return undefined;
      await writeHints(folder, snapshot);
      return true;
    });
  }
}

/** Whether its files are all there, and the shard has gained none but at level 0 or below theirs. */
function stillFits(
  { inputs }: Choice,
  before: readonly ManifestEntry[],
  now: Map<string, ManifestEntry[]>,
): boolean {
  const files = now.get(shardId(inputs[0]!)) ?? [];
  const lowest = Math.max(1, inputs[0]!._FILE._LEVEL);
  const [known, live] = [new Set(before.map(identityOf)), new Set(files.map(identityOf))];
  return (
    inputs.every((entry) => live.has(identityOf(entry))) &&
    files.every((entry) => entry._FILE._LEVEL < lowest || known.has(identityOf(entry)))
  );
}
