import type { DecimalMark } from './numbers.ts';

// What reading has found out about a CSV file. Positions save it, so a change of shape needs a new version of theirs.

/** What the cells of a column have shown so far. */
export interface ColumnFacts {
  /** A filler is text such as `n/a`, which may stand in for a value of any type. */
  type?: 'string' | 'number' | 'boolean' | 'filler';
  /** The filler that the column has shown. One that is no well-known filler comes first. */
  filler?: string;
  decimal?: DecimalMark;
}

export interface CsvLayout {
  readonly delimiter: string;
  /** Its cells as they are written. */
  readonly header: readonly string[];
  /** How many cells the first record has, with empty ones at its end. */
  readonly width?: number;
  /** The first row has no quotes, so the file's writer does not quote every text. */
  readonly isBare?: boolean;
  readonly columns: readonly ColumnFacts[];
}
