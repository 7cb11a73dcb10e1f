import { TailraceError } from '../../../base/errors.ts';
import { checkOptions } from '../../../base/options.ts';
import { timeReader, type TimeTextOptions } from '../../../base/time-text.ts';
import { type Duration, parseDuration, parseInterval, parseSize } from '../../../base/units.ts';
import { show } from '../../../base/user-code.ts';
import type { CsvSettings } from '../../../formats/csv/settings.ts';
import type { Schema } from '../../../runtime/contracts/validated.ts';
import type { S3Options } from '../../../storage/open-store.ts';
import { type Columns, shapeOfColumns } from '../../../formats/csv/columns.ts';
import type { DialectOptions } from '../../../formats/csv/dialect.ts';
import type { DecimalMark } from '../../../formats/csv/numbers.ts';
import { shapeOfSchema } from '../../../formats/csv/schema-shape.ts';

const FORMATS = ['jsonl', 'json', 'csv', 'tsv'] as const;
export type Format = (typeof FORMATS)[number];

export interface WatchOptions {
  /** How long to wait between two looks at the files. Defaults to `'1s'`. */
  readonly interval?: Duration;
  /** A file that has not changed for this long is whole, so its last line needs no line break. Off by default. */
  readonly wholeAfter?: Duration;
}

export interface ReadOptions extends TimeTextOptions, DialectOptions {
  /** Defaults to what the extension says, and to `'jsonl'`. `'json'` is an array of records, or else JSON Lines. Gzip is known by its content. */
  readonly format?: Format;
  /** Of files without a byte order mark, such as `'windows-1252'`. Defaults to UTF-8. */
  readonly encoding?: string;
  /** Keeps following the folder or glob for new files and appended lines. */
  readonly watch?: boolean | WatchOptions;
  readonly s3?: S3Options;
  /** Defaults to `'64 MB'` for JSON Lines, and to `'8 MB'` for CSV, where a stray quote makes a record of the rest. */
  readonly maxRecordSize?: string | number;
  /** CSV: the columns to read and their types, or `'string'` for all of them as text. */
  readonly columns?: Columns | 'string';
  /** CSV: what separates cells. By default the header shows it. */
  readonly delimiter?: string;
  /** CSV: what comes before a number's fraction. By default each column shows it. */
  readonly decimal?: DecimalMark;
  /** CSV: the line of the header, from 1, or false if there is none. By default it is looked for. */
  readonly header?: number | false;
}

export interface WatchSettings {
  readonly intervalMs: number;
  readonly wholeAfterMs: number;
}

/** Options that have been checked. */
export interface ReadSettings extends Pick<ReadOptions, 'format' | 'encoding'> {
  readonly watch: WatchSettings | undefined;
  readonly maxRecordBytes: number | undefined;
  readonly hasColumns: boolean;
  readonly csv: CsvSettings;
}

const OWNER = 'files.read()';
const NAMES = `format encoding watch s3 maxRecordSize schema columns delimiter quote escape nullMarker decimal header timeZone dateOrder`;
/** A record must fit in one string. */
const MOST_RECORD_BYTES = 256 * 2 ** 20;

export function readSettings(options: ReadOptions & { readonly schema?: Schema }): ReadSettings {
  checkOptions(options, NAMES.split(' '), OWNER);
  const { format, encoding, watch, maxRecordSize, columns, schema } = options;
  const { delimiter, quote, escape, nullMarker, decimal, header } = options;
  const check = (name: keyof ReadOptions, isValid: boolean, wanted: string): void => {
    if (options[name] !== undefined && !isValid)
      throw new TailraceError('config', `The ${name} of ${OWNER} is ${show(options[name])}. Give ${wanted}.`);
  };
  const shape = columns === undefined ? shapeOfSchema(schema) : shapeOfColumns(columns);
  const maxRecordBytes =
    maxRecordSize === undefined
      ? undefined
      : parseSize(String(maxRecordSize), `The maxRecordSize of ${OWNER}`);
  check('format', FORMATS.includes(format!), "'jsonl', 'json', 'csv' or 'tsv'");
  check('encoding', typeof encoding === 'string', "a name such as 'windows-1252'");
  check('maxRecordSize', maxRecordBytes! <= MOST_RECORD_BYTES, 'at most 256 MB');
  check('delimiter', typeof delimiter === 'string' && /^[^"\r\n]+$/.test(delimiter), "text such as ';'");
  const isMark = (mark: unknown): boolean =>
    mark === false ||
    (typeof mark === 'string' &&
      /^[^\p{L}\p{N}\s]$/u.test(mark) &&
      mark.length === 1 &&
      !(delimiter ?? ',;|').includes(mark));
  check('quote', isMark(quote), `one character that is no delimiter, such as "'", or false`);
  check('escape', isMark(escape), "one character that is no delimiter, such as '\\\\', or false");
  const isMarker = (marker: unknown): boolean => typeof marker === 'string' && !/[\r\n]/.test(marker);
  check(
    'nullMarker',
    [nullMarker].flat().every(isMarker),
    "text such as '\\\\N' or 'n/a', or a list of such",
  );
  check('decimal', decimal === '.' || decimal === ',', "'.' or ','");
  check('header', header === false || (Number.isInteger(header) && header! > 0), 'its line number, or false');
  check('header', header !== false || shape.fields.length > 0, 'columns or a schema too, to name the cells');
  return {
    format,
    encoding,
    watch: watch === undefined || watch === false ? undefined : watchSettings(watch === true ? {} : watch),
    maxRecordBytes,
    hasColumns: columns !== undefined,
    csv: {
      delimiter,
      quote,
      escape,
      nullMarker,
      decimal,
      header,
      shape,
      readTime: timeReader(options, OWNER),
    },
  };
}

function watchSettings(options: WatchOptions): WatchSettings {
  checkOptions(options, ['interval', 'wholeAfter'], `The watch of ${OWNER}`);
  const { interval = '1s', wholeAfter } = options;
  return {
    intervalMs: parseInterval(interval, `The watch.interval of ${OWNER}`),
    wholeAfterMs:
      wholeAfter === undefined ? Infinity : parseDuration(wholeAfter, `The watch.wholeAfter of ${OWNER}`, 0),
  };
}
