import type { Changes } from './changes.ts';
import { type Entry, EntryTrees, NO_ENTRY } from './entry-trees.ts';
import { withRoom } from './grow.ts';
import type { KeySlots } from './key-slots.ts';
import type { Key, KeyId } from './keys.ts';
import { Schedule } from './schedule.ts';

// An entry's status. An entry that is in no snapshot is NEW whatever happens to it, and its removal need not be saved.
const SAVED = 0;
const GROWN = 1;
const CHANGED = 3;
const NEW = 7;
/** So few stay in the processor's cache anyway. */
export const CACHED_ENTRIES = 2000;

/**
 * The one state primitive: entries of (key, namespace, value), each with an optional due time. A timer is
 * an entry that is due; a time to live, a window's end and a join's clean-up are due times too. Methods
 * act on the current key of `keys`, and the table remembers what they change until the next snapshot.
 */
export class Table<Value> {
  size = 0;
  readonly schedule = new Schedule();
  readonly #number: number;
  readonly #trees = new EntryTrees<Value>();
  #status = new Uint8Array(0);
  /** For each list that has only grown, how many of its items are saved. */
  readonly #savedItems = new Map<Entry, number>();
  #searches = 0;
  #removedKeys: Key[] = [];
  #removedNamespaces: KeyId[] = [];

  constructor(readonly keys: KeySlots) {
    this.#number = keys.addTable();
  }

  find(namespace: KeyId): Entry {
    this.#searches = (this.#searches + 1) | 0;
    return this.#trees.find(this.keys.root(this.#number), namespace);
  }

  floor(namespace: number): Entry {
    this.#searches = (this.#searches + 1) | 0;
    return this.#trees.floor(this.keys.root(this.#number), namespace);
  }

  ceiling(namespace: number): Entry {
    return this.#trees.ceiling(this.keys.root(this.#number), namespace);
  }

  count(): number {
    return this.#trees.count(this.keys.root(this.#number));
  }

  /** In the order of their namespaces. */
  entries(): Entry[] {
    return this.#trees.collect(this.keys.root(this.#number), []);
  }

  between(from: number, until: number): Entry[] {
    return this.#trees.collectBetween(this.keys.root(this.#number), from, until, []);
  }

  namespaceOf(entry: Entry): KeyId {
    return this.#trees.namespaceOf(entry);
  }

  /** For a value that the caller will not change. */
  peek(entry: Entry): Value {
    return this.#trees.valueAt(entry);
  }

  /** An object may be changed in place, so it is saved again. */
  read(entry: Entry): Value {
    const value = this.#trees.valueAt(entry);
    if (typeof value === 'object') this.#status[entry]! |= CHANGED;
    return value;
  }

  write(entry: Entry, value: Value): void {
    this.#trees.setValue(entry, value);
    this.#status[entry]! |= CHANGED;
  }

