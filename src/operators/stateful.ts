import { type Clock, formatTime } from '../base/clock.ts';
import { TailraceError } from '../base/errors.ts';
import { iterable, settled, show, userFailure } from '../base/user-code.ts';
import type { Entry } from '../state/entry-trees.ts';
import type { Key } from '../state/keys.ts';
import { LOOKAHEAD, Lookahead } from '../state/lookahead.ts';
import { StateStore } from '../state/store.ts';
import type { Table } from '../state/table.ts';
import { type Batch, BATCH_RECORDS, BatchBuilder, EMPTY_BATCH, END, LATE_PORT, MAIN_PORT } from './batch.ts';
import type { Lifecycle, Operator, OperatorContext } from './operator.ts';
import { Tally } from './tally.ts';

/** For each side of a step, what gives a record's key. Undefined for a side that has none. */
export type KeySelectors = readonly (((record: never) => Key) | undefined)[];

/** A record of a step with two inputs, where it must say which it came from. */
export function sided(record: unknown, side: number): object {
  return side === 0 ? { left: record } : { right: record };
}

/** A table whose entries fall due. */
export interface Agenda {
  readonly table: Table<unknown>;
  readonly clock: Clock;
  /** What messages call an entry. */
  readonly noun: string;
  /** The end of input makes every entry due, unless this is set. */
  readonly outlivesInput?: boolean;
  /** Called under the entry's key. It must remove the entry, or set another due time. */
  onDue(entry: Entry, time: number): void;
}

/** What a step saves beside its tables. */
export interface Progress {
  readonly watermark: number;
  readonly latest: number;
  readonly late: number;
  /** For windows. */
  readonly closedThrough?: number;
  readonly closedEarly?: readonly number[];
}

/**
 * A step with state. This class owns the order of things: records, watermarks and due entries, each under
 * its key, with output handed on in bounded batches. A subclass declares tables and says what a record does.
 */
export abstract class StatefulOperator implements Operator {
  readonly store = new StateStore();
  watermark = -Infinity;
  /** Processing time. It stands still during a batch. */
  now = -Infinity;
  /** The event time of the current record or timer. Not finite if there is none. */
  time = NaN;
  /** False between batches, when no callback of the user's can be running. */
  running = false;
  /** The end of input is making entries due on this clock. */
  #finishing: Clock | undefined;
  readonly #main: BatchBuilder | undefined;
  readonly #outputs: Map<string, BatchBuilder>;
  readonly #builders: BatchBuilder[];
  readonly #late: Tally;
  readonly #agendas: Record<Clock, Agenda[]> = { event: [], processing: [] };
  /** The watermark that a later run starts from. Never `END`. */
  #resumeAt = -Infinity;
  /** The furthest that event time has come, for output that has no time of its own. */
  #latest = -Infinity;
  /** Generators that callbacks returned. They are read before anything else happens. */
  readonly #unread: { items: Iterable<unknown>; time: number }[] = [];
  /** Something must be handed on or fired before the next record. */
  #interrupted = false;
  #index = 0;
  readonly #lookahead = new Lookahead(this.store);
  /** The records up to here have their keys in the lookahead. */
  #aheadUntil = 0;
  #firing: { agenda: Agenda; time: number } | undefined;

  constructor(
    protected readonly context: OperatorContext,
    private readonly selectors: KeySelectors,
    private readonly lifecycle: Lifecycle = {},
  ) {
    this.#outputs = new Map(Array.from(context.ports, (port) => [port, new BatchBuilder(port)]));
    this.#builders = [...this.#outputs.values()];
    this.#main = this.#outputs.get(MAIN_PORT);
    this.#late = new Tally(context, `Step "${context.step.id}"`, 'late');
  }

  protected abstract onRecord(record: unknown, side: number): void;

  open(): void | Promise<void> {
    return this.lifecycle.open?.(this.context.step);
  }

  close(): void | Promise<void> {
    return this.lifecycle.close?.();
  }

