import { type KeyId, scramble } from './keys.ts';

/**
 * A map from key to slot, which gives 0 for a key that it lacks. It is an open-addressed table, where a small integer
 * costs one read from memory and a `Map` needs three in a row, and where the reads for many keys can overlap.
 */
export class SlotIndex {
  size = 0;
  /** Means nothing, and keeps the reads alive. */
  sum = 0;
  /** A small integer and its slot, or the hash of another key and its slot negated. At most half of the pairs are in use. */
  #pairs = new Int32Array(32);
  /** By slot, the keys that are no small integers. */
  readonly #others: KeyId[] = [];

  get(id: KeyId): number {
    const pairs = this.#pairs;
    if (isInteger(id)) return pairs[search(pairs, this.#homeOf(id), id, 1) + 1]!;
    const hash = hashOf(id);
    for (let at = this.#homeOf(hash); ; at = (at + 2) & (pairs.length - 1)) {
      const slot = 0 - pairs[(at = search(pairs, at, hash, -1)) + 1]!;
      if (slot === 0 || this.#others[slot] === id) return slot;
    }
  }

  /** Looks up many keys. Each loop that waits for memory does little else. `tags` is room to work in. */
  getMany(ids: readonly KeyId[], count: number, slots: Int32Array, tags: Int32Array): void {
    const pairs = this.#pairs;
    let others = 0;
    for (let at = 0; at < count; at++) {
      const id = ids[at]!;
      slots[at] = this.#homeOf((tags[at] = isInteger(id) ? id : (others++, hashOf(id))));
    }
    let sum = 0;
    for (let at = 0; at < count; at++) sum ^= pairs[slots[at]!]!;
    this.sum = sum;
    for (let at = 0; at < count; at++) {
      const sign = others === 0 || isInteger(ids[at]) ? 1 : -1;
      slots[at] = pairs[search(pairs, slots[at]!, tags[at]!, sign) + 1]!;
    }
    if (others > 0) this.#confirm(ids, count, slots);
  }

  /** Reads the place where the search for a key begins. */
  preload(id: KeyId): number {
    return this.#pairs[this.#homeOf(tagOf(id))]!;
  }

  /** The key must be absent. */
  add(id: KeyId, slot: number): void {
    if (++this.size * 4 > this.#pairs.length) this.#grow();
    if (isInteger(id)) return this.#insert(id, slot);
    while (this.#others.length < slot) this.#others.push(0);
    this.#others[slot] = id;
    this.#insert(hashOf(id), -slot);
  }

  /** The key must be present, with this slot. */
  delete(id: KeyId, slot: number): void {
    const pairs = this.#pairs;
    const mask = pairs.length - 1;
    let gap = this.#homeOf(tagOf(id));
    while (Math.abs(pairs[gap + 1]!) !== slot) gap = (gap + 2) & mask;
    if (pairs[gap + 1]! < 0) this.#others[slot] = 0;
    // A search stops at a gap, so pairs that were pushed past this one move back into it.
    for (let at = (gap + 2) & mask; pairs[at + 1] !== 0; at = (at + 2) & mask) {
      if (((at - this.#homeOf(pairs[at]!)) & mask) < ((at - gap) & mask)) continue;
      pairs[gap] = pairs[at]!;
      pairs[gap + 1] = pairs[at + 1]!;
      gap = at;
    }
    pairs[gap + 1] = 0;
    this.size--;
  }

  /** Turns the slots of keys with the right hash into those of the right keys. */
  #confirm(ids: readonly KeyId[], count: number, slots: Int32Array): void {
    const others = this.#others;
    let sum = 0;
    for (let at = 0; at < count; at++) if (slots[at]! < 0) sum += +(others[-slots[at]!] === true);
    for (let at = 0; at < count; at++) if (slots[at]! < 0) sum += +(typeof others[-slots[at]!] === 'string');
    this.sum = sum;
    for (let at = 0; at < count; at++)
      if (slots[at]! < 0) slots[at] = others[-slots[at]!] === ids[at] ? -slots[at]! : this.get(ids[at]!);
  }

  #homeOf(tag: number): number {
    return (scramble(tag ^ SALT) << 1) & (this.#pairs.length - 1);
  }

  #insert(tag: number, signedSlot: number): void {
    const pairs = this.#pairs;
    let at = this.#homeOf(tag);
    while (pairs[at + 1] !== 0) at = (at + 2) & (pairs.length - 1);
    pairs[at] = tag;
    pairs[at + 1] = signedSlot;
  }

  #grow(): void {
    const old = this.#pairs;
    this.#pairs = new Int32Array(2 * old.length);
    for (let at = 0; at < old.length; at += 2) if (old[at + 1] !== 0) this.#insert(old[at]!, old[at + 1]!);
  }
}

/** The first place from `at` on that is free, or has this tag and a slot of this sign. */
function search(pairs: Int32Array, at: number, tag: number, sign: number): number {
  while ((pairs[at] !== tag || (pairs[at + 1]! ^ sign) < 0) && pairs[at + 1] !== 0)
    at = (at + 2) & (pairs.length - 1);
  return at;
}

function isInteger(id: unknown): id is number {
  return typeof id === 'number' && (id | 0) === id;
}

function tagOf(id: KeyId): number {
  return isInteger(id) ? id : hashOf(id);
}

// Differs from run to run, so that no input can be made to pile up in one place.
const SALT = (Math.random() * 2 ** 30) | 0;

const DOUBLE = new Float64Array(1);
const HALVES = new Int32Array(DOUBLE.buffer);

function hashOf(id: KeyId): number {
  if (typeof id === 'number') {
    DOUBLE[0] = id;
    return mix(mix(SALT, HALVES[0]!), HALVES[1]!);
  }
  const text = typeof id === 'string' ? id : String(id);
  let hash = SALT;
  for (let at = 0; at < text.length; at++) hash = mix(hash, text.charCodeAt(at));
  return hash;
}

function mix(hash: number, bits: number): number {
  const product = Math.imul(hash ^ bits, 0x9e3779b1);
  return product ^ (product >>> 15);
}
