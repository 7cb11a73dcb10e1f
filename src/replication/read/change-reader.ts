import { sumOf } from '../../base/collections.ts';
import { messageOf, stateError, TailraceError } from '../../base/errors.ts';
import { formatCount, formatDuration } from '../../base/format.ts';
import { backoffMs, pause } from '../../base/waiting.ts';
import { MAIN_SPLIT, type SourceBatch, type SourceContext } from '../../runtime/contracts/source.ts';
import { ChangeBatch } from '../../table/change-batch.ts';
import { displayName, tableId, type TableName, type TableSchema } from '../../table/schema.ts';
import type {
  ChangeLog,
  ChangeSource,
  LogBatch,
  LogContext,
  LogPosition,
} from '../contracts/change-source.ts';
import { reasonText } from '../contracts/copy-reason.ts';
import {
  catchesUp,
  type ChangeEvent,
  countRows,
  type Derivation,
  type TableEvent,
} from '../contracts/table-event.ts';
import { withRowId } from '../stored/layout.ts';
import { type OpenedLog, openLog, type ReadOptions } from './open-log.ts';
import { POSITION_VERSION, type ReaderPosition, upgradePosition } from './position.ts';
import { type Progress, reportProgress } from './progress-log.ts';
import { ResyncRequests } from './resync-requests.ts';
import { RowCompleter, type OpenedStores, openStores } from './row-completer.ts';
import { Snapshot } from './snapshot.ts';
import { TableProgress, type TableStatus } from './table-progress.ts';
import { Throttle } from './throttle.ts';

/** `check` reads one small chunk, at once. */
const TRIAL_CHUNK_ROWS = 100;

type Piece<Position extends LogPosition> = SourceBatch<ChangeEvent, ReaderPosition<Position>>;
/** A batch of the log, and its changes as the snapshot lets them pass. */
type AdmittedBatch<Position> = LogBatch<Position> & { readonly admitted: readonly ChangeBatch[] };
type OpenContext<Position extends LogPosition> = LogContext &
  Pick<SourceContext<ReaderPosition<Position>>, 'positions' | 'files'>;

/** The rows of a source's tables and then their changes and schema changes, each exactly once, and in order within a table. */
export class ChangeReader<Position extends LogPosition = LogPosition> {
  readonly changeLog: ChangeLog<Position>;
  /** The tables that were defined at the start. */
  readonly tables: readonly TableSchema[];
  /** The other tables that were selected then. A coming event defines or ends each, unless it cannot be copied. */
  readonly waitingTables: readonly TableName[];
  /** Those whose copy was under way then. */
  readonly copying: readonly TableName[];
  readonly tableWatch: TableProgress = new TableProgress(this);
  readonly isSelected: (name: TableName) => boolean;
  readonly rows: RowCompleter;
  /** Tables that DDL has made from other tables. The router takes them after each read. */
  readonly derivations: Derivation[] = [];
  /** Undefined if the source has only a log. */
  readonly #snapshot: Snapshot | undefined;
  readonly #requests: ResyncRequests;
  /** The server's rough count of rows, by `tableId`, for the copies that were due at the start. */
  readonly #estimates = new Map<string, number>();
  /** Empty batches that name the tables to the sink. */
  #announcements: ChangeEvent[];
  /** The `define` events of copies that the reader itself has started. They go before the next changes. */
  #copyStarts: TableEvent[] = [];
  /** A batch of the log is kept here if the server is lost while it is asked which chunks the keys lie in. */
  #batchToRetry: LogBatch<Position> | undefined;
  #isMidTransaction = false;
  /** Tables copied since the last time that nothing was left to copy. */
  #copiedTables = 0;
  #emittedRows = 0;
  /** The position of the last batch, if that said `caughtUp`. */
  #caughtUpAt: ReaderPosition<Position> | undefined;
  /** Failures in a row. */
  #failures = 0;
  /** When the first of them happened. */
  #lostAt: number | undefined;
  #stopReporting: (() => void) | undefined;
  readonly #pieces = this.#readPieces();

