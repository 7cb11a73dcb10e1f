import { type Changes, GroupedRows, type Removal, rowsOf, type Write } from './changes.ts';
import type { Splitting } from './columns.ts';
import { type Entry, EntryTrees, NO_ENTRY } from './entry-trees.ts';
import { withRoom } from './grow.ts';
import type { KeySlots } from './key-slots.ts';
import type { Key, KeyId } from './keys.ts';
import { Schedule } from './schedule/schedule.ts';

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
  /** With those that are on disk. */
  size = 0;
  /** How many more due entries `Lookahead` has seen to. */
  preloadedDues = 0;
  readonly schedule = new Schedule();
  readonly #number: number;
  #trees = new EntryTrees<Value>();
  #cells = this.#trees.cells;
  #status = new Uint8Array(1);
  /** For each list that has only grown, how many of its items are saved. */
  readonly #savedItems = new Map<Entry, number>();
  /** Since the last look ahead: how often a key's only entry was asked for, a namespace, and a due time was set. */
  #visits = 0;
  #searches = 0;
  #reschedulings = 0;
  #removedKeys: Key[] = [];
  #removedNamespaces: KeyId[] = [];

  constructor(
    readonly keys: KeySlots,
    private readonly splitting: Splitting = 'flat records',
  ) {
    this.#number = keys.addTable();
  }

  /** For a table in which a key has at most one entry. */
  only(): Entry {
    this.#visits = (this.#visits + 1) | 0;
    return this.keys.root(this.#number);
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
    return this.#cells.namespaceOf(entry);
  }

  /** For a value that the caller will not change. */
  peek(entry: Entry): Value {
    return this.#cells.valueAt(entry);
  }

  /** An object may be changed in place, so it is saved again. */
  read(entry: Entry): Value {
    const value = this.#cells.valueAt(entry);
    if (typeof value === 'object') this.#status[entry]! |= CHANGED;
    return value;
  }

  write(entry: Entry, value: Value): void {
    this.#cells.setValue(entry, value);
    this.#status[entry]! |= CHANGED;
  }

  /** Adds to a value that is a list. A snapshot then holds only the new items. */
  append(entry: Entry, item: unknown): void {
    const list = this.peek(entry) as unknown[];
    if (this.#status[entry] === SAVED) this.#savedItems.set(entry, list.length);
    this.#status[entry]! |= GROWN;
    this.keys.growth++;
    list.push(item);
  }

  /** The namespace must be free. */
  insert(namespace: KeyId, value: Value): Entry {
    this.size++;
    return this.#add(namespace, value, NEW);
  }

  /** Takes an entry back from the disk. */
  admit(namespace: KeyId, value: Value, time: number | undefined, turn: number): void {
    const entry = this.#add(namespace, value, SAVED);
    if (time !== undefined) this.schedule.set(entry, time, turn);
  }

  /** Lets go of the entries in memory, which the disk has now. */
  forget(): void {
    this.#trees = new EntryTrees();
    this.#cells = this.#trees.cells;
    this.schedule.forget();
    this.markSaved();
  }

  #add(namespace: KeyId, value: Value, status: number): Entry {
    const entry = this.#trees.create(this.keys.claim(), namespace, value);
    this.#status = withRoom(this.#status, entry);
    this.#status[entry] = status;
    this.keys.setRoot(this.#number, this.#trees.add(this.keys.root(this.#number), entry));
    this.keys.growth++;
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

  /** Removes all entries of the key. */
  clear(): void {
    for (let root; (root = this.keys.root(this.#number)) !== NO_ENTRY;) this.remove(root);
  }

  setDue(entry: Entry, time: number | undefined): void {
    if (time === undefined) this.schedule.cancel(entry);
    else this.schedule.set(entry, time);
    this.#reschedulings = (this.#reschedulings + 1) | 0;
    this.#status[entry]! |= CHANGED;
  }

  /** Reads as much for the keys in these slots as most records have lately needed. See `Lookahead`. */
  preloadForRecords(slots: Int32Array, count: number, roots: Int32Array): number {
    const often = count / 4;
    const isSearched = this.#searches > often;
    const isUsed = isSearched || this.#visits > often;
    const isRescheduled = this.#reschedulings > often;
    this.#visits = this.#searches = this.#reschedulings = 0;
    if (!isUsed || this.size < CACHED_ENTRIES) return 0;
    this.keys.rootsOf(this.#number, slots, count, roots);
    let sum = this.#cells.preload(roots, count, isSearched);
    for (let at = 0; at < count; at++) sum += this.#status[roots[at]!]!;
    return isRescheduled ? sum + this.schedule.preload(roots, count) : sum;
  }

  /** Reads all that it takes to remove the last entry of the keys in these slots. */
  preloadAll(slots: Int32Array, count: number, roots: Int32Array): number {
    if (this.size < CACHED_ENTRIES) return 0;
    this.keys.rootsOf(this.#number, slots, count, roots);
    let sum = this.#cells.preload(roots, count, true) + this.schedule.preload(roots, count);
    for (let at = 0; at < count; at++) sum += this.#status[roots[at]!]! + this.#trees.slotOf(roots[at]!);
    return sum;
  }

  /** Copies the slots of some entries that will soon be due, and returns how many. */
  upcomingSlots(slots: Int32Array): number {
    const count = this.schedule.upcoming(slots);
    for (let at = 0; at < count; at++) slots[at] = this.#trees.slotOf(slots[at]!);
    return count;
  }

  /** Makes an entry's key the current one. */
  selectKeyOf(entry: Entry): void {
    this.keys.selectSlot(this.#trees.slotOf(entry));
  }

  /** Calls back with every entry in memory, whichever key is current. */
  forEach(visit: (entry: Entry, key: Key) => void): void {
    for (let entry = 1; entry < this.#cells.limit; entry++) {
      const slot = this.#trees.slotOf(entry);
      if (slot !== 0) visit(entry, this.keys.keyOf(slot));
    }
  }

  /** How many removals the next snapshot of changes must hold. */
  get removals(): number {
    return this.#removedKeys.length;
  }

  /** Gives what has changed, or everything, by key group. The values are live, so encode them before going on. */
  takeChanges(everything: boolean): (group: number) => Changes {
    const removed = this.#takeRemovals(everything ? 0 : this.removals);
    const written = this.#takeWrites(everything);
    this.markSaved();
    return (group) => ({ removed: removed.of(group), written: written.of(group) });
  }

  #takeRemovals(count: number): GroupedRows {
    const rows = new GroupedRows(count, (row) => this.#removedKeys[row]!, 2);
    for (let row = 0; row < count; row++) {
      const place = rows.placeOf(row);
      rows.columns[0]!.set(place, this.#removedKeys[row]);
      rows.columns[1]!.set(place, this.#removedNamespaces[row]);
    }
    return rows;
  }

  #takeWrites(everything: boolean): GroupedRows {
    const entries = new Int32Array(this.#cells.limit);
    let count = 0;
    for (let entry = 1; entry < this.#cells.limit; entry++) {
      if ((everything || this.#status[entry] !== SAVED) && this.#trees.slotOf(entry) !== 0)
        entries[count++] = entry;
    }
    const keyAt = (row: number): Key => this.keys.keyOf(this.#trees.slotOf(entries[row]!));
    const rows = new GroupedRows(count, keyAt, 6);
    const [keys, namespaces, values, savedItems, times, turns] = rows.columns;
    values!.splitting = this.splitting;
    for (let row = 0; row < count; row++) {
      const entry = entries[row]!;
      const place = rows.placeOf(row);
      const from = !everything && this.#status[entry] === GROWN ? this.#savedItems.get(entry)! : 0;
      const time = this.schedule.timeOf(entry);
      keys!.set(place, keyAt(row));
      namespaces!.set(place, this.namespaceOf(entry));
      values!.set(place, from === 0 ? this.peek(entry) : (this.peek(entry) as unknown[]).slice(from));
      savedItems!.set(place, from);
      times!.set(place, time ?? NaN);
      turns!.set(place, time === undefined ? 0 : this.schedule.turnOf(entry));
    }
    return rows;
  }

  markSaved(): void {
    this.#status.fill(SAVED);
    this.#savedItems.clear();
    this.#removedKeys = [];
    this.#removedNamespaces = [];
  }

  replayRemovals({ removed }: Changes): void {
    for (const [key, namespace] of rowsOf<Removal>(removed)) {
      this.keys.select(key);
      this.remove(this.find(namespace));
    }
  }

  replayWrites({ written }: Changes): void {
    for (const [key, namespace, value, savedItems, time, turn] of rowsOf<Write>(written)) {
      this.keys.select(key);
      const entry = savedItems === 0 ? this.put(namespace, value as Value) : this.find(namespace);
      if (savedItems > 0) {
        if ((this.peek(entry) as unknown[]).length !== savedItems) throw new Error('A saved list has a gap');
        for (const item of value as unknown[]) this.append(entry, item);
      }
      if (Number.isNaN(time)) this.schedule.cancel(entry);
      else this.schedule.set(entry, time, turn);
    }
  }
}
