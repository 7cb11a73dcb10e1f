import { withRoom } from './grow.ts';
import { type KeyId, precedes, scramble } from './keys.ts';

/** The number of an entry in its table. */
export type Entry = number;
export const NO_ENTRY: Entry = 0;

// The four integers of an entry. The count of a whole tree is kept at its root.
const LEFT = 0;
const RIGHT = 1;
const COUNT = 2;
const SLOT = 3;

/**
 * The entries of one table, as a search tree by namespace for each key. The trees share two arrays, so a
 * key with one entry costs no object, and one with a million is searched in logarithmic time. They are
 * treaps: an entry's scrambled number is its priority, which keeps them balanced without bookkeeping.
 */
export class EntryTrees<Value> {
  /** A namespace and a value for each entry. Free places hold 0, so that V8 can keep numbers unboxed. */
  readonly #cells: unknown[] = [0, 0];
  #nodes = new Int32Array(4);
  readonly #free: Entry[] = [];

  /** One more than the highest entry there has been. */
  get limit(): number {
    return this.#cells.length / 2;
  }

  namespaceOf(entry: Entry): KeyId {
    return this.#cells[2 * entry] as KeyId;
  }

  valueAt(entry: Entry): Value {
    return this.#cells[2 * entry + 1] as Value;
  }

  setValue(entry: Entry, value: Value): void {
    this.#cells[2 * entry + 1] = value;
  }

  /** That of the entry's key, or 0 if the entry is free. */
  slotOf(entry: Entry): number {
    return this.#nodes[4 * entry + SLOT]!;
  }

  count(root: Entry): number {
    return this.#nodes[4 * root + COUNT]!;
  }

  find(root: Entry, namespace: KeyId): Entry {
    let entry = root;
    while (entry !== NO_ENTRY) {
      const here = this.namespaceOf(entry);
      if (here === namespace) break;
      entry = this.#child(entry, precedes(namespace, here) ? LEFT : RIGHT);
    }
    return entry;
  }

  /** The last entry at or before a number. */
  floor(root: Entry, namespace: number): Entry {
    let found = NO_ENTRY;
    for (let entry = root; entry !== NO_ENTRY;) {
      if ((this.namespaceOf(entry) as number) > namespace) entry = this.#child(entry, LEFT);
      else entry = this.#child((found = entry), RIGHT);
    }
    return found;
  }

  /** The first entry at or after a number. */
  ceiling(root: Entry, namespace: number): Entry {
    let found = NO_ENTRY;
    for (let entry = root; entry !== NO_ENTRY;) {
      if ((this.namespaceOf(entry) as number) < namespace) entry = this.#child(entry, RIGHT);
      else entry = this.#child((found = entry), LEFT);
    }
    return found;
  }

  /** Appends all entries in order. */
  collect(root: Entry, into: Entry[]): Entry[] {
    for (let entry = root; entry !== NO_ENTRY; entry = this.#child(entry, RIGHT)) {
      this.collect(this.#child(entry, LEFT), into).push(entry);
    }
    return into;
  }

  /** Appends, in order, the entries from one number up to, but without, another. */
  collectBetween(root: Entry, from: number, until: number, into: Entry[]): Entry[] {
    for (let entry = root; entry !== NO_ENTRY; entry = this.#child(entry, RIGHT)) {
      const here = this.namespaceOf(entry) as number;
      if (here > from) this.collectBetween(this.#child(entry, LEFT), from, until, into);
      if (here >= until) break;
      if (here >= from) into.push(entry);
    }
    return into;
  }

  /** An entry that is in no tree yet. */
  create(slot: number, namespace: KeyId, value: Value): Entry {
    const entry = this.#free.pop() ?? this.limit;
    const nodes = (this.#nodes = withRoom(this.#nodes, 4 * entry + SLOT));
    nodes[4 * entry + LEFT] = nodes[4 * entry + RIGHT] = NO_ENTRY;
    nodes[4 * entry + SLOT] = slot;
    this.#cells[2 * entry] = namespace;
    this.setValue(entry, value);
    return entry;
  }

  /** Returns the new root. */
  add(root: Entry, entry: Entry): Entry {
    return this.#counted(this.count(root) + 1, this.#insert(root, entry));
  }

  /** Frees the entry, and returns the new root. */
  remove(root: Entry, entry: Entry): Entry {
    const newRoot = this.#counted(this.count(root) - 1, this.#detach(root, entry));
    this.#cells[2 * entry] = this.#cells[2 * entry + 1] = this.#nodes[4 * entry + SLOT] = 0;
    this.#free.push(entry);
    return newRoot;
  }

  #counted(count: number, root: Entry): Entry {
    this.#nodes[4 * root + COUNT] = count;
    return root;
  }

  #child(entry: Entry, side: number): Entry {
    return this.#nodes[4 * entry + side]!;
  }

  /** Returns the parent. */
  #hang(parent: Entry, side: number, child: Entry): Entry {
    this.#nodes[4 * parent + side] = child;
    return parent;
  }

  #sideOf(entry: Entry, root: Entry): number {
    return precedes(this.namespaceOf(entry), this.namespaceOf(root)) ? LEFT : RIGHT;
  }

  #insert(root: Entry, entry: Entry): Entry {
    if (root === NO_ENTRY) return entry;
    const near = this.#sideOf(entry, root);
    const far = LEFT + RIGHT - near;
    const child = this.#insert(this.#child(root, near), entry);
    if (scramble(child) <= scramble(root)) return this.#hang(root, near, child);
    return this.#hang(child, far, this.#hang(root, near, this.#child(child, far)));
  }

  #detach(root: Entry, entry: Entry): Entry {
    if (root === entry) return this.#join(this.#child(entry, LEFT), this.#child(entry, RIGHT));
    const side = this.#sideOf(entry, root);
    return this.#hang(root, side, this.#detach(this.#child(root, side), entry));
  }

  #join(low: Entry, high: Entry): Entry {
    if (low === NO_ENTRY || high === NO_ENTRY) return low + high;
    return scramble(low) > scramble(high)
      ? this.#hang(low, RIGHT, this.#join(this.#child(low, RIGHT), high))
      : this.#hang(high, LEFT, this.#join(low, this.#child(high, LEFT)));
  }
}
