import type { Duration } from '../base/units.ts';
import type { Evictor } from '../operators/window/evictors.ts';
import type { Amount } from '../operators/window/ready-made.ts';
import type { Trigger } from '../operators/window/triggers.ts';
import type { Aggregate, Reducer } from '../state/kinds/fold.ts';
import type { Flat } from './flat.ts';
import type { Sided } from './keyed-stream.ts';
import type { Emitted } from './process.ts';
import type { StreamWithLate } from './stream.ts';

export interface WindowOptions<T, State = unknown> {
  /** How long after its end a window still takes records, and fires again for each. Defaults to 0. */
  readonly allowedLateness?: Duration;
  /** Replaces `triggers.time()`. */
  readonly trigger?: Trigger<T, State>;
  readonly evictor?: Evictor<T>;
}

/** A key's window with further fields. `end` is the first millisecond after it; count and global windows have neither bound. */
type InWindow<K, Bounded, Fields> = Flat<
  (Bounded extends true ? { key: K; start: number; end: number } : { key: K }) & Fields
>;

export type WindowResult<K, Value, Bounded = true> = InWindow<K, Bounded, { value: Value }>;

type Results<K, T, Bounded, Value> = StreamWithLate<WindowResult<K, Value, Bounded>, T>;

export interface WindowedStream<K, T, Bounded> {
  aggregate<Accumulator, Out = Accumulator>(
    id: string,
    aggregate: Aggregate<T, Accumulator, Out>,
  ): Results<K, T, Bounded, Out>;
  reduce(id: string, reducer: Reducer<T>): Results<K, T, Bounded, T>;
  count(id: string): Results<K, T, Bounded, number>;
  sum<N extends Amount>(
    id: string,
    amountOf: (record: T) => N,
  ): Results<K, T, Bounded, N extends number ? number : bigint>;
  min<N extends Amount>(id: string, amountOf: (record: T) => N): Results<K, T, Bounded, N>;
  max<N extends Amount>(id: string, amountOf: (record: T) => N): Results<K, T, Bounded, N>;
  mean(id: string, amountOf: (record: T) => Amount): Results<K, T, Bounded, number>;
  /** Keeps every record, and gives them to the function each time that the window fires. */
  process<Out = never>(
    id: string,
    fn: (
      records: readonly T[],
      window: InWindow<K, Bounded, { watermark: number; now: number }>,
    ) => Emitted<Out>,
  ): StreamWithLate<Out, T>;
}

export interface WindowedPair<K, Left, Right, Bounded> {
  /** Every left record of a window with every right one. */
  join(id: string): StreamWithLate<InWindow<K, Bounded, { left: Left; right: Right }>, Sided<Left, Right>>;
  /** The left and the right records of each window. One list may be empty. */
  coGroup(
    id: string,
  ): StreamWithLate<InWindow<K, Bounded, { left: Left[]; right: Right[] }>, Sided<Left, Right>>;
}
