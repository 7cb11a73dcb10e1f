import type { HostClock } from '../operators/operator.ts';

/** The time of one loop, and its waiting. */
export interface LoopClock extends HostClock {
  /** Runs work during which no source is read. */
  busy<T>(work: () => Promise<T>): Promise<T>;
  /** Waits for `wake`, or until the given time. */
  sleepUntil(time: number): Promise<void>;
  /** Returns a function that ends it. Until then the process stays alive. */
  every(intervalMs: number, tick: () => void): () => void;
  /** Gives other work a turn, if this loop has had a long one. */
  yieldIfDue(): Promise<void> | undefined;
}