  private constructor(
    private readonly source: ChangeSource<Position>,
    private readonly options: ReadOptions,
    private readonly context: LogContext,
    { log, isSelected, tables, waitingTables, snapshot, served }: OpenedLog<Position>,
    stores: OpenedStores,
  ) {
    const { chunks } = log;
    this.changeLog = log;
    this.isSelected = isSelected;
    this.tables = tables.filter(isSelected).map(withRowId);
    this.waitingTables = waitingTables.filter(isSelected);
    if (chunks) {
      const isTrial = options.purpose === 'check';
      const throttle = new Throttle(isTrial ? undefined : chunks.maxRowsPerSecond, () => log.wake());
      const chunkRows = Math.min(isTrial ? TRIAL_CHUNK_ROWS : chunks.chunkRows, throttle.maxChunkRows);
      this.#snapshot = new Snapshot(
        chunks,
        (name) => this.#idOf(name),
        { chunkRows, throttle },
        snapshot,
        tables,
      );
    } else if (snapshot)
      throw stateError('this state is in the middle of a snapshot. Finish it against the server first.');
    this.rows = new RowCompleter(stores, options, tables, {
      log,
      isSelected,
      snapshot: this.#snapshot,
      logger: context.log,
    });
    this.copying = this.copies.map(({ database, table }) => ({ database, table }));
    this.#requests = new ResyncRequests(served, options.startOver?.id);
    // With copyAll the sink must first hear of each table through its copy, since its stored schema may be far behind.
    this.#announcements = options.copyAll ? [] : this.tables.map((table) => new ChangeBatch(table));
    const copy = options.purpose === 'verify' ? {} : options.copyAll;
    if (copy) this.#copyStarts = this.#follow(tables.map((table) => ({ kind: 'define', table, copy })));
  }

  static async open<Position extends LogPosition>(
    source: ChangeSource<Position>,
    options: ReadOptions,
    context: OpenContext<Position>,
  ): Promise<ChangeReader<Position>> {
    const saved = context.positions.get(MAIN_SPLIT);
    const position = saved && upgradePosition(saved);
    // This can take long, so it comes before the log is connected.
    const stores = await openStores(position, options, context);
    let log: ChangeLog | undefined;
    try {
      const opened = await openLog(source, options, position, context);
      log = opened.log;
      const reader = new ChangeReader(source, options, context, opened, stores);
      await reader.#start();
      return reader;
    } catch (error) {
      stores.close();
      await log?.close();
      throw error;
    }
  }

  get followed(): TableStatus['followed'] {
    const { tables, waiting } = this.changeLog;
    return {
      tables: tables.filter(this.isSelected),
      waiting: waiting.filter(({ name }) => this.isSelected(name)),
    };
  }

  get copies(): TableStatus['copies'] {
    return (this.#snapshot?.saved.remaining ?? [])
      .filter(this.isSelected)
      .map(({ database, table, rows = 0 }) => ({
        database,
        table,
        rows,
        estimatedRows: this.#estimates.get(tableId({ database, table })),
      }));
  }

  get unreadSince(): number | undefined {
    return this.changeLog.readingAt ?? this.#lostAt;
  }

  /** The ids of the requests for a resync that it has taken up. */
  get served(): readonly string[] {
    return this.#requests.served;
  }

  /** Spares the server the copy of a table whose rows are not wanted, unless they have to be stored. */
  cancelCopy(table: TableName): void {
    if (this.rows.stored.has(table) || !this.#snapshot?.isCopying(table)) return;
    this.#snapshot.follow([{ kind: 'pause', table }]);
    // That may have been the last copy, and only another batch can say that the reader has caught up.
    this.changeLog.wake();
  }

  /**
   * Has a copy of these tables begin in a coming read, in place of those that were asked for before: for their rules, or
   * because they were halted. Call it between reads.
   */
  copyAgain(tables: readonly TableName[], halted: readonly TableName[] = []): void {
    [this.#requests.due, this.#requests.halted] = [tables, halted];
    if (this.#snapshot || tables.length === 0) return;
    throw new TailraceError(
      'unsupported',
      `${tables.map(displayName).join(', ')} would have to be read again for a route or transform, and an archive has ` +
        'no server. Read from the server, or go past a TRUNCATE or DROP with schema.change.behavior: lenient. If you have changed a rule, undo that, or begin with a new state and warehouse.',
    );
  }

  async read(): Promise<Piece<Position>> {
    const { value: batch } = await this.#pieces.next();
    const records = [...this.#announcements, ...batch.records];
    this.#announcements = [];
    this.#emittedRows += countRows(records);
    this.tableWatch.read(records);
    if (this.context.untilCaughtUp && this.#caughtUpAt) this.#stopReporting?.();
    return { ...batch, records };
  }

  async close(): Promise<void> {
    this.#stopReporting?.();
    this.#snapshot?.disconnect();
    await this.changeLog.close().finally(() => this.rows.close());
  }

  async #start(): Promise<void> {
    const { log, signal } = this.context;
    const paused = new Set(
      this.followed.waiting.flatMap(({ name, fault }) => (fault ? [tableId(name)] : [])),
    );
    const copies = [...this.copies, ...this.waitingTables.filter((name) => !paused.has(tableId(name)))];
    const estimates = copies.length > 0 ? await this.changeLog.chunks?.estimateRows?.(copies) : undefined;
    estimates?.forEach((rows, index) => this.#estimates.set(tableId(copies[index]!), rows));
    const about = estimates ? ` with about ${formatCount(sumOf(estimates, Number), 'row')}` : '';
    const done = this.#snapshot?.rows ? `, of which ${this.#snapshot.rows} are done` : '';
    if (copies.length > 0) this.#inform(`Copying ${formatCount(copies.length, 'table')}${about}${done}.`);
    else if (this.#snapshot) this.#inform(`Following the ${this.source.logName}.`);
    await this.options.watchRequests?.(
      (open) => void (this.#requests.update(open) && this.changeLog.wake()),
      signal,
    );
    const logName = this.options.purpose === 'verify' ? undefined : this.source.logName;
    this.#stopReporting = reportProgress(log, () => this.#progress, logName);
  }

  get #progress(): Progress {
    const current = this.#snapshot?.current;
    const snapshot = current && {
      work: `${this.options.purpose === 'verify' ? 'Reading' : 'Copying'} ${displayName(current)}`,
      rows: this.#snapshot!.rows,
      estimatedRows: sumOf([...this.#estimates.values()], Number),
    };
    return { emitted: this.#emittedRows, snapshot, readingAtMs: this.changeLog.readingAt };
  }

  async *#readPieces(): AsyncGenerator<Piece<Position>, never> {
    const { signal, log } = this.context;
    yield* this.#inTransaction(this.rows.stored.reconcile(), this.#isCopying);
    for (;;) {
      if (this.#failures > 0) await pause(backoffMs(this.#failures), signal);
      const wasCopying = this.#isCopying;
      // Only what asks the server is tried again. Once a batch has been taken apart, a retry would lose it.
      const batch = await this.#readThroughSnapshot().catch(async (error: unknown) => {
        this.#lostAt ??= Date.now();
        if (signal.aborted || !(await this.changeLog.recover?.(error, ++this.#failures))) throw error;
        this.#snapshot?.disconnect();
        log.warn(`${messageOf(error)} Reconnecting in ${formatDuration(backoffMs(this.#failures))}.`);
      });
      if (batch) {
        [this.#failures, this.#lostAt] = [0, undefined];
        yield* this.#piecesOf(batch, wasCopying);
        continue;
      }
      // An outage must not pass for a quiet input, during which event time may move on with the clock.
      const position = this.#caughtUpAt;
      this.#caughtUpAt = undefined;
      if (position) yield { records: [], position, caughtUp: false };
    }
  }

  async #readThroughSnapshot(): Promise<AdmittedBatch<Position>> {
    const batch = (this.#batchToRetry ??= await this.#readLog());
    if (this.options.withOrigins && batch.changes.some(({ origins, length }) => origins.length !== length))
      throw new Error(`The ${this.source.type} source was opened withOrigins, and gave rows without origins`);
    const admitted = (await this.#snapshot?.admit(batch.changes)) ?? batch.changes;
    this.#batchToRetry = undefined;
    return { ...batch, admitted };
  }

  async *#piecesOf(batch: AdmittedBatch<Position>, wasCopying: boolean): AsyncGenerator<Piece<Position>> {
    const snapshot = this.#snapshot;
    const holdWatermark = wasCopying || this.#tablesBeingDescribed.length > 0;
    [this.#isMidTransaction, this.#caughtUpAt] = [!batch.position, undefined];
    yield* this.#inTransaction(this.#apply(batch), holdWatermark);
    const records = this.rows.take();
    if (!batch.position) {
      yield { records, holdWatermark, midTransaction: true };
      return;
    }
    const position = Object.freeze({
      version: POSITION_VERSION,
      log: batch.position,
      snapshot: this.#isCopying ? snapshot?.saved : undefined,
      served: this.#requests.served,
      ...this.rows.save(),
    });
    const caughtUp = batch.caughtUp && !this.#isCopying && this.rows.due.length === 0;
    this.#caughtUpAt = caughtUp ? position : undefined;
    yield { records, holdWatermark, position, caughtUp };
  }

  async *#inTransaction(work: AsyncGenerator<void>, holdWatermark: boolean): AsyncGenerator<Piece<Position>> {
    while (!(await work.next()).done)
      yield { records: this.rows.take(), holdWatermark, midTransaction: true };
  }

  /** Takes a batch of the log, and then the chunk that has waited for it, through the stored rows. */
  async *#apply({
    changes,
    admitted,
    events,
    touched = [],
    derivations = [],
    position,
  }: AdmittedBatch<Position>): AsyncGenerator<void> {
    const [snapshot, { stored }] = [this.#snapshot, this.rows];
    yield* stored.follow(this.#copyStarts.splice(0));
    yield* this.rows.applyLogged(changes, admitted);
    this.derivations.push(...derivations);
    yield* this.rows.follow(this.#follow(events, touched), touched.length > 0);
    if (!position || !snapshot?.isReady) return;
    const { cascaded } = snapshot;
    if (cascaded && (await stored.refersToAny(cascaded.rows, cascaded.hashes))) return snapshot.retryChunk();
    for (const event of this.#emitChunk(snapshot))
      yield* event instanceof ChangeBatch ? stored.applyCopied(event) : stored.follow([event]);
  }

  async #readLog(): Promise<LogBatch<Position>> {
    if (this.#isMidTransaction) return this.changeLog.read(true);
    if (this.#copyStarts.length === 0 && !this.changeLog.chunks?.isBusy) this.#beginRequested();
    // A parent's changes are left out until it is described, so its children wait.
    const awaitsParent = this.#tablesBeingDescribed.some((name) => !this.isSelected(name));
    if (this.#copyStarts.length === 0 && !awaitsParent)
      await this.#snapshot?.fetch((table) => this.rows.stored.parentsOf(table));
    return this.changeLog.read(this.#copyStarts.length === 0 && !this.#snapshot?.isReady);
  }

  /** A table that is not defined now is gone, or will be copied anyway. */
  #beginRequested(): void {
    if (this.#requests.asksForErasure) this.rows.store.eraseRemoved();
    const requested = [...this.rows.copiesToBegin(this.#isCopying), ...this.#requests.take()];
    if (requested.length === 0) return;
    const tables = new Map(this.changeLog.tables.map((table) => [this.#idOf(table), table]));
    this.#copyStarts = this.#follow(
      requested.flatMap(({ name, copy }) => {
        const table = tables.get(this.#idOf(name));
        return table ? [{ kind: 'define', table, copy }] : [];
      }),
    );
  }

  #follow(events: readonly TableEvent[], touched?: readonly TableName[]): TableEvent[] {
    const needed = events.map((event) => this.rows.stored.withoutNeedlessCopy(event));
    const followed = this.#snapshot?.follow(needed, touched) ?? needed;
    for (const event of followed) {
      if (event.kind === 'define' && event.copy?.reason && !catchesUp(event.copy))
        this.#inform(`Reading all of ${displayName(event.table)}, because ${reasonText(event.copy.reason)}`);
    }
    return followed;
  }

  #emitChunk(snapshot: Snapshot): ChangeEvent[] {
    const events = snapshot.emitChunk();
    if (events.some((event) => !(event instanceof ChangeBatch) && event.kind === 'copied'))
      this.#copiedTables++;
    if (this.#isCopying) return events;
    const [rows, tables] = [formatCount(snapshot.rows, 'row'), formatCount(this.#copiedTables, 'table')];
    this.#inform(`Read ${rows} of ${tables}. Following the ${this.source.logName}.`);
    snapshot.disconnect();
    snapshot.rows = this.#copiedTables = 0;
    this.#estimates.clear();
    return events;
  }

  get #tablesBeingDescribed(): TableName[] {
    return this.changeLog.waiting.flatMap(({ name, fault }) => (fault ? [] : [name]));
  }

  get #isCopying(): boolean {
    return this.#snapshot?.current !== undefined || this.#tablesBeingDescribed.length > 0;
  }

  #idOf(name: TableName): string {
    return this.changeLog.idOf?.(name) ?? tableId(name);
  }

  /** `verify` copies nothing, and has its own report. */
  #inform(message: string): void {
    if (this.options.purpose !== 'verify') this.context.log.info(message);
  }
}
