import pLimit from 'p-limit';
import { inTurn } from '../base/concurrency.ts';
import { located, TailraceError } from '../base/errors.ts';
import { formatCount } from '../base/format.ts';
import type { Logger } from '../base/log.ts';
import type { Step } from '../replication/contracts/staged.ts';
import { attributeToTable } from '../replication/contracts/table-fault.ts';
import {
  DamagedFile,
  retryIfDamaged,
  type SinkUpkeep,
  type WriterView,
} from '../replication/contracts/table-sink.ts';
import { displayName, tableId, type TableName, type TableSchema } from '../table/schema.ts';

/** What a format does to keep one table in shape. `Upkeep` says when. */
export interface TableMaintenance {
  /** As the lake has it. */
  readonly name: TableName;
  /** The most sorted runs that any one key can lie in. */
  readonly mostRuns: number;
  /** With more runs than this, the table is behind. */
  readonly stallAboveRuns: number;
  /** Runs the commit of these steps, while no compaction commits. */
  commit<T>(steps: readonly Step[], publish: () => Promise<T>): Promise<T>;
  /** Expires and compacts for a while. `source` may have options for the table. */
  turn(source: TableSchema | undefined, signal: AbortSignal): Promise<'absent' | 'due' | 'idle'>;
  /** Deletes the files from before a time that nothing names, apart from those that are spared. Returns how many. */
  sweep(beforeMs: number, isSpared: (key: string) => boolean): Promise<number>;
}

/** A younger file may be part of a commit that another process is about to make. */
const ORPHAN_AGE_MS = 24 * 3_600_000;
/** How many tables are compacted or expired at once. */
const MAX_CONCURRENT_TABLES = 8;
/** A bucket with more sorted runs than this is hardly readable, so it pauses the input whatever the other tables need. */
const MOST_RUNS = 1000;
/** Tags and snapshots also expire in a table that gets no commits. */
const IDLE_TURN_MS = 3_600_000;

