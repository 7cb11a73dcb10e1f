import type { Progress } from '../../operators/stateful.ts';
import type { Key } from '../../state/keys.ts';

// A keyed step may have the sending task aggregate or filter its records, so that fewer of them cross threads.

/** Pre-aggregation for one step, as in the local phase of Flink's local-global aggregation. */
export interface LocalAggregation {
  create(restored: Progress | undefined): LocalAggregator;
  /** Makes a record for the step from an accumulator that has arrived. */
  recordOf(key: Key, accumulator: unknown): unknown;
}

/** Folds the records of one sender into accumulators. */
export interface LocalAggregator {
  /** The number of accumulators that it holds. */
  readonly size: number;
  readonly isFull: boolean;
  /** Returns false if the record must be sent as it is. */
  add(key: Key, record: unknown, time: number): boolean;
  /** Whether the accumulators must be sent before this mark. */
  isDueAt(mark: number): boolean;
  /** The sender calls this for each mark that it sends. */
  onMark(mark: number): void;
  /** Passes each accumulator to `emit`, and forgets it. */
  take(emit: (key: Key, accumulator: unknown, time: number) => void): void;
}

/** Drops the records of one sender that cannot affect the step. */
export interface SenderFilter {
  /** The sender calls this for each mark that it sends. */
  onMark(mark: number): void;
  drops(record: unknown, time: number): boolean;
}
