import { TailraceError, unsupported } from '../../../base/errors.ts';
import type { Lines } from './lines.ts';
import type { Format, ReadSettings } from './options.ts';
import type { CsvLayout } from './position.ts';

/** Lines of a block, from `first` up to, but without, `next`. */
export interface Span {
  readonly first: number;
  readonly next: number;
}

export interface Parsed {
  readonly records: unknown[];
  readonly bad: (Span & { readonly reason: string })[];
  /** The first line that is left. */
  readonly next: number;
  spanOf(index: number): Span;
  /** What a later run needs in order to go on from `next`. */
  readonly csv?: CsvLayout;
}

/** Makes records of lines from `first` on. It leaves a record that may go on beyond the block. */
export type Parser = (lines: Lines, first: number, maxRecords: number) => Parsed;

/** The files of a folder that is watched. Others, such as `.part` and `.tmp`, may be renamed when they are whole. */
export const KNOWN_EXTENSION = /\.(jsonl?|ndjson|csv|tsv)(\.gz)?$/i;

export function formatOf(name: string, { format, hasColumns }: ReadSettings): Format {
  const extension = /\.(\w+)(?:\.gz)?$/.exec(name.toLowerCase())?.[1] ?? '';
  if (!format && /^(zip|zst|bz2|xz|tar|tgz|parquet|xlsx?)$/.test(extension))
    throw unsupported(`Reading .${extension} files (${name})`, 'Convert them to JSON Lines or CSV.');
  const found = format ?? (extension === 'csv' || extension === 'tsv' ? extension : 'jsonl');
  if (found !== 'jsonl' || !hasColumns) return found;
  throw new TailraceError(
    'config',
    `${name} is read as JSON Lines, and the option columns is for CSV. Give format: 'csv', or a schema in place of columns.`,
  );
}

/** A fault of the whole file, which no dead letter can set aside. */
export function unreadable(lines: Lines, line: number, reason: string): TailraceError {
  return new TailraceError('data', `${lines.where(line)}: ${reason}`);
}
