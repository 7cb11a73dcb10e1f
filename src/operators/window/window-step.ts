import { formatTime } from '../../base/format.ts';
import type { Fold } from '../../state/kinds/fold.ts';
import { END } from '../batch.ts';
import type { OperatorContext } from '../operator.ts';
import { type KeySelectors, type Progress, StatefulOperator } from '../stateful.ts';
import type { Windows } from './assigners.ts';
import type { Evictor } from './evictors.ts';
import type { Trigger } from './triggers.ts';

export interface WindowPlan {
  readonly selectors: KeySelectors;
  readonly windows: Windows;
  readonly latenessMs: number;
  readonly hasEventTime: boolean;
  /** Undefined for the time trigger, which needs no state of its own. */
  readonly trigger: Trigger<unknown> | undefined;
  readonly evictor: Evictor<unknown> | undefined;
  /** A fold, or a function of all of a window's records. */
  readonly fold: Fold | undefined;
  readonly whole: ((records: readonly unknown[], window: object) => unknown) | undefined;
}

/**
 * Tracks which windows are closed. Usually the watermark decides. But a purged window must not reopen in a later run
 * with more input or a longer lateness, since its result would be wrong.
 */
export abstract class WindowStepOperator extends StatefulOperator {
  /** The highest end of a window that the watermark has closed. */
  #closedThrough = -Infinity;
  /** The ends of the windows that the end of input has closed. */
  #closedEarly = new Set<number>();

  constructor(
    context: OperatorContext,
    protected readonly plan: WindowPlan,
  ) {
    super(context, plan.selectors);
  }

  override saveProgress(): Progress {
    const progress = super.saveProgress();
    for (const end of this.#closedEarly) {
      if (end - 1 + this.plan.latenessMs > progress.watermark) continue;
      this.#closedEarly.delete(end);
      this.#closedThrough = Math.max(this.#closedThrough, end);
    }
    return { ...progress, closedThrough: this.#closedThrough, closedEarly: [...this.#closedEarly] };
  }

  override resume(progress: Progress): void {
    super.resume(progress);
    this.#closedThrough = progress.closedThrough!;
    this.#closedEarly = new Set(progress.closedEarly);
  }

  /** On the processing clock a record is never late. */
  protected hasPassed(time: number): boolean {
    return time <= this.watermark && this.plan.windows.clock === 'event';
  }

  protected isClosed(end: number): boolean {
    return (
      this.hasPassed(end - 1 + this.plan.latenessMs) || end <= this.#closedThrough || this.isClosedEarly(end)
    );
  }

  protected isClosedEarly(end: number): boolean {
    return this.#closedEarly.size > 0 && this.#closedEarly.has(end);
  }

  /** Whether the watermark has closed a window that ends at this time or later. */
  protected hasClosedFrom(time: number): boolean {
    return time <= this.#closedThrough;
  }

  /** Handles a record that belongs in a closed window. */
  protected checkMissed(start: number, end: number): void {
    if (this.stopsIfLate)
      throw this.missedResult(`The window from ${formatTime(start)} to ${formatTime(end)}`);
  }

  /** `value` is the result of the fold, or without one the records. */
  protected emitResult(value: unknown, start: number, end: number): void {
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

  protected closeForGood(end: number): void {
    if (this.plan.windows.clock === 'processing') return;
    if (this.watermark === END) this.#closedEarly.add(end);
    else if (end > this.#closedThrough) this.#closedThrough = end;
  }
}
