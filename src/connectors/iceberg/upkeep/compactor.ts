import pLimit, { type LimitFunction } from 'p-limit';
import { groupBy, sumOf } from '../../../base/collections.ts';
import { inTurn } from '../../../base/concurrency.ts';
import type { Logger } from '../../../base/log.ts';
import { isLeased } from '../../../lake/lease.ts';
import { retryOnConflict } from '../../../lake/retry-on-conflict.ts';
import type { WorkerPool } from '../../../runtime/contracts/sink.ts';
import { deleteUnneeded } from '../../../storage/clean-up.ts';
import { loadExisting } from '../catalog/catalog.ts';
import { addDeleteFile, ReplacedRows } from '../commit/replaced-rows.ts';
import { Transaction } from '../commit/transaction.ts';
import { pathsOf, readDeleteFile } from '../files/delete-files.ts';
import { Positions, PositionsByFile } from '../../../lake/positions.ts';
import type { Rewrite } from '../files/rewrite.ts';
import { rewriteOn } from '../files/tasks.ts';
import { type Entry, partitionId, type FileWithSpec } from '../format/manifests.ts';
import { currentSnapshot, type Metadata } from '../format/metadata.ts';
import type { Contents } from '../format/table-folder.ts';
import type { OpenTable } from '../open-table.ts';
import type { Settings } from '../settings.ts';
import { shapeOf, targetOf } from '../table-schema.ts';
import { PURGE_LEASE } from './leases.ts';
import { pickDataFiles, pickDeleteFiles, sortedRuns } from './pick.ts';

/** A round commits after this many partitions, so that a stop loses little. */
const ROUND_PARTITIONS = 64;
/** Merges take turns across all tables of a process, which bounds their memory. */
const merges = pLimit(2);

/** The files of one partition that become one sorted run. */
interface Unit extends Rewrite {
  readonly specId: number;
}

interface Rewritten {
  readonly unit: Unit;
  readonly outputs: readonly FileWithSpec[];
}

/** Compacts one table, a round at a time. A round is a snapshot of its own, and no checkpoint knows of it. */
export class Compactor {
  /** Held by whoever in this process commits to the table or uses its cache. */
  readonly lock: LimitFunction = pLimit(1);
  /** The sorted runs of the partition that has most. */
  mostRuns = 0;
  /** How many data files its commits have replaced. */
  mergedFiles = 0;

  /** That of a purge holds the lease that stops the others. */
  constructor(
    private readonly table: OpenTable,
    private readonly log: Logger,
    private readonly workerPool?: WorkerPool,
    private readonly isPurge = false,
  ) {}

