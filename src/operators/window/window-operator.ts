import { type Entry, NO_ENTRY } from '../../state/entry-trees.ts';
import type { Table } from '../../state/table.ts';
import type { OperatorContext } from '../operator.ts';
import { sided } from '../stateful.ts';
import type { Grid } from './assigners.ts';
import { type Contents, createContents, NOTHING } from './contents.ts';
import { dueTime, TriggerRunner } from './trigger-runner.ts';
import type { TriggerAction } from './triggers.ts';
import { type WindowPlan, WindowStepOperator } from './window-step.ts';

/**
 * Windows of every kind. A window is known by its start, and its last millisecond is `end - 1`. It fires
 * when its clock passes that, and it closes once the allowed lateness has passed too.
 */
export class WindowOperator extends WindowStepOperator {
  readonly #contents: Contents;
  readonly #trigger: TriggerRunner | undefined;
  /** The end of each open window, due when the window fires or closes. A global window has none. */
  readonly #ends: Table<number>;
  /** The last window that took a record, if it is the only one for its times and has no trigger. */
  #recentStart = NaN;
  #recentEnd = NaN;

  constructor(context: OperatorContext, plan: WindowPlan) {
    super(context, plan);
    const { windows, trigger, latenessMs, hasEventTime } = plan;
    const { clock } = windows;
    this.#contents = createContents(this.store, windows.shape, plan.fold, plan.evictor);
    this.#trigger =
      trigger &&
      new TriggerRunner(trigger, {
        step: this,
        clock,
        latenessMs,
        hasEventTime,
        endOf: (start) => (windows.bounded ? this.#ends.peek(this.#ends.find(start)) : Infinity),
        act: (action, start, end) => this.#act(action, start, end),
      });
    const shape = `${windows.shape} ${trigger ? 'with' : 'without'} a trigger`;
    this.#ends = this.store.table({ name: 'open windows', kind: 'window', shape });
    this.addAgenda({
      table: this.#ends,
      clock,
      noun: 'window',
      onDue: (entry, time) => this.#onDue(entry, time),
    });
  }

  protected onRecord(input: unknown, side: number): void {
    const record = this.plan.selectors.length === 1 ? input : sided(input, side);
    const { time } = this;
    // Most records go to a window that their key has already, and that is not about to fire.
    if (time >= this.#recentStart && time < this.#recentEnd && time > this.watermark) {
      const entry = this.#contents.table.find(this.#recentStart);
      if (entry !== NO_ENTRY) return this.#contents.add(entry, this.#recentStart, record, time);
    }
    this.#assign(record);
  }

  #assign(record: unknown): void {
    const { layout, clock, bounded } = this.plan.windows;
    const time = clock === 'event' && this.plan.hasEventTime ? this.time : this.now;
    if (time === -Infinity && bounded) return this.emitLate(record);
    const accepted =
      'gapOf' in layout
        ? this.#addToSession(record, time, time + layout.gapOf(record))
        : this.#addToGrid(record, time, layout);
    if (!accepted) this.emitLate(record);
  }

