import type { HostClock } from '../operators/operator.ts';
import type { Plan } from '../runtime/plan.ts';

/** The time of one loop, and its waiting. */
export interface LoopClock extends HostClock {
  /** Runs work during which no source is read. */
  busy<T>(work: () => Promise<T>): Promise<T>;
  /** Waits for `wake`, or until the given time. */
  sleepUntil(time: number): Promise<void>;
  /** Returns a function that ends it. Until then the process stays alive. */
  every(intervalMs: number, tick: () => void): () => void;
  /** Gives other work a turn, if this loop has had a long one. */
  breathe(): Promise<void> | undefined;
}

/** One end of a link between two lanes. Messages are copied, and keep their order. */
export interface Port {
  postMessage(message: unknown): void;
  on(event: 'message', listener: (message: unknown) => void): unknown;
}

export interface Workers {
  /** By lane, with none for lane 0. */
  readonly ports: readonly (Port | undefined)[];
  stop(): Promise<void>;
}

/** All that an attempt takes from the machine, so that a simulation can stand in for it. */
export interface Platform {
  newClock(): LoopClock;
  /** Starts the lanes after the first, each of which runs `serveLane`. */
  startWorkers(plan: Plan, onDeath: (lane: number, error: Error) => void): Workers;
}
