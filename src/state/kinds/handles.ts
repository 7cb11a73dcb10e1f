import type { Clock } from '../../base/clock.ts';
import { settled } from '../../base/user-code.ts';
import { keptKey, type Key, keyId } from '../keys.ts';
import { type Entry, NO_ENTRY } from '../table/entry-trees.ts';
import type { Table } from '../table/table.ts';
import { type Fold, foldInto } from './fold.ts';

/** An object that `get` returns may be changed in place, until the callback returns. */
export interface ValueState<T, Absent = undefined> {
  get(): T | Absent;
  set(value: T): void;
  clear(): void;
}

export interface ListState<T> {
  readonly size: number;
  /** Oldest first. The items may be changed in place. Whether the array shows a later `add` is not defined. */
  get(): readonly T[];
  add(item: T): void;
  set(items: Iterable<T>): void;
  clear(): void;
}

export interface ReadonlyMapState<K, V> {
  readonly size: number;
  get(key: K): V | undefined;
  has(key: K): boolean;
  /** In the order of the keys, like `values` and `entries`. Each is a new array. */
  keys(): K[];
  values(): V[];
  entries(): [K, V][];
}

export interface MapState<K, V> extends ReadonlyMapState<K, V> {
  set(key: K, value: V): void;
  delete(key: K): void;
  clear(): void;
}

/** Reducing or aggregating state. */
export interface FoldingState<In, Out> {
  add(record: In): void;
  /** Undefined until something is added. */
  get(): Out | undefined;
  clear(): void;
}

export interface TimeToLive {
  readonly ms: number;
  readonly renewOnRead: boolean;
  readonly clock: Clock;
}

/** What a handle works on. */
export interface Backing<Value> {
  readonly table: Table<Value>;
  readonly ttl: TimeToLive | undefined;
  /** The step that owns the state. */
  readonly step: { readonly now: number; readonly timeOrLatest: number };
  /** Throws if the state is read-only at the moment. */
  readonly checkWritable: (() => void) | undefined;
}

/** The namespace of a state that has one entry for each key. */
const ONLY = 0;

abstract class Handle<Value> {
  protected readonly table: Table<Value>;
  readonly #inEventTime: boolean;

  constructor(protected readonly backing: Backing<Value>) {
    this.table = backing.table;
    this.#inEventTime = backing.ttl?.clock === 'event';
  }

  clear(): void {
    this.backing.checkWritable?.();
    this.table.clear();
  }

  protected read(entry: Entry): Value {
    if (this.backing.ttl?.renewOnRead) this.renew(entry);
    return this.table.read(entry);
  }

