import { checkClock, type Clock } from '../../base/clock.ts';
import { checkFunction, checkOptions } from '../../base/options.ts';
import { type Duration, parseDuration } from '../../base/units.ts';
import type { Key } from '../keys.ts';
import { type Aggregate, aggregateFold, type Reducer, reducerFold } from './fold.ts';
import {
  type Backing,
  FoldingHandle,
  type FoldingState,
  ListHandle,
  type ListState,
  MapHandle,
  type MapState,
  type TimeToLive,
  ValueHandle,
  type ValueState,
} from './handles.ts';
import { type Migration, migrationOf, type Versioned } from './migration.ts';

export interface StateOptions<T = unknown> extends Versioned<T> {
  /** How long after its last write a value, list item or map entry is removed. */
  readonly ttl?: Duration;
  /** The clock of the `ttl`. Defaults to `'processing'`. */
  readonly clock?: Clock;
  /** A read starts the `ttl` again too. */
  readonly renewOnRead?: boolean;
}

/** What `state.value()` and the like return. */
export interface StateDeclaration<Handle> {
  readonly kind: 'value' | 'list' | 'map' | 'reducing' | 'aggregating';
  /** Only carries the type, and is never set. */
  readonly handle?: Handle;
  /** @internal */
  readonly ttl: TimeToLive | undefined;
  /** @internal */
  readonly migration: Migration;
  /** @internal */
  open(backing: Backing<never>): Handle;
}

function declare<Value, Handle>(
  kind: StateDeclaration<Handle>['kind'],
  options: StateOptions,
  open: (backing: Backing<Value>) => Handle,
): StateDeclaration<Handle> {
  checkOptions(options, ['ttl', 'clock', 'renewOnRead', 'version', 'migrate'], `state.${kind}()`);
  const { ttl, renewOnRead = false, clock } = options;
  const expires = ttl !== undefined || renewOnRead || clock !== undefined;
  return {
    kind,
    ttl: expires
      ? { ms: parseDuration(ttl!, 'The ttl'), renewOnRead, clock: checkClock(clock ?? 'processing') }
      : undefined,
    migration: migrationOf(options, kind, `state.${kind}()`),
    open,
  };
}

/** With `init`, `get` gives its result in place of undefined. */
function value<T>(options: StateOptions<T> & { init(): T }): StateDeclaration<ValueState<T, never>>;
function value<T>(options?: StateOptions<T>): StateDeclaration<ValueState<T>>;
function value<T>(options: StateOptions<T> & { init?(): T } = {}): StateDeclaration<ValueState<T>> {
  checkOptions(options, ['init', 'ttl', 'clock', 'renewOnRead', 'version', 'migrate'], 'state.value()');
  const { init, ...rest } = options;
  if (init !== undefined) checkFunction(init, 'The init of state.value()');
  return declare('value', rest, (backing: Backing<T>) => new ValueHandle(backing, init));
}

/** Declares the state of a `process` step. */
export const state = {
  value,

  list<T>(options: StateOptions<T> = {}): StateDeclaration<ListState<T>> {
    return declare('list', options, (backing: Backing<T[]>) => new ListHandle(backing));
  },

  map<K extends Key, V>(options: StateOptions<V> = {}): StateDeclaration<MapState<K, V>> {
    return declare('map', options, (backing: Backing<[K, V]>) => new MapHandle(backing));
  },

  reducing<T>(
    reducer: Reducer<T>,
    options: StateOptions<NoInfer<T>> = {},
  ): StateDeclaration<FoldingState<T, T>> {
    const fold = reducerFold(reducer);
    return declare('reducing', options, (backing) => new FoldingHandle(backing, fold));
  },

  aggregating<In, Accumulator, Out = Accumulator>(
    aggregate: Aggregate<In, Accumulator, Out>,
    options: Omit<StateOptions, keyof Versioned<never>> = {},
  ): StateDeclaration<FoldingState<In, Out>> {
    const fold = aggregateFold(aggregate);
    checkOptions(options, ['ttl', 'clock', 'renewOnRead'], 'state.aggregating()');
    return {
      ...declare('aggregating', options, (backing) => new FoldingHandle<In, Out>(backing, fold)),
      migration: fold.migration!,
    };
  },
};
