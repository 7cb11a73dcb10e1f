import { END } from '../batch.ts';
import type { Progress } from '../stateful.ts';
import type { MatchPlan } from './match-operator.ts';
import { Matcher } from './matcher.ts';

/**
 * Drops events that cannot affect a pattern before they cross threads. It keeps any event that may be late at the
 * receiver, whose watermark can only be ahead of this sender's after idleness or a restore.
 */
export class EventFilter {
  readonly #matcher: Matcher;
  readonly #inEventTime: boolean;
  #watermark: number;

  constructor({ pattern, clock }: MatchPlan, restored: Progress | undefined) {
    // This matcher only evaluates conditions, so its callbacks are never called.
    this.#matcher = new Matcher(pattern, { addLink: () => 0, complete() {}, timeOut() {} });
    this.#inEventTime = clock === 'event';
    this.#watermark = restored?.watermark ?? -Infinity;
  }

  onMark(mark: number): void {
    this.#watermark = Number.isNaN(mark) ? END : Math.max(this.#watermark, mark);
  }

  drops(record: unknown, time: number): boolean {
    return (!this.#inEventTime || time > this.#watermark) && !this.#matcher.mayMatter(record);
  }
}
