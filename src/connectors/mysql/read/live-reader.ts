import { sumOf } from '../../../base/collections.ts';
import { isTransient, messageOf } from '../../../base/errors.ts';
import { formatCount, formatDuration } from '../../../base/format.ts';
import { backoffMs, pause } from '../../../base/waiting.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import { displayName, tableId, type TableName } from '../../../cdc/schema.ts';
import { catchesUp, type ChangeEvent, type TableEvent } from '../../../cdc/table-event.ts';
import type { SourceBatch, SourceContext } from '../../../runtime/contracts/source.ts';
import { BinlogReader, OrderChanged } from '../binlog/binlog-reader.ts';
import { dumpAfter, DumpFailed, serverFiles } from '../binlog/dump.ts';
import { CatalogCheck } from '../catalog/catalog-check.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { Describer } from '../catalog/describer.ts';
import { Connection } from '../client/connection.ts';
import { lostConnection } from '../client/server-error.ts';
import { ServerPin } from '../client/server-pin.ts';
import { readExecuted } from '../client/server-status.ts';
import { ZoneColumns } from '../generated/zone-columns.ts';
import type { MySqlOptions, ServerOptions } from '../options.ts';
import { ChunkQuery } from '../snapshot/chunk-query.ts';
import { Snapshot } from '../snapshot/snapshot.ts';
import { Throttle } from '../snapshot/throttle.ts';
import { GtidSet } from '../wire/gtid-set.ts';
import { type History, requireSameHistory } from './history.ts';
import { type LiveStart, startLive } from './live-start.ts';
import { type MySqlPosition, positionOf } from './position.ts';
import type { Standing } from './progress-log.ts';
import { ResyncRequests } from './resync-requests.ts';
import type { TableStanding } from './table-progress.ts';

type Batch = SourceBatch<ChangeEvent, MySqlPosition>;

/** Copies tables from a server and follows its binlog, reconnecting when a connection is lost. */
export class LiveReader {
  readonly catalog: Catalog;
  readonly binlog: BinlogReader;
  readonly #snapshot: Snapshot;
  readonly #describer: Describer;
  readonly #check: CatalogCheck;
  readonly #zoneColumns: ZoneColumns;
  readonly #requests: ResyncRequests;
  /** Tables copied since the last time that nothing was left to copy. */
  #copiedTables = 0;
  /** For everything but the dump and the chunks. Undefined while disconnected. */
  #control: Connection | undefined;
  /** The server that was last read from, and the place there as of the last disconnecting. */
  #readFrom: Pick<History, 'serverUuid' | 'place'>;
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
    this.binlog.lastCommit = position.lastCommit;
    const { serverUuid, file = '', offset = 0 } = position;
    this.#readFrom = { serverUuid, place: { file, offset } };
    this.binlog.ddl.unexplained = start.unexplained;
    this.#zoneColumns = new ZoneColumns(catalog, server, context.signal);
    this.#snapshot = new Snapshot(
      catalog,
      position.snapshot,
      new ChunkQuery(server, context.signal),
      this.#zoneColumns,
      server.chunkRows,
      new Throttle(server.maxRowsPerSecond, () => this.binlog.interrupt()),
    );
    this.#describer = new Describer(catalog);
    this.#check = new CatalogCheck(catalog, () => this.binlog.interrupt());
    this.#requests = new ResyncRequests(position.served, startOver?.id);
    if (copy)
      for (const { definition } of catalog.tables) catalog.copy({ name: definition, definition, copy });
  }

  static async open(
    anyServer: ServerOptions,
    options: MySqlOptions,
    context: SourceContext<MySqlPosition>,
  ): Promise<LiveReader> {
    const server = { ...anyServer, pin: new ServerPin() };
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
        if (isDumpFailure(error)) await this.#checkHistory(this.#control!);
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
    this.#check.disconnect();
    this.#zoneColumns.disconnect();
    const { file, offset } = this.binlog.place;
    if (file !== '') this.#readFrom = { ...this.#readFrom, place: { file, offset } };
    await this.binlog.detach();
    this.server.pin?.release();
  }

  async #step(): Promise<Batch> {
    const { binlog, catalog } = this;
    const [snapshot, describer, check] = [this.#snapshot, this.#describer, this.#check];
    const reconnecting = !this.#control;
    const control = this.#control ?? (await this.#connect());
    const isReady = (part: Snapshot | Describer | CatalogCheck): boolean =>
      !binlog.midTransaction && part.isReady(binlog.place);

    // Changes from before a lost connection are settled first, and are not waited upon.
    if (reconnecting && this.#decoded.length === 0) this.#decoded = binlog.takeChanges();
    if (this.#decoded.length === 0 && !binlog.midTransaction) this.#requests.serve(catalog);
    if (this.#decoded.length === 0 && catalog.news.events.length === 0) {
      if (!binlog.midTransaction) await describer.fetch(control, binlog.gtids!);
      if (!binlog.midTransaction && describer.finished)
        await check.fetch(control, binlog.gtids!, binlog.place);
      // A comparison must not report on a table whose definition may be wrong.
      const mayCopy = check.isSettled || !this.options.audit;
      if (!binlog.midTransaction && mayCopy) await snapshot.fetch(control, binlog.gtids!);
      if (![snapshot, describer, check].some(isReady) && !(await binlog.read()))
        throw lostConnection(this.server, 'the server ended the dump');
      this.#decoded = binlog.takeChanges();
    }
    await this.#zoneColumns.computeLogged(this.#decoded);
    const holdWatermark = this.#isCopying;
    const records: ChangeEvent[] = [...(await snapshot.admit(control, this.#decoded)), ...this.#takeEvents()];
    this.#decoded = [];
    if (binlog.midTransaction) return { records, holdWatermark, midTransaction: true };
    if (isReady(snapshot)) records.push(...this.#releaseChunk());
    if (isReady(describer)) describer.release();
    if (binlog.ddl.unexplained.length > 0 && binlog.gtids!.contains(this.start.executed))
      binlog.ddl.copyUnexplained();
    if (isReady(check)) check.release();
    const events = this.#takeEvents();

    const saved = {
      snapshot: this.#isCopying ? snapshot.saved : undefined,
      served: this.#requests.served,
      serverUuid: this.#readFrom.serverUuid,
    };
    const caughtUp = !this.#isCopying && check.isSettled && binlog.gtids!.contains(this.#goal!);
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
    this.#check.follow(news);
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
    await this.#checkHistory(control);
    this.#goal ??= await readExecuted(control);
    binlog.attach(await dumpAfter(await Connection.open(server, this.context.signal), binlog.gtids!));
    this.#lostAt = undefined;
    return control;
  }

  async #checkHistory(control: Connection): Promise<void> {
    const { binlog } = this;
    const read = { ...this.#readFrom, gtids: binlog.gtids!, lastCommit: binlog.lastCommit };
    const { serverUuid, lastCommit } = await requireSameHistory(control, read, this.context.signal);
    binlog.lastCommit = lastCommit;
    if (serverUuid !== read.serverUuid) this.#readFrom = { serverUuid, place: { file: '', offset: 0 } };
  }
}

function isDumpFailure(error: unknown): boolean {
  return error instanceof DumpFailed || (error as Error).cause instanceof DumpFailed;
}
