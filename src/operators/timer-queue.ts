import type { Clock } from '../base/clock.ts';
import type { Entry } from '../state/table/entry-trees.ts';
import type { Table } from '../state/table/table.ts';

/** A table whose entries fall due. */
export interface TimerQueue {
  readonly table: Table<unknown>;
  readonly clock: Clock;
  /** What messages call an entry. */
  readonly noun: string;
  /** The end of input makes every entry due, unless this is set. */
  readonly outlivesInput?: boolean;
  /** Called under the entry's key. It must remove the entry, or set another due time. */
  onDue(entry: Entry, time: number): void;
}

/** The timer queue with the first entry that is due by `time`. */
export function earliest(queues: readonly TimerQueue[], time: number): TimerQueue | undefined {
  let found: TimerQueue | undefined;
  for (const queue of queues) {
    const { nextTime } = queue.table.schedule;
    if (nextTime < time || (nextTime === time && !found)) {
      found = queue;
      time = nextTime;
    }
  }
  return found;
}
