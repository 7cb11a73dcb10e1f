import { type Key, keyId, type KeyId } from './keys.ts';
import type { StateStore } from './store.ts';
import { CACHED_ENTRIES, type Table } from './table/table.ts';

export const LOOKAHEAD = 128;
const DUES_AHEAD = 64;

/** In place of the key of a record that needs no state. */
export const NO_KEY = Symbol('no key');

/**
 * With many keys a record waits mostly for memory: for the index, then for its slot, then for its entries. Reading
 * those for many records in short loops lets the processor wait for them all at once, and the records then find their
 * state in its cache. The same goes for entries that are about to fall due.
 */
export class Lookahead {
  /** This sum is never used. It keeps the compiler from removing the prefetching reads. */
  sum = 0;
  readonly #keys: (Key | typeof NO_KEY)[] = [];
  readonly #ids: KeyId[] = [];
  readonly #slots = new Int32Array(LOOKAHEAD);
  readonly #entries = new Int32Array(LOOKAHEAD);
  readonly #dueSlots = new Int32Array(DUES_AHEAD);

  constructor(private readonly store: StateStore) {}

  /** Sets the key of one of the next records. */
  set(place: number, key: Key | typeof NO_KEY): void {
    this.#ids[place] = key === NO_KEY ? 0 : keyId(key);
    this.#keys[place] = key;
  }

  /** Called once the keys are set. */
  preload(count: number): void {
    const { keys, keyedTables } = this.store;
    keys.slotsOf(this.#ids, count, this.#slots, this.#entries);
    if (count === 1 || keys.size < CACHED_ENTRIES) return;
    for (const table of keyedTables) this.sum = table.preloadForRecords(this.#slots, count, this.#entries);
  }

  select(place: number): void {
    const key = this.#keys[place]!;
    if (key === NO_KEY) this.store.keys.deselect();
    else this.store.keys.selectFound(key, this.#slots[place]!);
  }

  /** Called before each due entry of a table. */
  beforeDue(due: Table<unknown>): void {
    if (due.size < CACHED_ENTRIES || due.preloadedDues-- > 0) return;
    const { keys, keyedTables } = this.store;
    due.preloadedDues = DUES_AHEAD - 1;
    if (due.keys !== keys) return;
    const count = due.upcomingSlots(this.#dueSlots);
    this.sum = keys.preload(this.#dueSlots, count);
    for (const table of keyedTables) this.sum = table.preloadAll(this.#dueSlots, count, this.#entries);
  }
}