/** The upkeep of a sink's tables during one attempt. Its committer starts the work, and its writer waits for it. */
export class Upkeep<Maintenance extends TableMaintenance = TableMaintenance> implements SinkUpkeep {
  readonly startedMs = Date.now();
  readonly concurrencyLimit = pLimit(MAX_CONCURRENT_TABLES);
  firstFailure: TailraceError | undefined;
  readonly #tables = new Map<string, TableUpkeep<Maintenance>>();
  readonly #waiting: (() => void)[] = [];
  readonly #idleTurns = setInterval(
    () => this.#tables.forEach((table) => table.startIfIdle()),
    IDLE_TURN_MS,
  ).unref();

  constructor(
    readonly log: Logger,
    private readonly maintenanceOf: (name: TableName) => Maintenance,
  ) {}

  /** Called after each turn of any table. */
  noteProgress(): void {
    for (const wake of this.#waiting.splice(0)) wake();
  }

  of(name: TableName): TableUpkeep<Maintenance> {
    const id = tableId(name);
    if (!this.#tables.has(id)) this.#tables.set(id, new TableUpkeep(name, this.maintenanceOf(name), this));
    return this.#tables.get(id)!;
  }

  open(name: TableName, writer: WriterView, source: TableSchema | undefined): void {
    this.of(name).open(writer, source);
  }

  /** Resolves when the input may go on, or rejects if upkeep has failed. Undefined if all is well. */
  catchUp(): Promise<void> | undefined {
    return this.#failure || this.#holdsInput() ? this.#while(() => this.#holdsInput()) : undefined;
  }

  settle(): Promise<void> {
    return this.#while(() => [...this.#tables.values()].some(({ isWorking }) => isWorking));
  }

  async stop(): Promise<void> {
    clearInterval(this.#idleTurns);
    await Promise.all([...this.#tables.values()].map((table) => table.stop()));
  }

  get #failure(): TailraceError | undefined {
    for (const table of this.#tables.values()) this.firstFailure ??= table.damage;
    return this.firstFailure;
  }

  /** All tables share one input, so one that is behind pauses it only if no other could go on. */
  #holdsInput(): boolean {
    let [isAnyBehind, isAnyAhead] = [false, false];
    for (const table of this.#tables.values()) {
      if (table.isBehind && table.mostRuns > MOST_RUNS) return true;
      isAnyBehind ||= table.isBehind;
      isAnyAhead ||= table.isOpen && !table.isBehind;
    }
    return isAnyBehind && !isAnyAhead;
  }

  async #while(holds: () => boolean): Promise<void> {
    while (!this.#failure && holds()) await new Promise<void>((wake) => this.#waiting.push(wake));
    if (this.#failure) throw this.#failure;
  }
}

/** Expires, compacts and sweeps one table, behind its commits. */
class TableUpkeep<Maintenance extends TableMaintenance> {
  #source: TableSchema | undefined;
  #isDue = false;
  #isCommitting = false;
  #working: Promise<void> | undefined;
  #stop = new AbortController();
  /** Undefined until all that the restored checkpoint has pending is published. */
  #writer: WriterView | undefined;
  #damage: TailraceError | undefined;
  #sweptMs: number | undefined;

  constructor(
    private readonly table: TableName,
    readonly maintenance: Maintenance,
    private readonly all: Upkeep,
  ) {}

  get #name(): string {
    return displayName(this.maintenance.name);
  }

  get isWorking(): boolean {
    return this.#working !== undefined;
  }

  get mostRuns(): number {
    return this.maintenance.mostRuns;
  }

  get isBehind(): boolean {
    return this.isWorking && this.mostRuns > this.maintenance.stallAboveRuns;
  }

  get isOpen(): boolean {
    return this.#writer !== undefined;
  }

  /** The error for a damaged file, unless a resync is replacing that file. */
  get damage(): TailraceError | undefined {
    if (this.#damage && this.#writer?.isResyncing()) this.#damage = undefined;
    return this.#writer && this.#damage;
  }

  /** Runs the commit of these steps, while no compaction commits. */
  async commit<T>(steps: readonly Step[], publish: () => Promise<T>): Promise<T> {
    this.#isCommitting = true;
    if (steps.some(({ kind }) => kind !== 'write')) await this.stop();
    return this.maintenance.commit(steps, publish).finally(() => (this.#isCommitting = false));
  }

  /** The writer has found the table to be its own. */
  open(writer: WriterView, source: TableSchema | undefined): void {
    this.#writer = writer;
    this.start(source);
  }

  /** It leaves a table alone during a commit, which starts upkeep anyway, and may forbid other work beside it. */
  startIfIdle(): void {
    if (!this.#isCommitting) this.start(this.#source);
  }

  /** `source` may have options of its own. */
  start(source: TableSchema | undefined): void {
    this.#source = source;
    this.#isDue = true;
    this.#working ??= this.#work(this.#stop.signal);
  }

  /** Cancels the running work. Nothing touches the table afterwards, until `start`. */
  async stop(): Promise<void> {
    this.#stop.abort();
    await this.#working;
    this.#stop = new AbortController();
    this.#damage = undefined;
  }

  async #work(signal: AbortSignal): Promise<void> {
    const { all } = this;
    try {
      do {
        await inTurn(all.concurrencyLimit, signal, () => this.#turn(signal));
        all.noteProgress();
      } while (this.#isDue);
    } catch (error) {
      if (error instanceof DamagedFile) this.#damage = this.#explained(error);
      else if (!signal.aborted) all.firstFailure ??= this.#explained(error);
    }
    this.#working = undefined;
    all.noteProgress();
  }

  async #turn(signal: AbortSignal): Promise<void> {
    this.#isDue = false;
    const outcome = await retryIfDamaged(() => this.maintenance.turn(this.#source, signal));
    if (outcome === 'due') this.#isDue = true;
    if (outcome !== 'absent' && this.#writer && Date.now() >= (this.#sweptMs ?? 0) + ORPHAN_AGE_MS)
      await this.#sweep(this.#writer);
  }

  /** Only files from before the last sweep are deleted, so a fenced run that wakes up deletes none of its successor's. */
  async #sweep(writer: WriterView): Promise<void> {
    const { startedMs, log } = this.all;
    const beforeMs = Math.min(Date.now() - ORPHAN_AGE_MS, this.#sweptMs ?? startedMs);
    this.#sweptMs = Date.now();
    try {
      const count = await this.maintenance.sweep(beforeMs, (key) => writer.needs(key));
      if (count > 0) log.info(`${this.#name}: deleted ${formatCount(count, 'file')} that nothing names.`);
    } catch (error) {
      if (!(error instanceof DamagedFile)) throw error;
      log.warn(`${this.#name}: the files of failed commits stay for another day, because ${error.fault}.`);
    }
  }

  #explained(error: unknown): TailraceError {
    const { kind, message, cause } = located(`the upkeep of ${this.#name}`, error);
    const remedy =
      kind === 'unsupported' ? ' To leave compaction to another engine, set write-only to true.' : '';
    return attributeToTable(new TailraceError(kind, message + remedy, { cause }), 'sink', this.table);
  }
}
