import type { Plan } from '../runtime/plan.ts';
import type { Transport } from './lanes/transport.ts';
import type { LoopClock } from './loop-clock.ts';
import type { CheckpointTrigger } from './checkpoint-trigger.ts';

/** One end of a link between two lanes. Messages are copied, and keep their order. */
export interface Port {
  postMessage(message: unknown): void;
  on(event: 'message', listener: (message: unknown) => void): unknown;
}

export interface Workers {
  /** A port to each subtask except the leader's, followed by the ports of the workers that only serve the pool. */
  readonly ports: readonly (Port | undefined)[];
  stop(): Promise<void>;
}

/** All that an attempt takes from the machine, so that a simulation can stand in for it. */
export interface Platform {
  newClock(): LoopClock;
  /** Starts the workers, each of which runs `serveLane`. */
  startWorkers(plan: Plan, onDeath: (lane: number, error: Error) => void): Workers;
  /** Only a distributed plan has this. */
  readonly cluster?: {
    readonly trigger: CheckpointTrigger;
    readonly transport: Transport;
    /** Aborted when the cluster ends the attempt. */
    readonly cancelled: AbortSignal;
  };
}
