import { TailraceError } from './errors.ts';
import { show } from './user-code.ts';

/** Event time moves with the watermark, and processing time with the host's clock. */
export type Clock = 'event' | 'processing';

export function checkClock(clock: unknown): Clock {
  if (clock === 'event' || clock === 'processing') return clock;
  throw new TailraceError('config', `The clock is ${show(clock)}. Give 'event' or 'processing'.`);
}

/** The range of a `Date`, within which sums of times and durations stay exact. */
export const MAX_TIME_MS = 8.64e15;

/** As a date, unless it is so near to zero that it is surely none. */
export function formatTime(ms: number): string {
  return Math.abs(ms) > 1e11 && Math.abs(ms) <= MAX_TIME_MS ? new Date(ms).toISOString() : String(ms);
}
