import { type KeyId, scramble } from '../keys.ts';

/** Narrows a key without ruling out other numbers. */
type DirectId = number & { readonly isDirect: true };

/**
 * A map from key to slot, which gives 0 for a key that it lacks. It is an open-addressed table, where an integer costs
 * one read from memory and a `Map` needs three in a row, and where the reads for many keys can overlap.
 */
export class SlotIndex {
  size = 0;
  /** This sum is never used. It keeps the compiler from removing the prefetching reads. */
  sum = 0;
  /** Small ids from 0 up index this array directly, which takes a fifth of the CPU cache. It is as long as `#pairs`. */
  #direct = new Int32Array(32);
  /** A 32-bit integer and its slot, or the hash of another key and its slot negated. At most half of the pairs are in use. */
  #pairs = new Int32Array(32);
  /** The keys that are not 32-bit integers, by slot. */
  readonly #others: KeyId[] = [];

  get(id: KeyId): number {
    const pairs = this.#pairs;
    if (this.#isDirect(id)) return this.#direct[id]!;
    if (isInteger(id)) return pairs[search(pairs, this.#homeOf(id), id, 1) + 1]!;
    const hash = hashOf(id);
    for (let at = this.#homeOf(hash); ; at = (at + 2) & (pairs.length - 1)) {
      const slot = 0 - pairs[(at = search(pairs, at, hash, -1)) + 1]!;
      if (slot === 0 || this.#others[slot] === id) return slot;
    }
  }

  /** Looks up many keys in short loops, so that their memory reads overlap. `tags` is scratch space. */
  getMany(ids: readonly KeyId[], count: number, slots: Int32Array, tags: Int32Array): void {
    const direct = this.#direct;
    let leading = 0;
    for (let id; leading < count && this.#isDirect((id = ids[leading]!)); leading++) slots[leading] = id;
    if (leading < count) return this.#searchMany(ids, count, slots, tags);
    for (let at = 0; at < count; at++) slots[at] = direct[slots[at]!]!;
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
    this.size--;
    if (this.#isDirect(id)) return void (this.#direct[id] = 0);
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
  }

  #searchMany(ids: readonly KeyId[], count: number, slots: Int32Array, tags: Int32Array): void {
    const pairs = this.#pairs;
    for (let at = 0; at < count; at++) slots[at] = this.#homeOf((tags[at] = tagOf(ids[at]!)));
    let sum = 0;
    for (let at = 0; at < count; at++) sum ^= pairs[slots[at]!]!;
    this.sum = sum;
    let signs = 0;
    for (let at = 0; at < count; at++) {
      const id = ids[at]!;
      signs |= slots[at] = this.#isDirect(id)
        ? this.#direct[id]!
        : pairs[search(pairs, slots[at]!, tags[at]!, isInteger(id) ? 1 : -1) + 1]!;
    }
    if (signs < 0) this.#confirm(ids, count, slots);
  }

  /** Checks the slots that were found by hash against the keys themselves, and corrects collisions. */
  #confirm(ids: readonly KeyId[], count: number, slots: Int32Array): void {
    const others = this.#others;
    let sum = 0;
    for (let at = 0; at < count; at++) if (slots[at]! < 0) sum += +(others[-slots[at]!] === true);
    for (let at = 0; at < count; at++) if (slots[at]! < 0) sum += +(typeof others[-slots[at]!] === 'string');
    this.sum = sum;
    for (let at = 0; at < count; at++)
      if (slots[at]! < 0) slots[at] = others[-slots[at]!] === ids[at] ? -slots[at]! : this.get(ids[at]!);
  }

  #isDirect(id: KeyId): id is DirectId {
    return isInteger(id) && id >= 0 && id < this.#direct.length;
  }

  #homeOf(tag: number): number {
    return (scramble(tag ^ SALT) << 1) & (this.#pairs.length - 1);
  }

  #insert(tag: number, signedSlot: number): void {
    if (signedSlot > 0 && this.#isDirect(tag)) return void (this.#direct[tag] = signedSlot);
    const pairs = this.#pairs;
    let at = this.#homeOf(tag);
    while (pairs[at + 1] !== 0) at = (at + 2) & (pairs.length - 1);
    pairs[at] = tag;
    pairs[at + 1] = signedSlot;
  }

  #grow(): void {
    const old = this.#pairs;
    const direct = new Int32Array(2 * old.length);
    direct.set(this.#direct);
    [this.#direct, this.#pairs] = [direct, new Int32Array(direct.length)];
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

// The hash is salted for each run, so that no input can be crafted to collide.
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