  /** Resolves to whether there was anything to do. `full` are the paths of files to merge whether or not they are due. */
  async round(settings: Settings, signal: AbortSignal, full?: ReadonlySet<string>): Promise<boolean> {
    const { table } = this;
    const plan = await this.lock(() => this.#plan(settings, full));
    if (!plan || (await this.#yieldsToPurge())) return false;
    const { folder } = table.cacheFor(plan.metadata);
    const done: Rewritten[] = [];
    const discard = (): Promise<unknown> =>
      deleteUnneeded(
        table.store,
        [...pathsOf(done.flatMap(({ outputs }) => outputs))].map((path) => folder.keyOf(path)),
        this.log,
      );
    try {
      for (const unit of plan.units) {
        const files = await inTurn(merges, signal, () => rewriteOn(this.workerPool, folder, unit, signal));
        done.push({ unit, outputs: files.map((data_file) => ({ specId: unit.specId, data_file })) });
      }
      signal.throwIfAborted();
    } catch (error) {
      await discard();
      // Another process may have merged these files and expired them, or have aborted the upload.
      if (!signal.aborted && (await this.#isOvertaken(plan.units))) return true;
      throw error;
    }
    // A commit that fails may have been made, so its files are left to the sweep.
    if ((await this.lock(() => retryOnConflict(table, () => this.#tryToCommit(done)))) === 'overtaken')
      await discard();
    else this.mergedFiles += sumOf(plan.units, ({ inputs }) => inputs.length);
    return true;
  }

  async #yieldsToPurge(): Promise<boolean> {
    return !this.isPurge && isLeased(this.table.store, PURGE_LEASE);
  }

  async #isOvertaken(units: readonly Unit[]): Promise<boolean> {
    const { metadata } = (await loadExisting(this.table.catalog)) ?? {};
    if (!metadata) return true;
    const live = pathsOf(
      (await this.table.cacheFor(metadata).folder.contentsOf(currentSnapshot(metadata), metadata)).data,
    );
    return units.some(({ inputs }) => inputs.some(({ file }) => !live.has(file.file_path)));
  }

  async #plan(
    settings: Settings,
    full: ReadonlySet<string> | undefined,
  ): Promise<{ metadata: Metadata; units: Unit[] } | undefined> {
    const { table } = this;
    const { metadata } = (await loadExisting(table.catalog)) ?? {};
    const shape = metadata && shapeOf(metadata);
    if (!shape) return undefined;
    const target = targetOf(table.name, shape);
    const { folder, deleted } = table.cacheFor(metadata!);
    const contents = await folder.contentsOf(currentSnapshot(metadata!), metadata!);
    const positions = await deleted.advanceToCurrent(metadata!, folder, contents);
    const units: Unit[] = [];
    this.mostRuns = 0;
    for (const files of groupBy(contents.data, partitionId).values()) {
      const runs = sortedRuns(files, target, settings.targetFileBytes);
      this.mostRuns = Math.max(this.mostRuns, runs.length);
      const picked = full
        ? files.filter(({ data_file }) => full.has(data_file.file_path))
        : pickDataFiles(files, runs, positions);
      if (picked.length === 0 || units.length === ROUND_PARTITIONS) continue;
      const inputs = picked.map(({ data_file: file }) => ({
        file,
        deleted: new Uint8Array(positions.of(file.file_path).bits),
      }));
      units.push({ shape, target, settings, inputs, specId: picked[0]!.specId });
    }
    const isDue =
      units.length > 0 || this.#dueDeletes(metadata!, contents, pathsOf(contents.data)).length > 0;
    return isDue ? { metadata: metadata!, units } : undefined;
  }

  #dueDeletes(metadata: Metadata, { deletes }: Contents, live: ReadonlySet<string>): Entry[][] {
    const { deleted } = this.table.cacheFor(metadata);
    return Array.from(groupBy(deletes, partitionId).values(), (files) =>
      pickDeleteFiles(files, ({ data_file }) => deleted.countIn(data_file, live)),
    ).filter((files) => files.length > 0);
  }

  /** A round is `overtaken`, and dropped, if another commit has removed one of its files. */
  async #tryToCommit(done: readonly Rewritten[]): Promise<'committed' | 'overtaken' | undefined> {
    const loaded = await loadExisting(this.table.catalog);
    if (!loaded || (await this.#yieldsToPurge())) return 'overtaken';
    const { metadata } = loaded;
    const cache = this.table.cacheFor(metadata);
    const before = await cache.folder.contentsOf(currentSnapshot(metadata), metadata);
    const live = pathsOf(before.data);
    const removed = new Set(done.flatMap(({ unit }) => unit.inputs.map(({ file }) => file.file_path)));
    const deleted = await cache.deleted.advanceToCurrent(metadata, cache.folder, before);
    for (const path of removed) if (!live.delete(path)) return 'overtaken';

    // The writer has gone on deleting rows of the old files, and those rows must go from the new ones too.
    const transaction = new Transaction(this.table.catalog, cache.folder, loaded);
    const replaced = new ReplacedRows(cache, new PositionsByFile());
    for (const { unit, outputs } of done) {
      const rows = unit.inputs.map(({ file, deleted: known }) => ({
        file,
        ranges: deleted.of(file.file_path).without(new Positions(known)).ranges(),
      }));
      const since = rows.filter(({ ranges }) => ranges.length > 0);
      if (since.length > 0 && unit.shape.key.length === 0) return 'overtaken';
      await replaced.delete(since, outputs, unit.target);
    }
    const added = [...done.flatMap(({ outputs }) => outputs), ...(await replaced.write(transaction))];

    for (const files of this.#dueDeletes(metadata, before, live)) {
      const positions = new PositionsByFile();
      for (const { data_file } of files) {
        if (cache.deleted.countIn(data_file, live) > 0)
          await readDeleteFile(cache.folder, data_file, live, positions);
        removed.add(data_file.file_path);
      }
      if (positions.size > 0) added.push(await addDeleteFile(transaction, positions, files[0]!));
    }
    await transaction.addSnapshot({ before, added, removed, summary: { operation: 'replace' } });
    return (await transaction.commit()) ? 'committed' : undefined;
  }
}
