import type { ColumnVector } from '../column-vector.ts';

// Jobs see the values of a table as the JavaScript values that docs/connectors/paimon-jobs.md lists. A conversion is chosen once for
// each column, so that no row pays for the choice.

/** Reads a value that is not null. The result shares no memory with the vector. */
export type ReadValue<Value = unknown> = (vector: ColumnVector, row: number) => Value;

/** Adds a value that is not null. If the column cannot hold it exactly, it returns the remedy instead. */
export type WriteValue = (vector: ColumnVector, value: unknown) => string | void;