  /** False if the record is late. One that lies between two windows is not, until the watermark has passed it. */
  #addToGrid(record: unknown, time: number, grid: Grid): boolean {
    let accepted: boolean | undefined;
    for (
      let start = grid.lastStart(time), end;
      (end = grid.endOf(start)) > time;
      start -= grid.sliding.slideMs
    ) {
      const entry = this.#contents.table.find(start);
      const isNew = entry === NO_ENTRY && end < Infinity && this.#ends.find(start) === NO_ENTRY;
      if (isNew && this.isClosed(end)) accepted ??= false;
      else {
        if (isNew) this.#open(this.#ends.insert(start, end), end);
        this.#add(entry, record, time, start, end);
        accepted = true;
      }
      if (grid.sliding) continue;
      if (!this.#trigger && this.plan.windows.clock === 'event') {
        this.#recentStart = start;
        this.#recentEnd = end;
      }
      break;
    }
    return accepted ?? !this.hasPassed(time + this.plan.latenessMs);
  }

  /** Sessions that touch become one, so those of a key lie apart, in the order of their starts. */
  #addToSession(record: unknown, time: number, ownEnd: number): boolean {
    const ends = this.#ends;
    const before = ends.floor(time);
    const joins = before !== NO_ENTRY && ends.peek(before) >= time;
    const start = joins ? (ends.namespaceOf(before) as number) : time;
    const oldEnd = joins ? ends.peek(before) : -Infinity;
    let end = Math.max(ownEnd, oldEnd);
    let merged = joins && end > oldEnd;
    for (
      let next;
      (next = ends.ceiling(start + 1)) !== NO_ENTRY && (ends.namespaceOf(next) as number) <= end;
      merged = true
    ) {
      end = Math.max(end, ends.peek(next));
      this.#absorb(next, start);
    }
    if (!joins && !merged && this.hasPassed(end - 1 + this.plan.latenessMs)) return false;
    if (end > oldEnd) this.#open(ends.put(start, end), end);
    if (merged) this.#trigger?.onMerge(start, end);
    this.#add(this.#contents.table.find(start), record, time, start, end);
    return true;
  }

  #absorb(session: Entry, into: number): void {
    const { table } = this.#contents;
    const from = this.#ends.namespaceOf(session) as number;
    const later = table.find(from);
    if (later !== NO_ENTRY) {
      const earlier = table.find(into);
      table.put(
        into,
        earlier === NO_ENTRY
          ? table.peek(later)
          : this.#contents.merge(table.peek(earlier), table.peek(later)),
      );
      table.remove(later);
    }
    this.#trigger?.absorb(from, into);
    this.#ends.remove(session);
  }

  #open(entry: Entry, end: number): void {
    const firesAtEnd = !this.#trigger && !this.hasPassed(end - 1);
    this.#ends.setDue(
      entry,
      dueTime(firesAtEnd ? end - 1 : end - 1 + this.plan.latenessMs, this.plan.windows.clock),
    );
  }

  #add(entry: Entry, record: unknown, time: number, start: number, end: number): void {
    this.#contents.add(entry, start, record, time);
    if (this.#trigger) this.#trigger.onRecord(record, start, end);
    else if (this.hasPassed(end - 1)) this.#act('fire', start, end);
  }

  #onDue(entry: Entry, due: number): void {
    const { clock } = this.plan.windows;
    const start = this.#ends.namespaceOf(entry) as number;
    const end = this.#ends.peek(entry);
    const lastMoment = end - 1 + this.plan.latenessMs;
    const closes = due >= dueTime(lastMoment, clock);
    if (!this.#trigger && due === dueTime(end - 1, clock))
      this.#act(closes ? 'fire-and-purge' : 'fire', start, end);
    if (!closes) return this.#ends.setDue(entry, lastMoment);
    this.#trigger?.onClose(lastMoment, start, end);
    this.#act('purge', start, end);
    if (!('gapOf' in this.plan.windows.layout)) this.closeForGood(end);
    this.#ends.remove(entry);
  }

  #act(action: TriggerAction, start: number, end: number): void {
    if (action === undefined) return;
    const { table } = this.#contents;
    const entry = table.find(start);
    if (entry === NO_ENTRY) return;
    if (action !== 'purge') this.#emitResult(this.#contents.fire(entry, action !== 'fire'), start, end);
    // An evictor may have emptied the window already.
    if (action !== 'fire') table.remove(this.plan.evictor ? table.find(start) : entry);
  }

  #emitResult(value: unknown, start: number, end: number): void {
    if (value === NOTHING) return;
    const { whole, windows } = this.plan;
    const { key } = this.store.keys;
    const time = windows.bounded && windows.clock === 'event' ? end - 1 : this.time;
    if (!whole) return this.emit(windows.bounded ? { key, start, end, value } : { key, value }, time);
    const { watermark, now } = this;
    this.emitAll(
      whole(
        value as unknown[],
        windows.bounded ? { key, start, end, watermark, now } : { key, watermark, now },
      ),
      time,
    );
  }
}
