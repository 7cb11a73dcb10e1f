import { TailraceError } from '../../base/errors.ts';
import type { CsvLayout } from '../csv/layout.ts';
import type { Lines } from './lines.ts';

/** How much a dead letter keeps of a record that was refused for its size. */
export const RAW_BYTES_OF_OVERSIZED = 64 * 1024;

/** Lines of a block, from `first` up to, but without, `next`. */
export interface Span {
  readonly first: number;
  readonly next: number;
}

export interface Parsed {
  readonly records: unknown[];
  readonly bad: (Span & { readonly reason: string; readonly isOversized?: boolean })[];
  /** The first line that is left. */
  readonly next: number;
  spanOf(index: number): Span;
  /** What a later run needs in order to go on from `next`. */
  readonly csv?: CsvLayout;
}

/** Makes records of lines from `first` on. It leaves a record that may go on beyond the block. */
export type Parser = (lines: Lines, first: number, maxRecords: number) => Parsed;

/** A fault of the whole file, which no dead letter can set aside. */
export function unreadable(lines: Lines, line: number, reason: string): TailraceError {
  return new TailraceError('data', `${lines.where(line)}: ${reason}`);
}
