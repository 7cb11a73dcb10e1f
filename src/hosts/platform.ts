import type { HostClock } from '../operators/operator.ts';
import type { Network } from '../runtime/exchange/channel.ts';
import type { Plan } from '../runtime/plan.ts';
import type { LaneRunner } from './lanes/lane-runner.ts';
import type { Pace } from './pace.ts';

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
  /** By seat, with none for the leader's. Workers that only run errands follow. */
  readonly ports: readonly (Port | undefined)[];
  stop(): Promise<void>;
}

/** How a cluster carries the parcels and barriers of a seat that is a process of its own. */
export interface Transport extends Network {
  /** How long a parcel that is not full may wait for more. */
  readonly lingerMs: number;
  /** The seat takes parcels and barriers from now on. The next barrier is of the checkpoint after `restoredId`. */
  connect(runner: LaneRunner, restoredId: number): void;
  /** Every parcel that goes before the barrier has been sent. */
  pass(): void;
  disconnect(): void;
}

/** All that an attempt takes from the machine, so that a simulation can stand in for it. */
export interface Platform {
  newClock(): LoopClock;
  /** Starts the workers, each of which runs `serveLane`. */
  startWorkers(plan: Plan, onDeath: (lane: number, error: Error) => void): Workers;
  /** For a distributed plan. */
  readonly cluster?: {
    readonly pace: Pace;
    readonly transport: Transport;
    /** Aborted when the cluster ends the attempt. */
    readonly cancelled: AbortSignal;
  };
}
