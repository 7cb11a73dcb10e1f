import { sumOf } from '../../../base/collections.ts';
import { isTransient, messageOf, TailraceError } from '../../../base/errors.ts';
import { formatCount, formatDuration } from '../../../base/format.ts';
import { backoffMs, pause } from '../../../base/waiting.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import { displayName, tableId, type TableName } from '../../../cdc/schema.ts';
import { catchesUp, type ChangeEvent, type TableEvent } from '../../../cdc/table-event.ts';
import type { SourceBatch, SourceContext } from '../../../runtime/contracts/source.ts';
import { BinlogReader, OrderChanged } from '../binlog/binlog-reader.ts';
import { dumpAfter, serverFiles } from '../binlog/dump.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { Describer } from '../catalog/describer.ts';
import { Connection } from '../client/connection.ts';
import { addressOf, lostConnection } from '../client/server-error.ts';
import { awaitVisible, readExecuted } from '../client/server-status.ts';
import { type MySqlOptions, type ServerOptions, START_AGAIN } from '../options.ts';
import { ChunkQuery } from '../snapshot/chunk-query.ts';
import { Snapshot } from '../snapshot/snapshot.ts';
import { Throttle } from '../snapshot/throttle.ts';
import { GtidSet } from '../wire/gtid-set.ts';
import { type LiveStart, startLive } from './live-start.ts';
import { type MySqlPosition, positionOf } from './position.ts';
import type { Standing } from './progress-log.ts';
import { ResyncRequests } from './resync-requests.ts';
import type { TableStanding } from './table-progress.ts';

type Batch = SourceBatch<ChangeEvent, MySqlPosition>;

/** Long enough for a commit that is in the binlog to enter gtid_executed. */
const CATCH_UP_SECONDS = 5;

/** Copies tables from a server and follows its binlog, reconnecting when a connection is lost. */
export class LiveReader {
  readonly catalog: Catalog;
  readonly binlog: BinlogReader;
  readonly #snapshot: Snapshot;
  readonly #describer: Describer;
  readonly #requests: ResyncRequests;
  /** Tables copied since the last time that nothing was left to copy. */
  #copiedTables = 0;
  /** For everything but the dump and the chunks. Undefined while disconnected. */
  #control: Connection | undefined;
  /** Decoded and not yet returned. They wait here if the server is lost before it has placed their keys. */
  #decoded: ChangeBatch[] = [];
  /** What must be read to have caught up. After an outage, the next connection tells. */
  #goal: GtidSet | undefined;
  /** The position of the last batch, if that said `caughtUp`. */
  #caughtUpAt: MySqlPosition | undefined;
  /** Lost connections in a row. */
  #failures = 0;
  /** When the first of them was lost. */
  #lostAt: number | undefined;

