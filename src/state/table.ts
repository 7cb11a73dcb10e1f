import { type Entry, EntryTrees, NO_ENTRY } from './entry-trees.ts';
import { withRoom } from './grow.ts';
import type { KeySlots } from './key-slots.ts';
import type { Key, KeyId } from './keys.ts';
import { Schedule } from './schedule.ts';

/** What changed in one table and key group, column by column. */
export interface Changes {
  readonly removedKeys: Key[];
  readonly removedNamespaces: KeyId[];
  readonly keys: Key[];
  readonly namespaces: KeyId[];
  readonly values: unknown[];
  /** Pairs of a row and a count: that row's value is the rest of a list, of which so many items are saved. */
  readonly appended: number[];
  /** Triples of a row, its due time and its turn. */
  readonly due: number[];
}

/** In `unsavedFrom`: nothing has changed. */
const SAVED = -1;
const FREE_SLOT = 0;

/**
 * The one state primitive: entries of (key, namespace, value), each with an optional due time. A timer is
 * an entry that is due; a time to live, a window's end and a join's clean-up are due times too. Methods
 * act on the current key of `keys`, and the table remembers what they change until the next snapshot.
 */
export class Table<Value> {
  size = 0;
  readonly schedule = new Schedule();
  readonly #number: number;
  readonly #trees = new EntryTrees();
  // Free places hold 0, so that V8 keeps a column of numbers unboxed.
  readonly #values = [0 as Value];
  readonly #free: Entry[] = [];
  #slots = new Int32Array(0);
  /** 0 if the whole value has changed. For a list that has only grown, how many of its items are saved. */
  #unsavedFrom = new Int32Array(0);
  /** Whether a snapshot has the entry, so that its removal must be saved too. */
  #inSnapshot = new Uint8Array(0);
  #removedKeys: Key[] = [];
  #removedNamespaces: KeyId[] = [];

  constructor(readonly keys: KeySlots) {
    this.#number = keys.addTable();
  }

  find(namespace: KeyId): Entry {
    return this.#trees.find(this.keys.root(this.#number), namespace);
  }

  floor(namespace: number): Entry {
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
    return this.#trees.namespaces[entry]!;
  }

  /** For a value that the caller will not change. */
  peek(entry: Entry): Value {
    return this.#values[entry]!;
  }

  /** An object may be changed in place, so it is saved again. */
  read(entry: Entry): Value {
    const value = this.#values[entry]!;
    if (typeof value === 'object') this.#unsavedFrom[entry] = 0;
    return value;
  }

  write(entry: Entry, value: Value): void {
    this.#values[entry] = value;
    this.#unsavedFrom[entry] = 0;
  }

  /** Adds to a value that is a list. A snapshot then holds only the new items. */
  append(entry: Entry, item: unknown): void {
    const list = this.#values[entry] as unknown[];
    if (this.#unsavedFrom[entry] === SAVED) this.#unsavedFrom[entry] = list.length;
    list.push(item);
  }

  /** The namespace must be free. */
  insert(namespace: KeyId, value: Value): Entry {
    const slot = this.keys.claim();
    const entry = this.#free.pop() ?? this.#values.length;
    if (entry >= this.#slots.length) {
      this.#slots = withRoom(this.#slots, entry);
      this.#unsavedFrom = withRoom(this.#unsavedFrom, entry);
      this.#inSnapshot = withRoom(this.#inSnapshot, entry);
    }
    this.#slots[entry] = slot;
    this.#inSnapshot[entry] = 0;
    this.write(entry, value);
    this.keys.setRoot(this.#number, this.#trees.add(this.keys.root(this.#number), entry, namespace));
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
    if (this.#inSnapshot[entry] === 1) {
      this.#removedKeys.push(this.keys.keyOf(this.#slots[entry]!));
      this.#removedNamespaces.push(this.namespaceOf(entry));
    }
    this.schedule.cancel(entry);
    this.keys.setRoot(this.#number, this.#trees.remove(this.keys.root(this.#number), entry));
    this.#values[entry] = 0 as Value;
    this.#slots[entry] = FREE_SLOT;
    this.#free.push(entry);
    this.size--;
  }

  setDue(entry: Entry, time: number | undefined): void {
    if (time === undefined) this.schedule.cancel(entry);
    else this.schedule.set(entry, time);
    this.#unsavedFrom[entry] = 0;
  }

  /** Makes an entry's key the current one. */
  selectKeyOf(entry: Entry): void {
    this.keys.selectSlot(this.#slots[entry]!);
  }

  /** Calls back with every entry of every key, whichever key is current. */
  forEach(visit: (entry: Entry, key: Key) => void): void {
    for (let entry = 1; entry < this.#values.length; entry++) {
      if (this.#slots[entry] !== FREE_SLOT) visit(entry, this.keys.keyOf(this.#slots[entry]!));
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
      const from = everything ? 0 : this.#unsavedFrom[entry]!;
      if (from === SAVED) return;
      const changes = changesOf(key);
      const row = changes.keys.push(key) - 1;
      const value = this.#values[entry];
      const time = this.schedule.timeOf(entry);
      changes.namespaces.push(this.namespaceOf(entry));
      changes.values.push(from === 0 ? value : (value as unknown[]).slice(from));
      if (from > 0) changes.appended.push(row, from);
      if (time !== undefined) changes.due.push(row, time, this.schedule.turnOf(entry));
    });
    this.markSaved();
  }

  markSaved(): void {
    this.#unsavedFrom.fill(SAVED);
    this.#inSnapshot.fill(1);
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
