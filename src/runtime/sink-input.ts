import { within } from '../base/errors.ts';
import { type Batch, BATCH_RECORDS, TRANSACTION_END } from '../operators/batch.ts';
import type { SinkWriter, WriterContext, WriterTime } from './contracts/sink.ts';
import { type JobGraph, labelOf, type SinkNode, takesMarks, takesTransactions } from './graph.ts';

/** Passes batches to one sink writer, and tracks the watermark and the transaction ends in their marks. */
export class SinkInput {
  writer!: SinkWriter<unknown>;
  #time: WriterTime = { watermark: -Infinity, isIdle: false };
  readonly #takesMarks: boolean;
  #records: readonly unknown[] = [];
  /** Undefined unless the writer is told of transactions. */
  #transactionEnds: number[] | undefined;

  constructor(
    graph: JobGraph,
    readonly node: SinkNode,
  ) {
    this.#takesMarks = takesMarks(graph, node);
    if (takesTransactions(graph, node)) this.#transactionEnds = [];
  }

  async open(context: Omit<WriterContext<unknown>, 'eventTime'>): Promise<SinkWriter<unknown>> {
    return (this.writer = await this.node.sink.openWriter({ ...context, eventTime: () => this.#time }));
  }

  get isEmpty(): boolean {
    return this.#records.length === 0 && !this.#transactionEnds?.length;
  }

  get isFull(): boolean {
    return this.#records.length >= BATCH_RECORDS;
  }

  /** With `gathers`, further batches can be added before the next `flush`. */
  add({ records, marks }: Batch, gathers: boolean): void {
    if (this.#takesMarks) this.#note(marks);
    if (!gathers) this.#records = records;
    else for (const record of records) (this.#records as unknown[]).push(record);
  }

  flush(): Promise<void> {
    const [records, ends] = [this.#records, this.#transactionEnds];
    [this.#records, this.#transactionEnds] = [[], ends && []];
    return within(labelOf(this.node), () =>
      ends ? this.writer.write(records, ends) : this.writer.write(records),
    );
  }

  #note(marks: Batch['marks']): void {
    let { watermark, isIdle } = this.#time;
    for (let next = 0; next < marks.length; next += 2) {
      const mark = marks[next + 1]!;
      if (mark === TRANSACTION_END) this.#transactionEnds?.push(this.#records.length + marks[next]!);
      else if (Number.isNaN(mark)) isIdle = true;
      else [watermark, isIdle] = [Math.max(watermark, mark), false];
    }
    this.#time = { watermark, isIdle };
  }
}
