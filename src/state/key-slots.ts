import { TailraceError } from '../base/errors.ts';
import { withRoom } from './grow.ts';
import { keptKey, type Key, keyId, type KeyId } from './keys.ts';
import { SlotIndex } from './slot-index.ts';

/** More would take gigabytes of heap, and checkpoints that stop the job for many seconds. */
const MAX_KEYS = 16_000_000;
const STALE_MASK = 255;

/**
 * Numbers the keys that have state, and knows the current one. A record costs one hash lookup, here;
 * from the key's slot, every table finds its entries by array index. A key with no entry has no slot.
 */
export class KeySlots {
  /** The current key. Undefined between callbacks. */
  key: Key | undefined;
  /** Entries and items that were added since `clear`. */
  growth = 0;
  /** Called for a key without a slot, which may have state elsewhere. */
  onMiss: ((id: KeyId) => void) | undefined;
  #id: KeyId = 0;
  /** Slot 0 stands for any key without state. */
  #slot = 0;
  #slots = new SlotIndex();
  #keys: Key[] = [0];
  #free: number[] = [];
  #tables = 0;
  /** For each slot, the root entry in each table. */
  #roots = new Int32Array(0);
  /** By its low bits, whether a slot may have been given up since `slotsOf`. */
  readonly #isStale = new Uint8Array(STALE_MASK + 1);

  get size(): number {
    return this.#slots.size;
  }

  /** Returns the table's number. Tables come before the first key. */
  addTable(): number {
    if (this.#keys.length > 1) throw new Error('A table was added to state that is in use');
    this.#roots = withRoom(this.#roots, this.#tables);
    return this.#tables++;
  }

  select(key: unknown, id: KeyId = keyId(key)): void {
    this.#slot = this.#slots.get((this.#id = id));
    this.key = key as Key;
    if (this.onMiss === undefined || this.#slot !== 0) return;
    this.onMiss(id);
    this.key = key as Key;
  }

  /** Selects a key with what the last `slotsOf` gave for it. */
  selectFound(key: Key, id: KeyId, slot: number): void {
    if (slot === 0 || this.#isStale[slot & STALE_MASK] !== 0) return this.select(key, id);
    this.#slot = slot;
    this.#id = id;
    this.key = key;
  }

  /** Selects a key that has no slot, for the entries that it has elsewhere. */
  admit(key: Key): void {
    this.#id = keyId((this.key = key));
    this.#slot = 0;
  }

  /** Forgets every key. */
  clear(): void {
    [this.#slots, this.#keys, this.#free, this.growth] = [new SlotIndex(), [0], [], 0];
    this.#roots = new Int32Array(this.#tables + 1);
    this.#isStale.fill(1);
    this.deselect();
  }

  selectSlot(slot: number): void {
    this.#id = keyId((this.key = this.#keys[slot]!));
    this.#slot = slot;
  }

  deselect(): void {
    this.key = undefined;
    this.#slot = 0;
  }

  keyOf(slot: number): Key {
    return this.#keys[slot]!;
  }

  /** The keys that have state, in no order. */
  all(): Key[] {
    return this.#keys.filter((key, slot) => slot !== 0 && this.#slots.get(keyId(key)) === slot);
  }

  slotsOf(ids: readonly KeyId[], count: number, slots: Int32Array, scratch: Int32Array): void {
    this.#slots.getMany(ids, count, slots, scratch);
    this.#isStale.fill(0);
  }

  /** Reads what it takes to select these slots and give them up. */
  preload(slots: Int32Array, count: number): number {
    let sum = 0;
    for (let at = 0; at < count; at++) sum += +(this.#keys[slots[at]!] === false);
    for (let at = 0; at < count; at++) sum += +(typeof this.#keys[slots[at]!] === 'string');
    for (let at = 0; at < count; at++) {
      const key = this.#keys[slots[at]!]!;
      if (typeof key !== 'object') sum ^= this.#slots.preload(key);
    }
    return sum;
  }

  rootsOf(table: number, slots: Int32Array, count: number, roots: Int32Array): void {
    for (let at = 0; at < count; at++) roots[at] = this.#roots[slots[at]! * this.#tables + table]!;
  }

  root(table: number): number {
    if (this.#slot === 0 && this.key === undefined) throw outsideCallback();
    return this.#roots[this.#slot * this.#tables + table]!;
  }

  /** The current key's slot, which it gets now if it has none. */
  claim(): number {
    if (this.#slot !== 0) return this.#slot;
    if (this.key === undefined) throw outsideCallback();
    if (this.#slots.size >= MAX_KEYS) {
      throw new TailraceError(
        'config',
        `it holds state for ${MAX_KEYS / 1e6} million keys, the limit of one step on the heap. Clear state, give it a ttl, or run with --state-backend disk.`,
      );
    }
    const slot = this.#free.pop() ?? this.#keys.length;
    this.#keys[slot] = keptKey(this.key);
    this.#slots.add(this.#id, slot);
    this.#roots = withRoom(this.#roots, (slot + 1) * this.#tables);
    return (this.#slot = slot);
  }

  /** The current key gives up its slot when this leaves it no entry. */
  setRoot(table: number, entry: number): void {
    const roots = this.#roots;
    const first = this.#slot * this.#tables;
    roots[first + table] = entry;
    if (entry !== 0) return;
    for (let at = first; at < first + this.#tables; at++) if (roots[at] !== 0) return;
    this.#slots.delete(this.#id, this.#slot);
    this.#keys[this.#slot] = 0;
    this.#isStale[this.#slot & STALE_MASK] = 1;
    this.#free.push(this.#slot);
    this.#slot = 0;
  }
}

export function outsideCallback(): TailraceError {
  return new TailraceError(
    'config',
    'state or a context was used outside the callback that it was given to. Use it before the callback returns.',
  );
}
