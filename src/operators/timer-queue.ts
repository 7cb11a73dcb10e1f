import type { Clock } from '../base/clock.ts';
import type { Entry } from '../state/table/entry-trees.ts';
import type { Table } from '../state/table/table.ts';

/** A state table whose entries have due times, with the callback that fires them. */
export interface TimerQueue {
  readonly table: Table<unknown>;
  readonly clock: Clock;
  /** The word for an entry in error messages. */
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