  /** Adds to a value that is a list. A snapshot then holds only the new items. */
  append(entry: Entry, item: unknown): void {
    const list = this.peek(entry) as unknown[];
    if (this.#status[entry] === SAVED) this.#savedItems.set(entry, list.length);
    this.#status[entry]! |= GROWN;
    list.push(item);
  }

  /** The namespace must be free. */
  insert(namespace: KeyId, value: Value): Entry {
    const entry = this.#trees.create(this.keys.claim(), namespace, value);
    this.#status = withRoom(this.#status, entry);
    this.#status[entry] = NEW;
    this.keys.setRoot(this.#number, this.#trees.add(this.keys.root(this.#number), entry));
    this.size++;
    return entry;
  }

  put(namespace: KeyId, value: Value): Entry {
    const entry = this.find(namespace);
    if (entry === NO_ENTRY) return this.insert(namespace, value);
    this.write(entry, value);
    return entry;
  }

  /** Does nothing for `NO_ENTRY`. */
  remove(entry: Entry): void {
    if (entry === NO_ENTRY) return;
    if (this.#status[entry] !== NEW) {
      this.#removedKeys.push(this.keys.keyOf(this.#trees.slotOf(entry)));
      this.#removedNamespaces.push(this.namespaceOf(entry));
    }
    this.schedule.cancel(entry);
    this.keys.setRoot(this.#number, this.#trees.remove(this.keys.root(this.#number), entry));
    this.size--;
  }

  setDue(entry: Entry, time: number | undefined): void {
    if (time === undefined) this.schedule.cancel(entry);
    else this.schedule.set(entry, time);
    this.#status[entry]! |= CHANGED;
  }

  /** Reads what the keys in these slots will need, if most records use this table. See `Lookahead`. */
  preload(slots: Int32Array, count: number, roots: Int32Array): number {
    const popular = this.#searches * 4 > count;
    this.#searches = 0;
    if (!popular || this.size < CACHED_ENTRIES) return 0;
    this.keys.rootsOf(this.#number, slots, count, roots);
    // First the entries, then the objects in them. The sum is returned so that the compiler keeps the reads.
    let sum = 0;
    for (let at = 0; at < count; at++)
      sum += this.#status[roots[at]!]! + (this.namespaceOf(roots[at]!) === -1 ? 1 : 0);
    for (let at = 0; at < count; at++) sum += typeof this.peek(roots[at]!) === 'function' ? 1 : 0;
    return sum;
  }

  /** Makes an entry's key the current one. */
  selectKeyOf(entry: Entry): void {
    this.keys.selectSlot(this.#trees.slotOf(entry));
  }

  /** Calls back with every entry of every key, whichever key is current. */
  forEach(visit: (entry: Entry, key: Key) => void): void {
    for (let entry = 1; entry < this.#trees.limit; entry++) {
      const slot = this.#trees.slotOf(entry);
      if (slot !== 0) visit(entry, this.keys.keyOf(slot));
    }
  }

  /** Hands over what has changed, or everything. The values are live, so encode them before going on. */
  takeChanges(everything: boolean, changesOf: (key: Key) => Changes): void {
    if (!everything) {
      this.#removedKeys.forEach((key, index) => {
        const changes = changesOf(key);
        changes.removedKeys.push(key);
        changes.removedNamespaces.push(this.#removedNamespaces[index]!);
      });
    }
    this.forEach((entry, key) => {
      const status = everything ? NEW : this.#status[entry];
      if (status === SAVED) return;
      const from = status === GROWN ? this.#savedItems.get(entry)! : 0;
      const changes = changesOf(key);
      const row = changes.keys.push(key) - 1;
      const value = this.peek(entry);
      const time = this.schedule.timeOf(entry);
      changes.namespaces.push(this.namespaceOf(entry));
      changes.values.push(from === 0 ? value : (value as unknown[]).slice(from));
      if (from > 0) changes.appended.push(row, from);
      if (time !== undefined) changes.due.push(row, time, this.schedule.turnOf(entry));
    });
    this.markSaved();
  }

  markSaved(): void {
    this.#status.fill(SAVED);
    this.#savedItems.clear();
    this.#removedKeys = [];
    this.#removedNamespaces = [];
  }

  replayRemovals({ removedKeys, removedNamespaces }: Changes): void {
    removedKeys.forEach((key, row) => {
      this.keys.select(key);
      this.remove(this.find(removedNamespaces[row]!));
    });
  }

  replayWrites({ keys, namespaces, values, appended, due }: Changes): void {
    for (let row = 0, nextAppended = 0, nextDue = 0; row < keys.length; row++) {
      this.keys.select(keys[row]);
      let value = values[row] as Value;
      if (appended[nextAppended] === row) {
        const list = this.peek(this.find(namespaces[row]!)) as unknown[];
        if (list.length !== appended[nextAppended + 1]) throw new Error('A saved list has a gap');
        for (const item of value as unknown[]) list.push(item);
        value = list as Value;
        nextAppended += 2;
      }
      const entry = this.put(namespaces[row]!, value);
      if (due[nextDue] === row) {
        this.schedule.set(entry, due[nextDue + 1]!, due[nextDue + 2]);
        nextDue += 3;
      } else this.schedule.cancel(entry);
    }
  }
}
