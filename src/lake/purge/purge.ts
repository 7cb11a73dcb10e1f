import { mapConcurrently } from '../../base/concurrency.ts';
import { TailraceError } from '../../base/errors.ts';
import { MILLIS_PER_DAY } from '../../base/units.ts';
import { pause } from '../../base/waiting.ts';
import { blockKeysOf, memoriesOf, type Step, stagedTables } from '../../replication/contracts/staged.ts';
import { retryIfDamaged } from '../../replication/contracts/table-sink.ts';
import type { Pipeline } from '../../replication/run/pipeline.ts';
import { readSavedState, type SavedState } from '../../replication/run/saved-state.ts';
import { isOwnTable, tablesNamed } from '../../replication/run/table-scope.ts';
import { fileKeysOf } from '../../replication/write/table-stage.ts';
import { cleanUp } from '../../storage/clean-up.ts';
import type { ObjectInfo } from '../../storage/object-store.ts';
import { displayName, tableId, type TableName } from '../../table/schema.ts';
import { asLake, type Lake } from '../lake.ts';
import { holdLease } from '../lease.ts';
import type { PurgeContext, Remnant, TableHistory, TablePurge } from '../table-purge.ts';
import { purgeState, type StateContext, type StateOutcome } from './purge-state.ts';

/** A reader that has moved within this time is taken to be running, and gets as long to move on. */
const READER_PATIENCE_MS = 30_000;
const READER_POLL_MS = 500;
const EXPIRY_TRIES = 3;

export interface PlannedPurge {
  readonly name: TableName;
  readonly table: TablePurge;
  readonly history: TableHistory;
}

export interface PurgeReport {
  state(outcome: StateOutcome | 'absent'): void;
  table(purge: PlannedPurge, remnants: readonly Remnant[]): void;
}

/** The pipeline's tables in the lake, or those of them that are named, with their history. It changes nothing. */
export async function planPurge(
  pipeline: Pipeline,
  saved: SavedState | undefined,
  only: readonly string[] | undefined,
): Promise<PlannedPurge[]> {
  const lake = asLake(pipeline.sink, 'purge');
  const known = saved && memoriesOf(saved);
  const all = await lake.listTables(
    (name) => known?.has(tableId(name)) || isOwnTable(pipeline, saved?.position, name),
  );
  const sources = (saved?.position.log.tables ?? []).filter((name) => pipeline.source.selects(name));
  const chosen = only && new Set(tablesNamed(only, pipeline, sources, all).map(tableId));
  const names = all
    .filter((name) => chosen?.has(tableId(name)) ?? true)
    .sort((a, b) => displayName(a).localeCompare(displayName(b)));
  return mapConcurrently(names, async (name) => {
    const table = lake.purgeOf(name);
    const history = await table.history();
    const memory = known?.get(tableId(name));
    const isUnfollowed =
      !memory?.isDropped && (memory?.followed === false || !isOwnTable(pipeline, saved?.position, name));
    const remnants: Remnant[] = isUnfollowed ? [{ kind: 'unfollowed' }] : [];
    return { name, table, history: { ...history, remnants: [...history.remnants, ...remnants] } };
  });
}

/**
 * Leaves nothing of the rows and columns that were gone from the tables when it began.
 *
 * 1. It lists the tables' files.
 * 2. The state loses its removed rows, and the pipeline publishes what it has staged.
 * 3. Each table is rewritten, while no other process merges its files, and loses its tags and earlier snapshots.
 * 4. The files of step 1 that nothing names any more are deleted.
 */
export async function purge(
  pipeline: Pipeline,
  tables: readonly PlannedPurge[],
  context: StateContext,
  report: PurgeReport,
): Promise<void> {
  const { state, log, signal } = context;
  const lake = asLake(pipeline.sink, 'purge');
  const startedMs = Date.now();
  const listings = await mapConcurrently(tables, ({ table }) => table.store.objects());
  const outcome = (await readSavedState(state, pipeline)) ? await purgeState(pipeline, context) : 'absent';
  report.state(outcome);
  const settled = outcome === 'busy' ? undefined : await readSavedState(state, pipeline);
  for (const [index, planned] of tables.entries()) {
    const { name, table } = planned;
    const saved = await readSavedState(state, pipeline);
    const receipt = saved?.receipt?.tables.get(tableId(name));
    const run = new TableRun(lake, planned, settled, { ...context, receipt });
    const release = await holdLease(table.store, table.leaseKey, Buffer.from('{"version":1}'), log);
    const remnants = await run
      .purge(listings[index]!, startedMs)
      .catch((error: unknown): Remnant[] => {
        if (!(error instanceof TailraceError) || signal.aborted) throw error;
        return [{ kind: 'failure', error }];
      })
      .finally(release);
    report.table(planned, remnants);
  }
}

