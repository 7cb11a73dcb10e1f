import type { ColumnVector } from '../column-vector.ts';
import type { ColumnType } from '../schema.ts';
import type { Decimal } from '../decimal.ts';

export interface Row {
  columns: readonly ColumnVector[];
  index: number;
  /** Milliseconds since the epoch. */
  now: number;
}

/**
 * - number: TINYINT, SMALLINT, INT, FLOAT, DOUBLE, a DATE as days, a TIME as milliseconds of the day.
 * - bigint: BIGINT, and a timestamp of either kind as nanoseconds since the epoch.
 */
export type Value = null | boolean | number | bigint | string | Decimal | Buffer | readonly (string | null)[];

/** The types of the values follow from the operands' types, which the compiler has checked. */
export type Calculation<Result = NonNullable<Value>> = (...values: never[]) => Result;

export interface Compiled {
  readonly type: ColumnType;
  /** As Flink CDC would declare the output column. */
  readonly nullable: boolean;
  /** It depends on more than the row: the clock, UUID, a volatile input or a function that is not deterministic. */
  readonly isVolatile: boolean;
  /** It depends on the zone of the settings. */
  readonly usesZone: boolean;
  readonly evaluate: (row: Row) => Value;
}
