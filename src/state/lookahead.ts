import { type Key, keyId, type KeyId } from './keys.ts';
import type { StateStore } from './store.ts';
import { CACHED_ENTRIES } from './table.ts';

export const LOOKAHEAD = 128;

/**
 * The keys of the next records. With many keys a record waits mostly for memory: for the index, then for its
 * slot, then for its entries. Reading those for many records in short loops lets the processor wait for
 * them all at once, and the records then find their state in its cache.
 */
export class Lookahead {
  /** Means nothing, and keeps the reads alive. */
  sum = 0;
  readonly #keys: Key[] = [];
  readonly #ids: KeyId[] = [];
  readonly #slots = new Int32Array(LOOKAHEAD);
  readonly #roots = new Int32Array(LOOKAHEAD);

  constructor(private readonly store: StateStore) {}

  set(place: number, key: Key): void {
    this.#ids[place] = keyId(key);
    this.#keys[place] = key;
  }

  preload(count: number): void {
    const { keys, tables } = this.store;
    if (count === 1 || keys.size < CACHED_ENTRIES) return;
    keys.slotsOf(this.#ids, count, this.#slots);
    for (const { table } of tables.values())
      if (table.keys === keys) this.sum = table.preload(this.#slots, count, this.#roots);
  }

  select(place: number): void {
    this.store.keys.select(this.#keys[place], this.#ids[place]);
  }
}
