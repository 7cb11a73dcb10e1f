import { isTransient } from '../../../base/errors.ts';
import { BinlogReader, OrderChanged } from '../binlog/binlog-reader.ts';
import { dumpAfter, DumpFailed, serverFiles } from '../binlog/dump.ts';
import { CatalogCheck } from '../catalog/catalog-check.ts';
import type { CatalogUpdates } from '../catalog/catalog.ts';
import { Describer } from '../catalog/describer.ts';
import { Connection, type PinnedServer } from '../client/connection.ts';
import { lostConnection } from '../client/server-error.ts';
import { readExecuted } from '../client/server-status.ts';
import { ZoneColumns } from '../generated/zone-columns.ts';
import { MySqlChunks } from '../snapshot/chunk-reader.ts';
import { GtidSet } from '../wire/gtid-set.ts';
import { MySqlLog } from './mysql-log.ts';
import { type History, requireSameHistory } from './history.ts';
import type { LiveStart } from './live-start.ts';
import { type MySqlPosition, positionOf } from './position.ts';
import type { LogBatch } from '../../../replication/contracts/change-source.ts';
import type { ChangeBatch } from '../../../table/change-batch.ts';

/** Follows the binlog of a server, and asks it for the definitions that the binlog does not tell. */
export class LiveLog extends MySqlLog {
  readonly chunks: MySqlChunks;
  readonly zoneColumns: ZoneColumns;
  readonly #describer: Describer;
  readonly #check: CatalogCheck;
  /** For everything but the dump and the chunks. Undefined while disconnected. */
  #control: Connection | undefined;
  /** The server that was last read from, and the place there as of the last disconnecting. */
  #readFrom: Pick<History, 'serverUuid' | 'place'>;
  /** Decoded and not yet returned. They wait here if the server is lost before it has computed their generated columns. */
  #decoded: ChangeBatch[] = [];
  /** What must be read to have caught up. After an outage, the next connection tells. */
  #goal: GtidSet | undefined;
  #hasCaughtUp = false;

  /** With `isStrict`, no table is copied while its definition is in doubt. */
  constructor(
    private readonly server: PinnedServer,
    private readonly start: LiveStart,
    private readonly signal: AbortSignal,
    private readonly isStrict: boolean,
  ) {
    const { catalog, position } = start;
    const gtids = GtidSet.parse(position.gtids ?? '');
    super(catalog, new BinlogReader(catalog, serverFiles(server, signal), gtids, position.prepared));
    this.binlog.lastCommit = position.lastCommit;
    this.binlog.ddl.unexplained = start.unexplained;
    const { serverUuid, file = '', offset = 0 } = position;
    this.#readFrom = { serverUuid, place: { file, offset } };
    this.#goal = start.executed;
    this.zoneColumns = new ZoneColumns(catalog, server, signal);
    this.chunks = new MySqlChunks(this, server, signal);
    this.#describer = new Describer(catalog);
    this.#check = new CatalogCheck(catalog, () => this.wake());
  }

  get isUnsettled(): boolean {
    const hasUnread =
      this.catalog.updates.events.length > 0 || this.#decoded.length > 0 || this.binlog.hasChanges;
    return hasUnread || this.binlog.midTransaction || (this.isStrict && !this.#check.isSettled);
  }

  async read(mayWait: boolean): Promise<LogBatch<MySqlPosition>> {
    const { binlog, catalog } = this;
    const [describer, check] = [this.#describer, this.#check];
    const control = await this.control();
    const isReady = (part: Describer | CatalogCheck): boolean =>
      !binlog.midTransaction && part.isReady(binlog.place);

    // Changes from before a lost connection are given first, and are not waited upon.
    if (this.#decoded.length === 0) this.#decoded = binlog.takeChanges();
    if (this.#decoded.length === 0 && catalog.updates.events.length === 0) {
      if (!binlog.midTransaction) await describer.fetch(control, binlog.gtids!);
      if (!binlog.midTransaction && describer.finished)
        await check.fetch(control, binlog.gtids!, binlog.place);
      if (mayWait && ![describer, check].some(isReady) && !(await binlog.read()))
        throw lostConnection(this.server, 'the server ended the dump');
      this.#decoded = binlog.takeChanges();
    }
    await this.zoneColumns.computeLogged(this.#decoded);
    const changes = this.#decoded.splice(0);
    const updates = [this.#takeUpdates()];
    if (!binlog.midTransaction) {
      if (isReady(describer)) describer.release();
      if (binlog.ddl.unexplained.length > 0 && binlog.gtids!.contains(this.start.executed))
        binlog.ddl.copyUnexplained();
      if (isReady(check)) check.release();
      updates.push(this.#takeUpdates());
    }
    const position = binlog.midTransaction
      ? undefined
      : positionOf(binlog, catalog, this.#readFrom.serverUuid);
    this.#hasCaughtUp =
      !!position && describer.finished && check.isSettled && binlog.gtids!.contains(this.#goal!);
    return {
      changes,
      events: updates.flatMap(({ events }) => events),
      touched: updates.flatMap(({ touched }) => touched),
      derivations: catalog.derivations.splice(0),
      position,
      caughtUp: this.#hasCaughtUp,
    };
  }

  async recover(error: unknown, failures: number): Promise<boolean> {
    if (isDumpFailure(error)) await this.#checkHistory(this.#control!);
    if (!isTransient(error) || error instanceof OrderChanged || failures > this.server.maxRetries)
      return false;
    await this.close();
    if (this.#hasCaughtUp) this.#goal = undefined;
    return true;
  }

  /** A later `control` connects again, which is how `recover` works. */
  override async close(): Promise<void> {
    this.#control?.close();
    this.#control = undefined;
    this.chunks.disconnect();
    this.#describer.disconnect();
    this.#check.disconnect();
    this.zoneColumns.disconnect();
    const { file, offset } = this.binlog.place;
    if (file !== '') this.#readFrom = { ...this.#readFrom, place: { file, offset } };
    await super.close();
    this.server.pin?.release();
  }

  /** It connects, and begins the dump, if that has not happened since the last `close`. */
  async control(): Promise<Connection> {
    if (this.#control) return this.#control;
    const { server, binlog, signal } = this;
    const control = (this.#control = await Connection.open(server, signal));
    await this.#checkHistory(control);
    this.#goal ??= await readExecuted(control);
    binlog.attach(await dumpAfter(await Connection.open(server, signal), binlog.gtids!));
    return control;
  }

  #takeUpdates(): CatalogUpdates {
    const updates = this.catalog.takeUpdates();
    this.#describer.follow(updates);
    this.#check.follow(updates);
    return updates;
  }

  async #checkHistory(control: Connection): Promise<void> {
    const { binlog } = this;
    const read = { ...this.#readFrom, gtids: binlog.gtids!, lastCommit: binlog.lastCommit };
    const { serverUuid, lastCommit } = await requireSameHistory(control, read, this.signal);
    binlog.lastCommit = lastCommit;
    if (serverUuid !== read.serverUuid) this.#readFrom = { serverUuid, place: { file: '', offset: 0 } };
  }
}

function isDumpFailure(error: unknown): boolean {
  return error instanceof DumpFailed || (error as Error).cause instanceof DumpFailed;
}
