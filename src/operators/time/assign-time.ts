import { type Batch, END } from '../batch.ts';
import type { Operator } from '../operator.ts';
import type { SourceHead } from './source-head.ts';

/** Gives records new times, as if they came from a source with one split. Of its input's marks only the end passes. */
export class AssignTimeOperator implements Operator {
  /** What has to go before the first batch. */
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