  protected renew(entry: Entry): void {
    if (!this.backing.ttl) return;
    const [due, expiry] = [this.table.schedule.timeOf(entry), this.expiry];
    // An out-of-order record does not bring the expiry forward.
    if (due !== expiry && !(this.#inEventTime && due! > expiry)) this.table.setDue(entry, expiry);
  }

  /** The expiry time of what is written now, for a state with a time to live. */
  protected get expiry(): number {
    const { ttl, step } = this.backing;
    return (this.#inEventTime ? step.timeOrLatest : step.now) + ttl!.ms;
  }

  /** Removes an entry that has expired by the current record's time, which the watermark has not reached yet. */
  protected live(entry: Entry): Entry {
    if (!this.#inEventTime || entry === NO_ENTRY) return entry;
    if (!(this.table.schedule.timeOf(entry)! <= this.backing.step.timeOrLatest)) return entry;
    this.table.remove(entry);
    return NO_ENTRY;
  }

  protected liveEntries(): Entry[] {
    const entries = this.table.entries();
    return this.#inEventTime ? entries.filter((entry) => this.live(entry) !== NO_ENTRY) : entries;
  }

  protected liveCount(): number {
    return this.#inEventTime ? this.liveEntries().length : this.table.count();
  }
}

export class ValueHandle<T> extends Handle<T> implements ValueState<T> {
  constructor(
    backing: Backing<T>,
    private readonly init: (() => T) | undefined,
  ) {
    super(backing);
  }

  get(): T | undefined {
    const entry = this.live(this.table.only());
    if (entry !== NO_ENTRY) {
      // The user may change an object from `init` in place without calling `set`, so the read counts as a write.
      if (this.init && typeof this.table.peek(entry) === 'object') this.renew(entry);
      return this.read(entry);
    }
    const initial = this.init && settled(this.init());
    // Only an object can be changed in place, so only an object has to be kept.
    if (typeof initial === 'object' && initial !== null) this.set(initial);
    return initial;
  }

  set(value: T): void {
    if (value === undefined) return this.clear();
    let entry = this.table.only();
    if (entry === NO_ENTRY) entry = this.table.insert(ONLY, value);
    else this.table.write(entry, value);
    this.renew(entry);
  }
}

/** A list is kept in runs of items that expire together. Without a time to live, that is one run. */
export class ListHandle<T> extends Handle<T[]> implements ListState<T> {
  get size(): number {
    return this.liveEntries().reduce((sum, entry) => sum + this.table.peek(entry).length, 0);
  }

  get(): readonly T[] {
    const runs = this.liveEntries().map((entry) => this.read(entry));
    // A copy is frozen, since a change to it would be silently lost.
    return runs.length === 1 ? runs[0]! : Object.freeze(runs.flat());
  }

  add(item: T): void {
    const { table } = this;
    const last = table.floor(Infinity);
    if (last === NO_ENTRY) this.renew(table.insert(0, [item]));
    else if (!this.backing.ttl || table.schedule.timeOf(last) === this.expiry) table.append(last, item);
    else this.renew(table.insert((table.namespaceOf(last) as number) + 1, [item]));
  }

  set(items: Iterable<T>): void {
    const run = [...items];
    this.clear();
    if (run.length > 0) this.renew(this.table.insert(0, run));
  }
}

/** Each key of the map is a namespace, and so is saved and expires on its own. */
export class MapHandle<K extends Key, V> extends Handle<[K, V]> implements MapState<K, V> {
  get size(): number {
    return this.liveCount();
  }

  get(key: K): V | undefined {
    const entry = this.live(this.table.find(keyId(key)));
    return entry === NO_ENTRY ? undefined : this.#valueOf(entry);
  }

  has(key: K): boolean {
    const entry = this.live(this.table.find(keyId(key)));
    if (entry !== NO_ENTRY && this.backing.ttl?.renewOnRead) this.renew(entry);
    return entry !== NO_ENTRY;
  }

  set(key: K, value: V): void {
    this.backing.checkWritable?.();
    this.renew(this.table.put(keyId(key), [keptKey(key), value]));
  }

  delete(key: K): void {
    this.backing.checkWritable?.();
    this.table.remove(this.table.find(keyId(key)));
  }

  keys(): K[] {
    return this.liveEntries().map((entry) => this.table.peek(entry)[0]);
  }

  values(): V[] {
    return this.liveEntries().map((entry) => this.#valueOf(entry));
  }

  entries(): [K, V][] {
    return this.liveEntries().map((entry) => [this.table.peek(entry)[0], this.#valueOf(entry)]);
  }

  #valueOf(entry: Entry): V {
    const value = this.table.peek(entry)[1];
    // The pair is always an object, but only its value can be changed in place.
    if (typeof value === 'object' || this.backing.ttl?.renewOnRead) this.read(entry);
    return value;
  }
}

export class FoldingHandle<In, Out> extends Handle<unknown> implements FoldingState<In, Out> {
  constructor(
    backing: Backing<unknown>,
    private readonly fold: Fold,
  ) {
    super(backing);
  }

  add(record: In): void {
    this.renew(foldInto(this.table, this.live(this.table.only()), ONLY, this.fold, record));
  }

  get(): Out | undefined {
    const entry = this.live(this.table.only());
    return entry === NO_ENTRY ? undefined : (this.fold.result(this.read(entry)) as Out);
  }
}
