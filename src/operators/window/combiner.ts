import { keptKey, type Key, keyId } from '../../state/keys.ts';
import { isMergeable, type Fold } from '../../state/kinds/fold.ts';
import { SlotIndex } from '../../state/table/slot-index.ts';
import { END } from '../batch.ts';
import type { Progress } from '../stateful.ts';
import { type Grid, isGrid } from './assigners.ts';
import type { WindowPlan } from './window-step.ts';

/** The accumulator of some records of one key and pane, which the sending thread has pre-aggregated. */
export class Combined {
  constructor(
    readonly key: Key,
    readonly accumulator: unknown,
  ) {}
}

/** The keys of one pane, by slot from 1, each with its accumulator and the time of its latest record. */
interface Pane {
  readonly slots: SlotIndex;
  readonly keys: Key[];
  readonly accumulators: unknown[];
  readonly times: number[];
}

const MAX_CELLS = 2 ** 18;

/** Whether these windows can be pre-aggregated, because they need only a pane's accumulator and not its records. */
export function combines({ windows, fold, trigger, evictor, selectors }: WindowPlan): boolean {
  const isEventTimeGrid = windows.bounded && windows.clock === 'event' && isGrid(windows.layout);

  return isEventTimeGrid && isMergeable(fold) && !trigger && !evictor && selectors.length === 1;
}

/** Returns a plan that accepts `Combined` accumulators as well as records. */
export function takingCombined(plan: WindowPlan): WindowPlan {
  const [fold, keyOf] = [plan.fold!, plan.selectors[0]!];
  return {
    ...plan,
    selectors: [(record: unknown) => (record instanceof Combined ? record.key : keyOf(record as never))],
    fold: {
      ...fold,
      first: (record) => (record instanceof Combined ? record.accumulator : fold.first(record)),
      add: (sum, record) =>
        record instanceof Combined ? fold.merge!(sum, record.accumulator) : fold.add(sum, record),
    },
  };
}

/**
 * Folds records before they go to the thread of their key. It takes only those that are surely on time there: the
 * receiver's watermark cannot pass this sender's, unless that has been idle or the step was restored ahead of it.
 * It decides by pane and not by record, so that no record overtakes earlier ones of its pane that wait here.
 */
export class Combiner {
  size = 0;
  /** The panes by their start. All times in a pane belong to the same windows. */
  readonly #panes = new Map<number, Pane>();
  readonly #grid: Grid;
  readonly #fold: Fold;
  /** A pane is pre-aggregated only if its first window fires after this watermark. */
  #floor: number;
  /** The lowest watermark that fires a window with one of the held accumulators. */
  #dueAt = END;
  #last: { from: number; to: number; pane: Pane } | undefined;

  constructor({ windows, fold }: WindowPlan, restored: Progress | undefined) {
    this.#grid = windows.layout as Grid;
    this.#fold = fold!;
    const { watermark = -Infinity, closedThrough = -Infinity, closedEarly = [] } = restored ?? {};
    this.#floor = closedEarly.reduce(
      (highest, end) => Math.max(highest, end),
      Math.max(watermark, closedThrough),
    );
  }

  get isFull(): boolean {
    return this.size >= MAX_CELLS;
  }

  /** Whether the accumulators must be sent before this mark. */
  isDueAt(mark: number): boolean {
    return this.size > 0 && !(mark < this.#dueAt);
  }

  onMark(mark: number): void {
    this.#floor = Number.isNaN(mark) ? END : Math.max(this.#floor, mark);
  }

  /** False if the record must go as it is. */
  add(key: Key, record: unknown, time: number): boolean {
    const last = this.#last;
    const pane = last && time >= last.from && time < last.to ? last.pane : this.#paneAt(time);
    if (!pane) return false;
    const { slots, keys, accumulators, times } = pane;
    const id = keyId(key);
    const slot = slots.get(id);
    if (slot !== 0) {
      if (time > times[slot]!) times[slot] = time;
      accumulators[slot] = this.#fold.add(accumulators[slot], record);
    } else {
      slots.add(id, accumulators.push(this.#fold.first(record)) - 1);
      keys.push(keptKey(key));
      times.push(time);
      this.size++;
    }
    return true;
  }

  take(give: (key: Key, accumulator: unknown, time: number) => void): void {
    for (const { keys, accumulators, times } of this.#panes.values())
      for (let slot = 1; slot < keys.length; slot++) give(keys[slot]!, accumulators[slot], times[slot]!);
    this.#panes.clear();
    [this.size, this.#dueAt, this.#last] = [0, END, undefined];
  }

  /** Returns undefined for a time between two windows, or if one of the pane's windows may have fired. */
  #paneAt(time: number): Pane | undefined {
    if (!Number.isFinite(time)) return undefined;
    const grid = this.#grid;
    const lastStart = grid.lastStart(time);
    let [from, to] = [lastStart, grid.endOf(lastStart)];
    if (to <= time) return undefined;
    let firstEnd = to;
    if (grid.sliding) {
      const { sizeMs, slideMs } = grid.sliding;
      firstEnd = grid.lastStart(time - sizeMs) + slideMs + sizeMs;
      [from, to] = [Math.max(lastStart, firstEnd - slideMs), Math.min(lastStart + slideMs, firstEnd)];
    }
    if (firstEnd - 1 <= this.#floor) return undefined;
    const pane = this.#panes.get(from) ?? {
      slots: new SlotIndex(),
      keys: [0],
      accumulators: [0],
      times: [NaN],
    };
    this.#panes.set(from, pane);
    this.#dueAt = Math.min(this.#dueAt, firstEnd - 1);
    this.#last = { from, to, pane };
    return pane;
  }
}
