import { refusal } from '../../base/errors.ts';
import { settled, show } from '../../base/user-code.ts';
import type { KeyId } from '../../state/keys.ts';
import { type Fold, foldInto } from '../../state/kinds/fold.ts';
import type { StateStore } from '../../state/store.ts';
import { type Entry, NO_ENTRY } from '../../state/table/entry-trees.ts';
import type { Table } from '../../state/table/table.ts';
import { copyValue } from '../../state/values/copy-value.ts';
import type { Evictor, TimedRecord } from './evictors.ts';

/** What the windows of a step hold, each under its namespace. A window that is empty has no entry. */
export interface Contents {
  readonly table: Table<unknown>;
  /** Adds a record. `entry` is the window's current entry in the table, and the result is its new one. */
  add(entry: Entry, window: KeyId, record: unknown, time: number): Entry;
  merge(earlier: unknown, later: unknown): unknown;
  /**
   * Returns the fold's result, the records if there is no fold, or `NOTHING`. Unless this is the `last` firing, the
   * value shares nothing that the window will change.
   */
  fire(entry: Entry, last: boolean): unknown;
}

export const CONTENTS_TABLE = 'window contents';

export const NOTHING = Symbol('nothing');

export function createContents(
  store: StateStore,
  windows: string,
  fold: Fold | undefined,
  evictor: Evictor<unknown> | undefined,
): Contents {
  const name = CONTENTS_TABLE;
  if (fold && !evictor)
    return new Accumulators(
      store.table(
        { name, kind: fold.kind, shape: `${fold.name} over ${windows}`, version: fold.migration?.version },
        { migrate: fold.migration?.migrate },
      ),
      fold,
    );
  const table = store.table({
    name,
    kind: 'list',
    shape: `${windows} ${evictor ? 'with' : 'without'} an evictor`,
  });
  return evictor ? new EvictedRecords(table, fold, evictor) : new Records(table);
}

class Accumulators implements Contents {
  constructor(
    readonly table: Table<unknown>,
    private readonly fold: Fold,
  ) {}

  add(entry: Entry, window: KeyId, record: unknown): Entry {
    return foldInto(this.table, entry, window, this.fold, record);
  }

  merge(earlier: unknown, later: unknown): unknown {
    return this.fold.merge!(earlier, later);
  }

  fire(entry: Entry, last: boolean): unknown {
    const result = this.fold.result(this.table.read(entry));
    return last ? result : copyValue(result);
  }
}

class Records implements Contents {
  constructor(readonly table: Table<unknown>) {}

  add(entry: Entry, window: KeyId, record: unknown): Entry {
    return appendTo(this.table, entry, window, record);
  }

  readonly merge = concatenate;

  fire(entry: Entry, last: boolean): unknown {
    const records = this.table.peek(entry) as unknown[];
    return last ? records : records.slice();
  }
}

/** An evictor needs the records themselves, so a fold waits until the window fires. */
class EvictedRecords implements Contents {
  constructor(
    readonly table: Table<unknown>,
    private readonly fold: Fold | undefined,
    private readonly evictor: Evictor<unknown>,
  ) {}

  readonly merge = concatenate;

  add(entry: Entry, window: KeyId, record: unknown, time: number): Entry {
    return appendTo(this.table, entry, window, { record, time });
  }

  fire(entry: Entry): unknown {
    const { table, fold, evictor } = this;
    const all = table.peek(entry) as TimedRecord<unknown>[];
    const kept = settled(evictor.keep(all.slice()));
    if (!Array.isArray(kept))
      throw refusal(`its evictor returned ${show(kept)}. Return the records that stay.`);
    if (kept.length === 0) table.remove(entry);
    else table.write(entry, kept.slice());

    const records = (evictor.after ? all : (kept as typeof all)).map(({ record }) => record);
    if (records.length === 0) return NOTHING;
    if (!fold) return records;
    return fold.result(
      records.slice(1).reduce((folded, record) => fold.add(folded, record), fold.first(records[0])),
    );
  }
}

function appendTo(table: Table<unknown>, entry: Entry, window: KeyId, item: unknown): Entry {
  if (entry === NO_ENTRY) return table.insert(window, [item]);
  table.append(entry, item);
  return entry;
}

function concatenate(earlier: unknown, later: unknown): unknown {
  return (earlier as unknown[]).concat(later);
}
