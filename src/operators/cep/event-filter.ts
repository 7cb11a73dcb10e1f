import { END } from '../batch.ts';
import type { Progress } from '../stateful.ts';
import type { MatchPlan } from './match-operator.ts';
import { Matcher } from './matcher.ts';

/**
 * Keeps events that cannot matter to a pattern from crossing threads. It lets through any that may be late there: the
 * receiver's watermark cannot pass this sender's, unless that has been idle or the step was restored ahead of it.
 */
export class EventFilter {
  readonly #matcher: Matcher;
  readonly #inEventTime: boolean;
  #watermark: number;

  constructor({ pattern, clock }: MatchPlan, restored: Progress | undefined) {
    // It is offered no event, so nothing has an effect.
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
