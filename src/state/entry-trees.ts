import { withRoom } from './grow.ts';
import { type KeyId, precedes, scramble } from './keys.ts';

/** An index into the columns of a table. */
export type Entry = number;
export const NO_ENTRY: Entry = 0;

/**
 * For each key, its entries in one table, as a search tree by namespace. The trees share columns, so a
 * key with one entry costs no object, and one with a million is searched in logarithmic time. They are
 * treaps: an entry's scrambled number is its priority, which keeps them balanced without bookkeeping.
 */
export class EntryTrees {
  readonly namespaces: KeyId[] = [0];
  #left = new Int32Array(0);
  #right = new Int32Array(0);
  /** Of the whole tree, kept at its root. */
  #counts = new Int32Array(0);

  count(root: Entry): number {
    return root === NO_ENTRY ? 0 : this.#counts[root]!;
  }

  find(root: Entry, namespace: KeyId): Entry {
    let entry = root;
    while (entry !== NO_ENTRY) {
      const here = this.namespaces[entry]!;
      if (here === namespace) break;
      entry = (precedes(namespace, here) ? this.#left : this.#right)[entry]!;
    }
    return entry;
  }

  /** The last entry at or before a number. */
  floor(root: Entry, namespace: number): Entry {
    let found = NO_ENTRY;
    for (let entry = root; entry !== NO_ENTRY;) {
      if ((this.namespaces[entry] as number) > namespace) entry = this.#left[entry]!;
      else entry = this.#right[(found = entry)]!;
    }
    return found;
  }

  /** The first entry at or after a number. */
  ceiling(root: Entry, namespace: number): Entry {
    let found = NO_ENTRY;
    for (let entry = root; entry !== NO_ENTRY;) {
      if ((this.namespaces[entry] as number) < namespace) entry = this.#right[entry]!;
      else entry = this.#left[(found = entry)]!;
    }
    return found;
  }

  /** Appends all entries in order. */
  collect(root: Entry, into: Entry[]): Entry[] {
    for (let entry = root; entry !== NO_ENTRY; entry = this.#right[entry]!) {
      this.collect(this.#left[entry]!, into).push(entry);
    }
    return into;
  }

  /** Appends, in order, the entries from one number up to, but without, another. */
  collectBetween(root: Entry, from: number, until: number, into: Entry[]): Entry[] {
    for (let entry = root; entry !== NO_ENTRY; entry = this.#right[entry]!) {
      const here = this.namespaces[entry] as number;
      if (here > from) this.collectBetween(this.#left[entry]!, from, until, into);
      if (here >= until) break;
      if (here >= from) into.push(entry);
    }
    return into;
  }

  /** Returns the new root. */
  add(root: Entry, entry: Entry, namespace: KeyId): Entry {
    this.#left = withRoom(this.#left, entry);
    this.#right = withRoom(this.#right, entry);
    this.#counts = withRoom(this.#counts, entry);
    this.#left[entry] = this.#right[entry] = NO_ENTRY;
    this.namespaces[entry] = namespace;
    return this.#counted(this.count(root) + 1, this.#insert(root, entry));
  }

  /** Returns the new root. */
  remove(root: Entry, entry: Entry): Entry {
    return this.#counted(this.count(root) - 1, this.#detach(root, entry));
  }

  #counted(count: number, root: Entry): Entry {
    this.#counts[root] = count;
    return root;
  }

  #detach(root: Entry, entry: Entry): Entry {
    if (root === entry) {
      this.namespaces[entry] = 0;
      return this.#join(this.#left[entry]!, this.#right[entry]!);
    }
    const side = precedes(this.namespaces[entry]!, this.namespaces[root]!) ? this.#left : this.#right;
    side[root] = this.#detach(side[root]!, entry);
    return root;
  }

  #insert(root: Entry, entry: Entry): Entry {
    if (root === NO_ENTRY) return entry;
    const toLeft = precedes(this.namespaces[entry]!, this.namespaces[root]!);
    const near = toLeft ? this.#left : this.#right;
    const child = (near[root] = this.#insert(near[root]!, entry));
    if (scramble(child) <= scramble(root)) return root;
    const far = toLeft ? this.#right : this.#left;
    near[root] = far[child]!;
    far[child] = root;
    return child;
  }

  #join(low: Entry, high: Entry): Entry {
    if (low === NO_ENTRY || high === NO_ENTRY) return low + high;
    if (scramble(low) > scramble(high)) {
      this.#right[low] = this.#join(this.#right[low]!, high);
      return low;
    }
    this.#left[high] = this.#join(low, this.#left[high]!);
    return high;
  }
}
