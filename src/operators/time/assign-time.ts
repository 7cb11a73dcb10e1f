import { type Batch, END } from '../batch.ts';
import type { Operator } from '../operator.ts';
import type { SourceHead } from './source-head.ts';

/** Assigns new timestamps, as if the records came from a source with one split. It drops all input marks except `END`. */
export class AssignTimeOperator implements Operator {
  /** The batches to emit before the first input. */
  #first: Batch[] = [];

  /** The task ticks and saves the head, as it does those of sources. */
  constructor(private readonly head: SourceHead) {}

  open(): void {
    this.#first = this.head.start({});
  }

  close(): void {}

  get wakeAt(): number {
    return this.#first.length > 0 ? -Infinity : Infinity;
  }

  *process({ records, marks }: Batch): Iterable<Batch> {
    yield* this.#first.splice(0);
    if (records.length > 0) yield* this.head.accept({ records });
    if (marks[marks.length - 1] === END) yield* this.head.end();
  }
}