  private constructor(
    private readonly server: ServerOptions,
    private readonly options: MySqlOptions,
    private readonly context: SourceContext<MySqlPosition>,
    private readonly start: LiveStart,
  ) {
    const { catalog, position } = start;
    const { startOver, audit = false } = options;
    const copy = audit ? {} : options.copyAll;
    this.catalog = catalog;
    this.#goal = start.executed;
    const files = serverFiles(server, context.signal);
    this.binlog = new BinlogReader(catalog, files, GtidSet.parse(position.gtids ?? ''), position.prepared);
    this.binlog.ddl.unexplained = start.unexplained;
    this.#snapshot = new Snapshot(
      catalog,
      position.snapshot,
      new ChunkQuery(server, context.signal),
      server.chunkRows,
      new Throttle(server.maxRowsPerSecond, () => this.binlog.interrupt()),
    );
    this.#describer = new Describer(catalog);
    this.#requests = new ResyncRequests(position.served, startOver?.id);
    if (copy)
      for (const { definition } of catalog.tables) catalog.copy({ name: definition, definition, copy });
  }

  static async open(
    server: ServerOptions,
    options: MySqlOptions,
    context: SourceContext<MySqlPosition>,
  ): Promise<LiveReader> {
    const reader = new LiveReader(server, options, context, await startLive(server, options, context));
    await options.watchRequests?.((open) => {
      if (reader.#requests.update(open)) reader.binlog.interrupt();
    }, context.signal);
    return reader;
  }

  get snapshotStanding(): Standing['snapshot'] {
    const { current, rows } = this.#snapshot;
    const doing = this.options.audit ? 'Reading' : 'Copying';
    const estimatedRows = sumOf([...this.start.estimates.values()], Number);
    return current && { work: `${doing} ${displayName(current)}`, rows, estimatedRows };
  }

  get copies(): TableStanding['copies'] {
    return this.#snapshot.saved.remaining.map(({ database, table, rows = 0 }) => ({
      database,
      table,
      rows,
      estimatedRows: this.start.estimates.get(tableId({ database, table })),
    }));
  }

  get unreadSince(): number | undefined {
    return this.binlog.readingAt ?? this.#lostAt;
  }

  copyAgain(tables: readonly TableName[]): void {
    this.#requests.due = tables;
  }

  async read(): Promise<Batch> {
    const { signal, log } = this.context;
    for (;;) {
      if (this.#failures > 0) await pause(backoffMs(this.#failures), signal);
      try {
        const batch = await this.#step();
        this.#failures = 0;
        this.#caughtUpAt = 'position' in batch && batch.caughtUp ? batch.position : undefined;
        return batch;
      } catch (error) {
        const failures = ++this.#failures;
        this.#lostAt ??= Date.now();
        const giveUp =
          !isTransient(error) || error instanceof OrderChanged || failures > this.server.maxRetries;
        if (giveUp || signal.aborted) throw error;
        await this.close();
        log.warn(`${messageOf(error)} Reconnecting in ${formatDuration(backoffMs(failures))}.`);
      }
      // An outage must not pass for a quiet input, during which event time may move on with the clock.
      const position = this.#caughtUpAt;
      if (!position) continue;
      this.#goal = this.#caughtUpAt = undefined;
      return { records: [], position, caughtUp: false };
    }
  }

  async close(): Promise<void> {
    this.#control?.close();
    this.#control = undefined;
    this.#snapshot.disconnect();
    this.#describer.disconnect();
    await this.binlog.detach();
  }

  async #step(): Promise<Batch> {
    const { binlog, catalog } = this;
    const [snapshot, describer] = [this.#snapshot, this.#describer];
    const reconnecting = !this.#control;
    const control = this.#control ?? (await this.#connect());
    const isReady = (part: Snapshot | Describer): boolean =>
      !binlog.midTransaction && part.isReady(binlog.place);

    // Changes from before a lost connection are settled first, and are not waited upon.
    if (reconnecting && this.#decoded.length === 0) this.#decoded = binlog.takeChanges();
    if (this.#decoded.length === 0 && !binlog.midTransaction) this.#requests.serve(catalog);
    if (this.#decoded.length === 0 && catalog.news.events.length === 0) {
      if (!binlog.midTransaction) await describer.fetch(control, binlog.gtids!);
      if (!binlog.midTransaction) await snapshot.fetch(control, binlog.gtids!);
      if (!isReady(snapshot) && !isReady(describer) && !(await binlog.read()))
        throw lostConnection(this.server, 'the server ended the dump');
      this.#decoded = binlog.takeChanges();
    }
    const holdWatermark = this.#isCopying;
    const records: ChangeEvent[] = [...(await snapshot.admit(control, this.#decoded)), ...this.#takeEvents()];
    this.#decoded = [];
    if (binlog.midTransaction) return { records, holdWatermark, midTransaction: true };
    if (isReady(snapshot)) records.push(...this.#releaseChunk());
    if (isReady(describer)) describer.release();
    if (binlog.ddl.unexplained.length > 0 && binlog.gtids!.contains(this.start.executed))
      binlog.ddl.copyUnexplained();
    const events = this.#takeEvents();

    const saved = { snapshot: this.#isCopying ? snapshot.saved : undefined, served: this.#requests.served };
    const caughtUp = !this.#isCopying && binlog.gtids!.contains(this.#goal!);
    return {
      records: records.concat(events),
      holdWatermark,
      position: positionOf(binlog, catalog, saved),
      caughtUp,
    };
  }

  get #isCopying(): boolean {
    return this.#snapshot.current !== undefined || !this.#describer.finished;
  }

  #takeEvents(): TableEvent[] {
    const taken = this.catalog.takeNews();
    const news = { ...taken, events: taken.events.map((event) => this.#snapshot.withRestart(event)) };
    this.#snapshot.follow(news);
    this.#describer.follow(news);
    for (const event of news.events) {
      const copy = event.kind === 'define' ? event.copy : undefined;
      if (copy?.reason && !catchesUp(copy))
        this.#inform(`Reading all of ${displayName(event.table)}, because ${copy.reason}`);
    }
    return news.events;
  }

  #releaseChunk(): ChangeEvent[] {
    const snapshot = this.#snapshot;
    const events = snapshot.release();
    if (events.length > 1) this.#copiedTables++;
    if (this.#isCopying) return events;
    const [rows, tables] = [formatCount(snapshot.rows, 'row'), formatCount(this.#copiedTables, 'table')];
    this.#inform(`Read ${rows} of ${tables}. Following the binlog.`);
    snapshot.disconnect();
    snapshot.rows = this.#copiedTables = 0;
    this.start.estimates.clear();
    return events;
  }

  /** A comparison copies nothing, and has its own report. */
  #inform(message: string): void {
    if (!this.options.audit) this.context.log.info(message);
  }

  async #connect(): Promise<Connection> {
    const { server, binlog } = this;
    const control = (this.#control = await Connection.open(server, this.context.signal));
    if (!(await awaitVisible(control, binlog.gtids!, CATCH_UP_SECONDS))) {
      throw new TailraceError(
        'state',
        `${addressOf(server)} lacks transactions that this job has already read (${binlog.gtids!.toString()}). ` +
          `It is another server, a replica that is behind, or was reset. Connect to the right server, or ${START_AGAIN}.`,
      );
    }
    this.#goal ??= await readExecuted(control);
    binlog.attach(await dumpAfter(await Connection.open(server, this.context.signal), binlog.gtids!));
    this.#lostAt = undefined;
    return control;
  }
}
