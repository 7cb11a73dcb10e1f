import type { Duration } from '../base/units.ts';
import type { AsyncCall } from '../operators/map-async.ts';
import type { Lifecycle } from '../operators/operator.ts';
import type { Sink } from '../runtime/contracts/sink.ts';
import type { Key } from '../state/keys.ts';
import type { KeyedStream } from './keyed-stream.ts';
import type {
  Broadcasting,
  Emitted,
  MapStates,
  None,
  Outputs,
  ProcessContext,
  ProcessedStream,
  Reading,
  States,
  StepDeclarations,
} from './process.ts';

/** A function, or an object that has it as the method `Name`, beside its own `open` and `close`. */
export type StepFunction<Name extends string, In, Out> =
  ((record: In) => Out) | (Lifecycle & Record<Name, (record: In) => Out>);

type AsyncFunction<In, Out> = (record: In, call: AsyncCall) => Out | PromiseLike<Out>;

export interface AsyncOptions<T, Fallback> {
  /** The most records that are under way or waiting for their turn. Defaults to 100. */
  readonly concurrency?: number;
  /** For each try. Defaults to `'30s'`. */
  readonly timeout?: Duration;
  /** Further tries after an error or a timeout. Defaults to 0. */
  readonly retries?: number;
  /** The wait before the first retry. It doubles up to 30 s. Defaults to `'200ms'`. */
  readonly retryDelay?: Duration;
  /** Which errors are worth a retry. Defaults to all. */
  retryIf?(error: unknown): boolean;
  /** Gives the result for a record whose last try has failed. Without it, the job fails. */
  onError?(error: unknown, record: T): Fallback | PromiseLike<Fallback>;
}

/** Records on their way from sources to sinks. Every consumer of a stream gets every record, and must not change it. */
export interface Stream<T> {
  map<Out>(fn: StepFunction<'map', T, Out>): Stream<Out>;
  filter<Kept extends T>(fn: (record: T) => record is Kept): Stream<Kept>;
  filter(fn: StepFunction<'filter', T, unknown>): Stream<T>;
  /** The function returns an array or any other iterable. A generator is read only as fast as the sinks accept. */
  flatMap<Out>(fn: StepFunction<'flatMap', T, Iterable<Out>>): Stream<Out>;
  /** Like `map`, for a function that waits. Calls overlap, and results keep the order of their records. */
  mapAsync<Out, Fallback = never>(
    fn: AsyncFunction<T, Out> | (Lifecycle & { mapAsync: AsyncFunction<T, Out> }),
    options?: AsyncOptions<T, Fallback>,
  ): Stream<Out | Fallback>;
  /** The records of all these streams. Each one keeps its order; between them there is none. */
  union<Others extends Stream<unknown>[]>(...others: Others): Stream<T | RecordOf<Others[number]>>;
  /** Deals the records out in turn to the parallel instances of what follows. They lose their order. */
  rebalance(): Stream<T>;
  /** State, timers and windows behind this are kept for each key. */
  keyBy<const K extends Key>(keyOf: (record: T) => K): KeyedStream<K, T>;
  /** A step without keys, for operator state and side outputs. `id` names its state. */
  process<Own extends States = None, O extends Outputs = None, Out = never>(
    id: string,
    step: StepDeclarations<Own, O> & { onRecord(record: T, ctx: ProcessContext<Own, O>): Emitted<Out> },
  ): ProcessedStream<Out, O>;
  /** For `connect`: records that concern every key, such as rules. */
  broadcast(): Broadcast<T>;
  connect<Rule>(rules: Broadcast<Rule>): StreamWithBroadcast<T, Rule>;
  /** `id` names the sink's state, so keep it the same from run to run. */
  to<Staged, Receipt>(id: string, sink: Sink<T, Staged, Receipt>): void;
}

type RecordOf<S> = S extends Stream<infer T> ? T : never;

export interface Broadcast<T> {
  readonly broadcastOf: Stream<T>;
}

export interface StreamWithBroadcast<T, Rule> {
  process<
    B extends MapStates = None,
    Own extends States = None,
    O extends Outputs = None,
    FromRecord = never,
    FromRule = never,
  >(
    id: string,
    step: StepDeclarations<Own, O> & {
      /** Maps that only `onBroadcast` may change. */
      readonly broadcastState?: B;
      onRecord(record: T, ctx: ProcessContext<Own, O> & Reading<B>): Emitted<FromRecord>;
      onBroadcast(rule: Rule, ctx: ProcessContext<Own, O> & Broadcasting<B>): Emitted<FromRule>;
    },
  ): ProcessedStream<FromRecord | FromRule, O>;
}

/** A stream of results, and the records that came too late to be in any. */
export type StreamWithLate<Out, Late> = Stream<Out> & { readonly late: Stream<Late> };
