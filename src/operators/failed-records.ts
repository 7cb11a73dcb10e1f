import { isTransient, messageWithCause, TailraceError } from '../base/errors.ts';
import { DEAD_LETTER_PORT } from './batch.ts';
import type { OperatorContext } from './operator.ts';
import type { StepOutputs } from './step-outputs.ts';
import { UnusedRecords } from './unused-records.ts';

/** The dead letter of a step: a record on which its function threw. */
export interface FailedRecord<T> {
  /** The id of the step, or a name such as `map#1`. */
  readonly step: string;
  /** The message of the error. */
  readonly reason: string;
  readonly record: T;
}

/** Whether an error is specific to this record. An outage or a bug in the job would fail every record. */
export function isRecordsFault(error: unknown): boolean {
  return error instanceof TailraceError
    ? error.kind === 'data' || error.kind === 'user'
    : !isTransient(error);
}

/** Makes dead letters for a step that has `onError: 'deadLetters'`. */
export class FailedRecords {
  readonly #unused: UnusedRecords;

  constructor(
    private readonly context: OperatorContext,
    private readonly outputs: StepOutputs,
  ) {
    this.#unused = new UnusedRecords(context, `Step "${context.step.id}"`, 'failed');
  }

  /** Throws the error again if it is not the record's fault. */
  add(record: unknown, time: number, error: unknown): void {
    if (!isRecordsFault(error)) throw error;
    const reason = messageWithCause(error);
    const letter: FailedRecord<unknown> = { step: this.context.step.id, reason, record };
    this.outputs.addTo(DEAD_LETTER_PORT, letter, time);
    this.#unused.add(record, () => reason);
  }
}
