import { type Fold, foldInto } from '../../state/kinds/fold.ts';
import type { StateStore } from '../../state/store.ts';
import { type Entry, NO_ENTRY } from '../../state/table/entry-trees.ts';
import type { Table } from '../../state/table/table.ts';
import { copyValue } from '../../state/values/copy-value.ts';

/** What the panes of sliding windows hold, each under its start. */
export interface Panes {
  readonly table: Table<unknown>;
  /** Adds a record, and returns the pane's new entry. `entry` is its current one, and `sequence` rises with each record. */
  add(entry: Entry, start: number, record: unknown, sequence: number): Entry;
  /** Returns the result of the window that these panes make up: that of the fold, or the records if there is no fold. */
  merge(entries: readonly Entry[]): unknown;
}

export function createPanes(store: StateStore, windows: string, fold: Fold | undefined): Panes {
  return fold ? foldedPanes(store, windows, fold) : recordPanes(store, windows);
}

function foldedPanes(store: StateStore, windows: string, fold: Fold): Panes {
  const table = store.table(
    {
      name: 'panes',
      kind: 'aggregating',
      shape: `${fold.name} over ${windows}`,
      version: fold.migration?.version,
    },
    { migrate: fold.migration?.migrate },
  );
  return {
    table,
    add: (entry, start, record) => foldInto(table, entry, start, fold, record),
    merge(entries) {
      // The accumulators are copied, because `merge` may change or keep either argument and the panes are used again.
      let merged = copyValue(table.peek(entries[0]!));
      for (let index = 1; index < entries.length; index++)
        merged = fold.merge!(merged, copyValue(table.peek(entries[index]!)));
      return fold.result(merged);
    },
  };
}

/** Each pane lists sequence numbers and records alternately, so that a window can restore the order of arrival. */
function recordPanes(store: StateStore, windows: string): Panes {
  const table = store.table<unknown[]>({ name: 'panes', kind: 'list', shape: windows });
  return {
    table: table as Table<unknown>,
    add(entry, start, record, sequence) {
      if (entry === NO_ENTRY) return table.insert(start, [sequence, record]);
      table.append(entry, sequence);
      table.append(entry, record);
      return entry;
    },
    merge(entries) {
      const records: unknown[] = [];
      let [last, isInOrder] = [-1, true];
      for (const entry of entries) {
        const pane = table.peek(entry);
        isInOrder &&= (pane[0] as number) > last;
        last = pane[pane.length - 2] as number;
        for (let at = 1; at < pane.length; at += 2) records.push(pane[at]);
      }
      if (isInOrder) return records;
      const sequences = entries.flatMap(
        (entry) => table.peek(entry).filter((_, at) => at % 2 === 0) as number[],
      );
      return [...records.keys()].sort((a, b) => sequences[a]! - sequences[b]!).map((index) => records[index]);
    },
  };
}
