import type { HostClock } from '../operators/operator.ts';

/** The clock of one task loop, with the means to sleep and to yield. */
export interface LoopClock extends HostClock {
  /** Runs work during which no source is read. That time does not count towards idle timeouts. */
  busy<T>(work: () => Promise<T>): Promise<T>;
  /** Waits for `wake`, or until the given time. */
  sleepUntil(time: number): Promise<void>;
  /** Starts an interval timer that keeps the process alive. Returns a function that stops it. */
  every(intervalMs: number, tick: () => void): () => void;
  /** Yields to the event loop if this loop has used up its time slice. */
  yieldIfDue(): Promise<void> | undefined;
}
