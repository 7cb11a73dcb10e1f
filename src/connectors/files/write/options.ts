import { TailraceError } from '../../../base/errors.ts';
import { checkFunction, checkOptions } from '../../../base/options.ts';
import { type Duration, parseDuration, parseSize } from '../../../base/units.ts';
import { show } from '../../../base/user-code.ts';
import type { S3Options } from '../../../storage/open-store.ts';
import type { Partition } from './folder/partitions.ts';
import type { Column, Layout } from '../../../formats/record-encoding.ts';
import { cellMakerOf, type ParquetType, TYPE_NAMES } from '../../../formats/parquet/record-types.ts';

/** A local folder, `s3://bucket/folder`, `'-'` for standard output, or a stream. */
export type WriteTarget = string | NodeJS.WritableStream;

export type LateRecords = 'stop' | 'append';

export interface PlacementOptions<T, P extends Partition = Partition> {
  /** Lets a part span checkpoints, until it reaches one of these limits. */
  readonly roll?: {
    /** The most that a part holds: `'128mb'`, or a number of bytes. */
    readonly size?: string | number;
    /** How long after its first record a part is due. */
    readonly age?: Duration;
  };
  /** `{ day: '2026-03-01' }` puts the record into the folder `day=2026-03-01`. */
  readonly partitionBy?: (record: T) => P;
  /** Puts an empty `_SUCCESS` file into each partition once it is complete, and all its parts are published. */
  readonly successFile?: {
    /** The event time at which a partition ends, such as the midnight after its day. */
    at(partition: P): Date | number;
    /** What a record for a complete partition does. Defaults to `'stop'`. */
    readonly late?: LateRecords;
  };
  readonly s3?: S3Options;
}

export interface JsonLinesOptions {
  readonly format?: 'jsonl';
  readonly gzip?: boolean;
}

export interface CsvOptions {
  readonly format: 'csv';
  readonly gzip?: boolean;
  /** Defaults to the fields of the first record. */
  readonly columns?: readonly string[];
  readonly delimiter?: string;
  /** Adds a byte order mark, and puts an apostrophe before text that looks like a formula. */
  readonly spreadsheet?: boolean;
}

export interface ParquetOptions {
  readonly format: 'parquet';
  /** Defaults to the fields of the first record, with the types of their values. */
  readonly columns?: Readonly<Record<string, ParquetType>>;
}

export type WriteOptions<T, P extends Partition = Partition> = PlacementOptions<T, P> &
  (JsonLinesOptions | CsvOptions | ParquetOptions);

/** `Infinity` where there is no limit. */
export interface Roll {
  readonly bytes: number;
  readonly ageMs: number;
}

export type SuccessSettings = Required<NonNullable<PlacementOptions<unknown>['successFile']>>;

/** Options that have been checked. */
export interface WriteSettings<T> {
  readonly layout: Layout;
  readonly roll: Roll | undefined;
  readonly partitionBy: ((record: T) => Partition) | undefined;
  readonly success: SuccessSettings | undefined;
}

const OPTIONS_OF = {
  jsonl: ['gzip'],
  csv: ['gzip', 'columns', 'delimiter', 'spreadsheet'],
  parquet: ['columns'],
};

export function settingsOf<T>(options: WriteOptions<T>): WriteSettings<T> {
  if (typeof options !== 'object' || options === null) throw bad('second argument', options, 'an object');
  const { format = 'jsonl', roll, partitionBy } = options;
  if (!Object.hasOwn(OPTIONS_OF, format)) throw bad('format', format, "'jsonl', 'csv' or 'parquet'");
  const known = ['format', ...OPTIONS_OF[format], 'roll', 'partitionBy', 'successFile', 's3'];
  checkOptions(options, known, `files.write() with the format ${format}`);
  if (partitionBy !== undefined) checkFunction(partitionBy, 'The partitionBy of files.write()');
  return {
    layout: layoutOf(options),
    roll: roll === undefined ? undefined : rollOf(roll),
    partitionBy,
    success: successOf(options),
  };
}

function successOf<T>({ successFile, partitionBy }: PlacementOptions<T>): SuccessSettings | undefined {
  if (successFile === undefined) return undefined;
  if (typeof successFile !== 'object' || successFile === null)
    throw bad(
      'successFile',
      successFile,
      'the end of a partition, such as { at: ({ day }) => Date.parse(day) + 86_400_000 }',
    );
  checkOptions(successFile, ['at', 'late'], 'The successFile of files.write()');
  const { at, late = 'stop' } = successFile;
  checkFunction(at, 'The successFile.at of files.write()');
  if (late !== 'stop' && late !== 'append') throw bad('successFile.late', late, "'stop' or 'append'");
  if (!partitionBy) throw bad('partitionBy', partitionBy, 'a function, since successFile is for partitions');
  return { at, late };
}

function layoutOf(options: JsonLinesOptions | CsvOptions | ParquetOptions): Layout {
  if (options.format === 'parquet') {
    const { columns } = options;
    return { format: 'parquet', gzip: false, columns: columns === undefined ? columns : typed(columns) };
  }
  const gzip = flag('gzip', options.gzip);
  if (options.format !== 'csv') return { format: 'jsonl', gzip, columns: undefined };
  const { columns, delimiter = ',' } = options;
  if (typeof delimiter !== 'string' || !/^[^"\r\n]$/.test(delimiter))
    throw bad('delimiter', delimiter, "one character, such as ';' or '\\t', that is no quote or line break");
  const spreadsheet = flag('spreadsheet', options.spreadsheet);
  return {
    format: 'csv',
    gzip,
    delimiter,
    spreadsheet,
    columns: columns === undefined ? columns : named(columns),
  };
}

function named(names: unknown): Column[] {
  const isList = Array.isArray(names) && names.every((name): name is string => typeof name === 'string');
  if (!isList || names.length === 0 || new Set(names).size < names.length)
    throw bad('columns', names, "a list of different names, such as ['id', 'city']");
  return names.map((name) => ({ name }));
}

function typed(types: Readonly<Record<string, ParquetType>>): Column[] {
  if (typeof types !== 'object' || types === null || Array.isArray(types) || Object.keys(types).length === 0)
    throw bad('columns', types, "the type of each, such as { id: 'int64', city: 'string' }");
  return Object.entries(types).map(([name, type]) => {
    if (!cellMakerOf(type)) throw bad(`column "${name}"`, type, `one of the types ${TYPE_NAMES}`);
    return { name, type };
  });
}

function rollOf(roll: NonNullable<PlacementOptions<unknown>['roll']>): Roll {
  checkOptions(roll, ['size', 'age'], 'The roll of files.write()');
  const { size, age } = roll;
  if (size === undefined && age === undefined)
    throw bad('roll', roll, "a size, an age or both, such as { size: '128mb', age: '15m' }");
  return {
    bytes: size === undefined ? Infinity : parseSize(String(size), 'roll.size'),
    ageMs: age === undefined ? Infinity : parseDuration(age, 'roll.age'),
  };
}

function flag(name: string, value: unknown = false): boolean {
  if (typeof value !== 'boolean') throw bad(name, value, 'true or false');
  return value;
}

function bad(name: string, value: unknown, wanted: string): TailraceError {
  return new TailraceError('config', `files.write() got ${show(value)} for its ${name}. Give ${wanted}.`);
}
