import { type KeyId, scramble } from './keys.ts';

/**
 * A map from key to slot, which gives 0 for a key that it lacks. Small integers, the commonest keys, are
 * in an open-addressed table: a lookup there is one read from memory, where a `Map` needs three in a row.
 */
export class SlotIndex {
  /** Means nothing, and keeps the reads alive. */
  sum = 0;
  readonly #others = new Map<KeyId, number>();
  /** Pairs of an integer and its slot. At most half of the pairs are in use. */
  #pairs = new Int32Array(32);
  #integers = 0;

  get size(): number {
    return this.#integers + this.#others.size;
  }

  get(id: KeyId): number {
    return isInteger(id) ? this.#pairs[this.#place(id) + 1]! : (this.#others.get(id) ?? 0);
  }

  /** Looks up many keys. The loop that waits for memory does nothing else, so that as many reads as possible overlap. */
  getMany(ids: readonly KeyId[], count: number, slots: Int32Array): void {
    const pairs = this.#pairs;
    const mask = pairs.length - 1;
    for (let at = 0; at < count; at++) {
      const id = ids[at]!;
      slots[at] = isInteger(id) ? homeOf(id) & mask : 0;
    }
    let sum = 0;
    for (let at = 0; at < count; at++) sum ^= pairs[slots[at]!]!;
    this.sum = sum;
    for (let at = 0; at < count; at++) {
      const id = ids[at]!;
      slots[at] = isInteger(id) ? pairs[placeFrom(slots[at]!, id, pairs) + 1]! : (this.#others.get(id) ?? 0);
    }
  }

  /** Reads the place where the search for a key begins. */
  preload(key: unknown): number {
    return isInteger(key) ? this.#pairs[homeOf(key) & (this.#pairs.length - 1)]! : 0;
  }

  /** The key must be absent. */
  add(id: KeyId, slot: number): void {
    if (!isInteger(id)) return void this.#others.set(id, slot);
    if (++this.#integers * 4 > this.#pairs.length) this.#grow();
    this.#put(this.#place(id), id, slot);
  }

  /** The key must be present. */
  delete(id: KeyId): void {
    if (!isInteger(id)) return void this.#others.delete(id);
    const pairs = this.#pairs;
    const mask = pairs.length - 1;
    let gap = this.#place(id);
    // A search stops at a gap, so pairs that were pushed past this one move back into it.
    for (let at = (gap + 2) & mask; pairs[at + 1] !== 0; at = (at + 2) & mask) {
      if (((at - homeOf(pairs[at]!)) & mask) < ((at - gap) & mask)) continue;
      this.#put(gap, pairs[at]!, pairs[at + 1]!);
      gap = at;
    }
    pairs[gap + 1] = 0;
    this.#integers--;
  }

  /** Where the integer is, or else would go. */
  #place(id: number): number {
    return placeFrom(homeOf(id) & (this.#pairs.length - 1), id, this.#pairs);
  }

  #put(at: number, id: number, slot: number): void {
    this.#pairs[at] = id;
    this.#pairs[at + 1] = slot;
  }

  #grow(): void {
    const old = this.#pairs;
    this.#pairs = new Int32Array(2 * old.length);
    for (let at = 0; at < old.length; at += 2) {
      if (old[at + 1] !== 0) this.#put(this.#place(old[at]!), old[at]!, old[at + 1]!);
    }
  }
}

function placeFrom(home: number, id: number, pairs: Int32Array): number {
  let at = home;
  while (pairs[at] !== id && pairs[at + 1] !== 0) at = (at + 2) & (pairs.length - 1);
  return at;
}

function isInteger(id: unknown): id is number {
  return typeof id === 'number' && (id | 0) === id;
}

// Differs from run to run, so that no input can be made to pile up in one place.
const SALT = (Math.random() * 2 ** 30) | 0;

function homeOf(id: number): number {
  return scramble(id ^ SALT) << 1;
}