/** Steps 3 and 4 for one table. */
class TableRun {
  /** Without `saved`, nobody knows which files are staged. */
  constructor(
    private readonly lake: Lake,
    private readonly planned: PlannedPurge,
    private readonly saved: SavedState | undefined,
    private readonly context: PurgeContext & StateContext,
  ) {}

  async purge(listing: readonly ObjectInfo[], startedMs: number): Promise<Remnant[]> {
    const { table, name, history } = this.planned;
    await table.rewrite(this.context);
    const remnants: Remnant[] = await this.#expire();
    const memory = this.saved && memoriesOf(this.saved).get(tableId(name));
    const isIncomplete = memory !== undefined && (!memory.complete || memory.resync !== undefined);
    const staged = new Set([
      ...this.#stagedKeys([...this.#pendingSteps, ...(memory?.held ?? [])]),
      ...blockKeysOf(memory?.resync),
    ]);
    const knowsStaged = !isIncomplete && (await this.#isOwner());
    remnants.push(...history.remnants.filter(({ kind }) => kind === 'unfollowed'));
    if (isIncomplete) remnants.push({ kind: 'incomplete' });
    if (listing.some(({ key }) => staged.has(key))) remnants.push({ kind: 'pending' });

    const present = new Set((await table.store.objects()).map(({ key }) => key));
    const left = new Map<Extract<Remnant, { kind: 'files' }>['why'], string[]>();
    const candidates = listing.filter(({ key }) => present.has(key) && !staged.has(key));
    const unused = await retryIfDamaged(() => table.unusedOf(candidates));
    await mapConcurrently(unused, async ({ key, modifiedMs, isForeign }) => {
      const isYoung = modifiedMs > startedMs - MILLIS_PER_DAY;
      const why = isForeign ? (isYoung ? 'foreign' : undefined) : knowsStaged ? undefined : 'maybe-staged';
      const outcome =
        why ?? ((await cleanUp(table.store.delete(key), this.context.log)) ? undefined : 'denied');
      if (outcome) left.set(outcome, [...(left.get(outcome) ?? []), table.store.locate(key)]);
    });
    if (knowsStaged) await table.store.discardUnfinished(startedMs, this.context.log);
    // The folder of a partition is named by its values.
    await cleanUp(table.store.prune(), this.context.log);
    if (isIncomplete) left.delete('maybe-staged');
    return [
      ...remnants,
      ...Array.from(left, ([why, locations]) => ({ kind: 'files', why, locations }) as const),
    ];
  }

  async #expire(): Promise<Remnant[]> {
    const { table, history } = this.planned;
    const { signal } = this.context;
    const deadlineMs = Date.now() + READER_PATIENCE_MS;
    // Another process's expiry can get in the way of one pass.
    const mayGo = (remnant: Remnant, tries: number): boolean =>
      remnant.kind === 'reader'
        ? remnant.modifiedMs > Date.now() - READER_PATIENCE_MS
        : remnant.kind === 'snapshots' && tries < EXPIRY_TRIES;
    for (let tries = 1; ; tries++) {
      const remnants = await table.expire(history.tags, this.context);
      if (!remnants.some((it) => mayGo(it, tries)) || Date.now() > deadlineMs) return remnants;
      await pause(READER_POLL_MS, signal);
      signal.throwIfAborted();
    }
  }

  get #pendingSteps(): Step[] {
    const id = tableId(this.planned.name);
    return (this.saved?.pending ?? [])
      .flatMap(stagedTables)
      .flatMap(({ name, steps }) => (tableId(name) === id ? steps : []));
  }

  #stagedKeys(steps: readonly Step[]): string[] {
    const table = this.lake.table(this.planned.name);
    return steps.flatMap((step) => fileKeysOf(table, step));
  }

  /** A copy of the state says nothing of what the pipeline itself has staged. */
  async #isOwner(): Promise<boolean> {
    const { name } = this.planned;
    const table = this.lake.table(name);
    // A running pipeline can commit between the two reads, so only a state that stands still is found to differ.
    for (let saved = this.saved; saved;) {
      const pending = saved.pending.map(({ token }) => ({ token, steps: [] }));
      const owner = { stateId: saved.stateId, receipt: saved.receipt?.tables.get(tableId(name)), pending };
      if (!(await table.findConflict(owner, await table.latestSchema()))) return true;
      const newest = await saved.newest();
      saved = newest?.checkpointId === saved.checkpointId ? undefined : newest;
    }
    return false;
  }
}
