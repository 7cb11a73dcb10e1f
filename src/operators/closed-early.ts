import { NO_ENTRY } from '../state/table/entry-trees.ts';
import type { Table } from '../state/table/table.ts';
import type { StatefulOperator } from './stateful.ts';

const ONLY = 0;

/**
 * The end of input gives results that the watermark has not reached, and a later run may bring a record that belongs in
 * one. This keeps for each key how far those results reach, until the watermark gets there.
 */
export class ClosedEarly {
  readonly #through: Table<number>;

  constructor(step: StatefulOperator) {
    const table = (this.#through = step.store.table({ name: 'closed by the end of input', kind: 'value' }));
    step.addTimerQueue({
      table,
      clock: 'event',
      noun: 'expiry',
      outlivesInput: true,
      onDue: (entry) => table.remove(entry),
    });
  }

  /** For the current key. */
  closeThrough(time: number): void {
    if (!this.covers(time)) this.#through.setDue(this.#through.put(ONLY, time), time);
  }

  /** Whether a result of the current key reaches this time. */
  covers(time: number): boolean {
    if (this.#through.size === 0) return false;
    const entry = this.#through.only();
    return entry !== NO_ENTRY && time <= this.#through.peek(entry);
  }
}
