import type { Logger } from '../base/log.ts';
import type { SavedTable } from '../state/table/table-definition.ts';
import type { Batch } from './batch.ts';

/** What every step, source and sink is told when it opens. */
export interface StepContext {
  readonly job: string;
  /** The name of this step, source or sink. */
  readonly id: string;
  readonly log: Logger;
  /** Which of its parallel instances this is, from 0, and how many it has. */
  readonly instance: { readonly index: number; readonly count: number };
}

/** Set-up and clean-up for a user's function. Each runs once per attempt; `close` runs after a failure too. */
export interface Lifecycle {
  open?(context: StepContext): void | Promise<void>;
  close?(): void | Promise<void>;
}

/** Time as the host keeps it, which may be virtual. */
export interface HostClock {
  /** Processing time. It never goes back. */
  now(): number;
  /** The milliseconds that the job has spent ready for input. Idle timeouts use it, so a slow sink makes no source idle. */
  listening(): number;
  pause(ms: number, signal: AbortSignal | undefined): Promise<void>;
  /** Makes the host look at `wakeAt` again. */
  wake(): void;
}

export interface OperatorContext {
  readonly step: StepContext;
  readonly clock: HostClock;
  /** The outputs that something consumes. */
  readonly ports: ReadonlySet<string>;
  /** The sources of its event time for which the user has chosen no `maxDelay`. */
  readonly sourcesWithoutMaxDelay: readonly string[];
  /** The state tables that the operator is about to restore. */
  readonly savedTables: readonly SavedTable[];
  /** Whether the job waits for this step in order to stop. */
  isStopping(): boolean;
  /** Keeps a record beside the state, as part of the next checkpoint. */
  setAside(entry: SetAsideRecord): void;
}

/** A record that the job could not use, and had no sink for. */
export interface SetAsideRecord {
  /** The id of its source or step. */
  readonly from: string;
  readonly kind: 'late' | 'rejected' | 'failed' | 'unprocessed';
  readonly reason: string;
  readonly record: unknown;
}

/** A batch for the step's consumers, or something that the task must wait for before it asks for more. */
export type Emission = Batch | Promise<void>;

/**
 * One running step. Its task calls `open` once, `process` for each batch, and `close` once, also
 * after a failure, including a failure of `open`. A retry builds a new operator.
 *
 * `process` is synchronous and does no I/O. Its input may be shared with other steps, so it changes
 * neither the arrays nor the records. It yields its output in batches of bounded size, and the task
 * delivers each one before it asks for the next: that is how a slow sink holds back a prolific step.
 *
 * Every mark of the input goes to every consumed output, after the records that it causes.
 */
export interface Operator {
  open(): void | Promise<void>;
  /** `side` is the index of the input, for a step with two. The marks are already merged from all inputs. */
  process(batch: Batch, side: number): Iterable<Emission>;
  /** When processing time reaches this, the task calls `process` with an empty batch. */
  readonly wakeAt?: number;
  /** Called before a checkpoint, to hand on what the step holds and cannot save. */
  drain?(): Iterable<Emission>;
  close(): void | Promise<void>;
}
