import type { Cut } from '../runtime/checkpoints/checkpoint.ts';
import type { LoopClock } from './loop-clock.ts';

/** Says when a checkpoint is cut, and when it counts. */
export interface CheckpointTrigger {
  readonly isDue: boolean;
  /** How many checkpoints may have begun at the sources before one is due here. */
  readonly maxUnderWay: number;
  /** `wake` is called when one becomes due. Returns a function that ends it. */
  start(wake: () => void): () => void;
  /** Makes one due as soon as can be. */
  triggerNow(): void;
  /** Takes the cut that was due. Resolves when that may be stored and published. */
  confirm(cut: Cut): Promise<void>;
}

/** The trigger of a job that has no cluster to ask. */
export class PeriodicTrigger implements CheckpointTrigger {
  isDue = false;
  readonly maxUnderWay = 0;

  constructor(
    private readonly clock: LoopClock,
    private readonly intervalMs: number,
  ) {}

  start(wake: () => void): () => void {
    return this.clock.every(this.intervalMs, () => {
      this.isDue = true;
      wake();
    });
  }

  triggerNow(): void {
    this.isDue = true;
  }

  /** Cleared only now, so that records flow between checkpoints that take longer than their interval. */
  async confirm(): Promise<void> {
    this.isDue = false;
  }
}
