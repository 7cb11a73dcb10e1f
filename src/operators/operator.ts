import type { Logger } from '../base/log.ts';

/** What every step, source and sink is told when it opens. */
export interface StepContext {
  readonly job: string;
  /** The name of this step, source or sink. */
  readonly id: string;
  readonly log: Logger;
}

/**
 * One running step. Its task calls `open` once, `process` for each batch, and `close` once, also
 * after a failure, including a failure of `open`. A retry builds a new operator.
 *
 * `process` is synchronous and does no I/O. Its input may be shared with other steps, so it changes
 * neither the array nor the records. It yields its output in batches of bounded size, and the task
 * delivers each one before it asks for the next: that is how a slow sink holds back a prolific step.
 */
export interface Operator<In = unknown, Out = unknown> {
  open(context: StepContext): void | Promise<void>;
  process(records: readonly In[]): Iterable<readonly Out[]>;
  close(): void | Promise<void>;
}

/** The most records that an operator adds to one batch. */
export const BATCH_RECORDS = 4096;
