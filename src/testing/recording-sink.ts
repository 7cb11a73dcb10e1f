import type { Sink, SinkCommitter, SinkWriter } from '../runtime/contracts/sink.ts';
import { copyValue } from '../state/values/copy-value.ts';

/** A two-phase sink in memory. What it stages is how many records it has. */
export class RecordingSink implements Sink<unknown, number, undefined> {
  readonly records: unknown[] = [];
  published = 0;

  openWriter(): SinkWriter<unknown, number> {
    this.records.length = this.published;
    return {
      // A real sink would see each record as it is now, not as it may be changed later.
      write: (records) => records.forEach((record) => this.records.push(copyValue(record))),
      prepare: () => this.records.length,
    };
  }

  openCommitter(): SinkCommitter<number, undefined> {
    return { commit: ({ staged }) => void (this.published = staged[0]!) };
  }
}
