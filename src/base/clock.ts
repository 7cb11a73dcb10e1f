import { refusal } from './errors.ts';
import { show } from './user-code.ts';

/** Event time moves with the watermark, and processing time with the host's clock. */
export type Clock = 'event' | 'processing';

export function checkClock(clock: unknown): Clock {
  if (clock === 'event' || clock === 'processing') return clock;
  throw refusal(`The clock is ${show(clock)}. Give 'event' or 'processing'.`);
}
