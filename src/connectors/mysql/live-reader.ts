import { isTransient, messageOf, TailraceError } from '../../base/errors.ts';
import { formatCount, formatDuration } from '../../base/units.ts';
import { backoffMs, pause } from '../../base/waiting.ts';
import type { ChangeBatch } from '../../cdc/change-batch.ts';
import { displayName } from '../../cdc/schema.ts';
import type { SourceBatch, SourceContext } from '../../runtime/source.ts';
import { BinlogReader, OrderChanged } from './binlog/binlog-reader.ts';
import { dumpAfter, serverFiles } from './binlog/dump.ts';
import type { Catalog } from './catalog/catalog.ts';
import { Connection } from './client/connection.ts';
import { addressOf, lostConnection } from './client/server-error.ts';
import { awaitVisible, readExecuted } from './client/server-status.ts';
import { GtidSet } from './gtid-set.ts';
import type { LiveStart } from './live-start.ts';
import { type ServerOptions, START_AGAIN } from './options.ts';
import { type MySqlPosition, positionOf } from './position.ts';
import type { Standing } from './progress.ts';
import { ChunkQuery } from './snapshot/chunk-query.ts';
import { keyTypesOf } from './snapshot/key-sql.ts';
import { Snapshot } from './snapshot/snapshot.ts';

type Batch = SourceBatch<ChangeBatch, MySqlPosition>;

/** Long enough for a commit that is in the binlog to enter gtid_executed. */
const CATCH_UP_SECONDS = 5;

/** Copies tables from a server and follows its binlog, reconnecting when a connection is lost. */
export class LiveReader {
  readonly catalog: Catalog;
  readonly binlog: BinlogReader;
  readonly #snapshot: Snapshot;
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

  constructor(
    private readonly server: ServerOptions,
    private readonly context: SourceContext<MySqlPosition>,
    private readonly start: LiveStart,
  ) {
    const { catalog, position } = start;
    const { remaining = [], after, rows = 0 } = position.snapshot ?? {};
    this.catalog = catalog;
    this.#goal = start.executed;
    const files = serverFiles(server, context.signal);
    this.binlog = new BinlogReader(catalog, files, GtidSet.parse(position.gtids ?? ''), position.prepared);
    const progress = { remaining: remaining.map((name) => catalog.find(name)!), after, rows };
    this.#snapshot = new Snapshot(progress, new ChunkQuery(server, context.signal), server.chunkRows);
  }

  get snapshotStanding(): Standing['snapshot'] {
    const { remaining, rows } = this.#snapshot.progress;
    return (
      remaining[0] && {
        table: displayName(remaining[0].schema),
        rows,
        estimatedRows: this.start.estimatedRows,
      }
    );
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
    await this.binlog.detach();
  }

  async #step(): Promise<Batch> {
    const { binlog } = this;
    const snapshot = this.#snapshot;
    const reconnecting = !this.#control;
    const control = this.#control ?? (await this.#connect());
    const chunkReady = (): boolean => !binlog.midTransaction && snapshot.isReady(binlog.place);

    // Changes from before a lost connection are settled first, and are not waited upon.
    if (reconnecting && this.#decoded.length === 0) this.#decoded = binlog.takeChanges();
    if (this.#decoded.length === 0) {
      if (!binlog.midTransaction) await snapshot.fetch(control, binlog.gtids!);
      if (!chunkReady() && !(await binlog.read()))
        throw lostConnection(this.server, 'the server ended the dump');
      this.#decoded = binlog.takeChanges();
    }
    const records = await snapshot.admit(control, this.#decoded);
    this.#decoded = [];
    const holdWatermark = !snapshot.finished;
    if (binlog.midTransaction) return { records, holdWatermark, midTransaction: true };
    if (chunkReady()) records.push(this.#releaseChunk());

    const { remaining, after, rows } = snapshot.progress;
    const saved = snapshot.finished
      ? undefined
      : {
          remaining: remaining.map((table) => table.definition),
          after,
          keyTypes: keyTypesOf(remaining[0]!),
          rows,
        };
    const caughtUp = snapshot.finished && binlog.gtids!.contains(this.#goal!);
    return { records, holdWatermark, position: positionOf(binlog, this.catalog, saved), caughtUp };
  }

  #releaseChunk(): ChangeBatch {
    const rows = this.#snapshot.release();
    if (this.#snapshot.finished) {
      this.#snapshot.disconnect();
      const copied = formatCount(this.#snapshot.progress.rows, 'row');
      this.context.log.info(
        `Read ${copied} of ${formatCount(this.catalog.tables.length, 'table')}. Following the binlog.`,
      );
    }
    return rows;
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
    return control;
  }
}
