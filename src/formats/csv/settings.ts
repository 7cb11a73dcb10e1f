import type { TimeReader } from '../../base/time-text.ts';
import type { Shape } from './columns.ts';
import type { DialectOptions } from './dialect.ts';
import type { DecimalMark } from './numbers.ts';

/** How to read a CSV file. What is undefined is found out from the file. */
export interface CsvSettings extends DialectOptions {
  readonly delimiter?: string;
  readonly decimal?: DecimalMark;
  /** The line of the header, from 1, or false if there is none. */
  readonly header?: number | false;
  readonly shape: Shape;
  readonly readTime: TimeReader;
}