  get progress(): Progress {
    return { watermark: this.#resumeAt, latest: this.#latest, late: this.#late.count };
  }

  /** Called after the tables are restored, and before `open`. */
  resume({ watermark, latest, late }: Progress): void {
    this.watermark = this.#resumeAt = watermark;
    this.#latest = latest;
    this.#late.count = late;
  }

  /** `time`, for the user's code. */
  get eventTime(): number {
    if (Number.isFinite(this.time)) return this.time;
    throw new TailraceError(
      'config',
      'it read ctx.time, and there is no event time. Give the source a time option, or use ctx.now.',
    );
  }

  get wakeAt(): number {
    return earliest(this.#agendas.processing, Infinity)?.table.schedule.nextTime ?? Infinity;
  }

  *process(batch: Batch, side: number): Iterable<Batch> {
    const { records, marks } = batch;
    const { event, processing } = this.#agendas;
    this.now = this.context.clock.now();
    this.#index = this.#aheadUntil = 0;
    this.running = true;
    try {
      if (earliest(processing, this.now)) yield* this.#fire(processing, this.now);
      for (let next = 0; next <= marks.length; next += 2) {
        const until = next < marks.length ? marks[next]! : records.length;
        while (this.#feed(batch, until, side)) {
          yield* this.#handOn();
          this.#index++;
          if (earliest(processing, this.now)) yield* this.#fire(processing, this.now);
        }
        if (next === marks.length) break;
        const mark = marks[next + 1]!;
        if (mark > this.watermark) {
          this.watermark = mark;
          if (mark === END) yield* this.#finish();
          else {
            this.#resumeAt = mark;
            if (mark >= this.#latest) this.#latest = mark + 1;
            if (earliest(event, mark)) yield* this.#fire(event, mark);
          }
        }
        for (const builder of this.#builders) builder.mark(mark);
      }
    } catch (error) {
      throw userFailure(`Step "${this.context.step.id}" failed on ${this.subject(records)}`, error);
    }
    this.running = false;
    this.store.keys.deselect();
    for (const builder of this.#builders) if (!builder.empty) yield builder.take();
  }

  /** At equal times, agendas take turns in the order in which they were added. */
  addAgenda(agenda: Agenda): void {
    this.#agendas[agenda.clock].push(agenda);
  }

  /** Says whether a timer may be set, and sees to it that one whose time has come does not wait for the next batch. */
  admitTimer(time: number, clock: Clock): boolean {
    if (clock === 'processing' && time <= this.now) this.#interrupted = true;
    // A heartbeat would never let the job finish.
    return !(clock === 'processing' && this.#finishing === 'processing');
  }

  protected emit(record: unknown, time: number): void {
    if (!this.#main) {
      throw new TailraceError(
        'config',
        'it returned a record, and its main output leads to no sink. Add .to(name, sink).',
      );
    }
    if (this.#main.add(record, Number.isFinite(time) ? time : this.#latest)) this.#interrupted = true;
  }

  protected emitTo(port: string, record: unknown): void {
    const time = Number.isFinite(this.time) ? this.time : this.#latest;
    if (this.#outputs.get(port)?.add(record, time)) this.#interrupted = true;
  }

  /** Emits what a user's callback returned. A generator is read only as fast as the consumers accept. */
  protected emitAll(returned: unknown, time: number): void {
    if (returned === undefined) return;
    if (Array.isArray(returned) && this.#unread.length === 0) {
      for (const record of returned) this.emit(this.detach(settled(record)), time);
    } else {
      this.#unread.push({ items: iterable(returned), time });
      this.#interrupted = true;
    }
  }

  /** Makes a record of the user's independent of the step's state. */
  protected detach(record: unknown): unknown {
    return record;
  }

  protected emitLate(record: unknown): void {
    this.emitTo(LATE_PORT, record);
    this.#late.add(record, () => this.#whyLate());
  }

  #whyLate(): string {
    const { time, watermark } = this;
    if (time === -Infinity) return 'it was emitted before its step had seen any event time.';
    const cause =
      time > watermark
        ? "the end of an earlier run's input closed its window."
        : `the watermark had reached ${formatTime(watermark)}. A higher maxDelay waits longer.`;
    return `its time is ${formatTime(time)}, and ${cause}`;
  }

  /** Runs records up to `until`. Returns true if it stopped early, with the index still at the last one run. */
  #feed({ records, times }: Batch, until: number, side: number): boolean {
    const { keys } = this.store;
    const keyOf = this.selectors[side] as ((record: unknown) => Key) | undefined;
    for (; this.#index < until; this.#index++) {
      const record = records[this.#index];
      const time = (this.time = times ? times[this.#index]! : NaN);
      if (time > this.#latest) this.#latest = time;
      if (keyOf) this.#selectKey(records, keyOf);
      else keys.deselect();
      this.onRecord(record, side);
      if (this.#interrupted) return true;
    }
    return false;
  }

  #selectKey(records: readonly unknown[], keyOf: (record: unknown) => Key): void {
    const lookahead = this.#lookahead;
    if (this.#index === this.#aheadUntil) {
      const first = this.#index;
      this.#aheadUntil = Math.min(first + LOOKAHEAD, records.length);
      // The index moves along, so that an error names its record.
      for (; this.#index < this.#aheadUntil; this.#index++)
        lookahead.set(this.#index - first, keyOf(records[this.#index]));
      lookahead.preload(this.#aheadUntil - first);
      this.#index = first;
    }
    lookahead.select(this.#index % LOOKAHEAD);
  }

  *#fire(agendas: readonly Agenda[], through: number): Iterable<Batch> {
    while (this.#fireSome(agendas, through)) {
      // Entries that give no output must let the host breathe too.
      if (this.#interrupted) yield* this.#handOn();
      else yield EMPTY_BATCH;
    }
    this.#firing = undefined;
  }

  /** Returns true if it stopped early. */
  #fireSome(agendas: readonly Agenda[], through: number): boolean {
    for (let agenda, count = 1; (agenda = earliest(agendas, through)); count++) {
      const { next: entry, nextTime: time } = agenda.table.schedule;
      const inEventTime = agenda.clock === 'event' && Number.isFinite(time);
      this.time = inEventTime ? time : this.#latest;
      this.#firing = { agenda, time };
      agenda.table.selectKeyOf(entry);
      agenda.onDue(entry, time);
      if (this.#interrupted || count === BATCH_RECORDS) return true;
    }
    return false;
  }

  /** Nothing more will come, so whatever waits for either clock fires now. */
  *#finish(): Iterable<Batch> {
    const ending = (clock: Clock): Agenda[] =>
      this.#agendas[clock].filter(({ outlivesInput }) => !outlivesInput);
    const [event, processing] = [ending('event'), ending('processing')];
    while (earliest([...event, ...processing], END)) {
      this.#finishing = 'event';
      yield* this.#fire(event, END);
      this.#finishing = 'processing';
      yield* this.#fire(processing, END);
    }
    this.#finishing = undefined;
  }

  *#handOn(): Iterable<Batch> {
    for (const { items, time } of this.#unread) {
      for (const record of items) {
        this.emit(this.detach(settled(record)), time);
        for (const builder of this.#builders) if (builder.full) yield builder.take();
      }
    }
    this.#unread.length = 0;
    this.#interrupted = false;
    for (const builder of this.#builders) if (builder.full) yield builder.take();
  }

  /** What failed, for the message. */
  protected subject(records: readonly unknown[]): string {
    if (!this.#firing) return `the record ${show(records[this.#index])}`;
    const { agenda, time } = this.#firing;
    return `the ${agenda.noun} of the key ${show(this.store.keys.key)} that is due at ${formatTime(time)}`;
  }
}

/** The agenda with the first entry that is due by `time`. */
function earliest(agendas: readonly Agenda[], time: number): Agenda | undefined {
  let found: Agenda | undefined;
  for (const agenda of agendas) {
    const { nextTime } = agenda.table.schedule;
    if (nextTime < time || (nextTime === time && !found)) {
      found = agenda;
      time = nextTime;
    }
  }
  return found;
}
