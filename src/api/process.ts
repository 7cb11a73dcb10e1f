import type { Clock } from '../base/clock.ts';
import type { Lifecycle } from '../operators/operator.ts';
import type { Timer } from '../operators/timers.ts';
import type { StateDeclaration } from '../state/kinds/declarations.ts';
import type { MapState, ReadonlyMapState } from '../state/kinds/handles.ts';
import type { OnError, Stream, StreamWithDeadLetters } from './stream.ts';

/** What `sideOutput()` returns. It only carries a type. */
export interface SideOutput<T> {
  readonly sideOutput: true;
  readonly record?: T;
}

/** Declares a further output of a `process` step. */
export function sideOutput<T>(): SideOutput<T> {
  return { sideOutput: true };
}

export type None = Record<never, never>;
export type States = Record<string, StateDeclaration<unknown>>;
export type MapStates = Record<string, StateDeclaration<{ readonly size: number }>>;
export type Outputs = Record<string, SideOutput<unknown>>;

type HandleOf<Declaration> = Declaration extends StateDeclaration<infer Handle> ? Handle : never;
type Handles<S> = { readonly [Name in keyof S]: HandleOf<S[Name]> };
type ReadonlyHandles<S> = {
  readonly [Name in keyof S]: HandleOf<S[Name]> extends MapState<infer K, infer V>
    ? ReadonlyMapState<K, V>
    : never;
};
type RecordOf<Output> = Output extends SideOutput<infer T> ? T : never;

/** A callback's output: nothing, an array, or a generator. */
export type Emitted<T> = Iterable<T> | void;

export type ProcessedStream<T, O, In = unknown> = StreamWithDeadLetters<T, In> & {
  readonly outputs: { readonly [Name in keyof O]: Stream<RecordOf<O[Name]>> };
};

/** The `ctx` of a callback. It, and every object from its state, is good until the callback returns. */
export interface ProcessContext<Own = None, O = None> {
  /** The event time of the record or timer. Reading it is an error if there is none. */
  readonly time: number;
  /** `-Infinity` at first, and `Infinity` at the end of input. */
  readonly watermark: number;
  /** Processing time. */
  readonly now: number;
  readonly operatorState: Handles<Own>;
  emit<Name extends keyof O>(output: Name, record: RecordOf<O[Name]>): void;
}

export interface KeyedContext<K, S = None, Own = None, O = None> extends ProcessContext<Own, O> {
  readonly key: K;
  readonly state: Handles<S>;
  /** A key has one timer for each time and clock, however often it is set. The clock defaults to `'event'`. */
  setTimer(time: number, clock?: Clock): void;
  deleteTimer(time: number, clock?: Clock): void;
}

export interface Reading<B> {
  readonly broadcastState: ReadonlyHandles<B>;
}

export interface Broadcasting<B> {
  readonly broadcastState: Handles<B>;
}

export interface ReachingKeys<Context> {
  /** Calls back under each key that has state or a timer. */
  forEachKey(visit: (ctx: Context) => void): void;
}

export interface StepDeclarations<Own, O> extends Lifecycle, Partial<OnError> {
  /** State of the step as a whole. */
  readonly operatorState?: Own;
  readonly outputs?: O;
}

export interface KeyedDeclarations<S, Own, O, Context, FromTimer> extends StepDeclarations<Own, O> {
  /** State of each key. */
  readonly state?: S;
  onTimer?(timer: Timer, ctx: Context): Emitted<FromTimer>;
}
