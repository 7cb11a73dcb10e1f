import type { ParquetWriter } from 'hyparquet-writer';
import { TailraceError } from '../../../../base/errors.ts';
import { formatField } from '../../../../base/json.ts';
import { bytesIn } from '../../../../base/object-content.ts';
import { MILLIS_PER_DAY } from '../../../../base/time-units.ts';
import { fieldsOf, wholeText } from './fields.ts';

type SimpleType =
  'string' | 'boolean' | 'int32' | 'int64' | 'double' | 'timestamp' | 'date' | 'bytes' | 'json';

export type ParquetType = SimpleType | `decimal(${number},${'' | ' '}${number})`;

/** A value as the file stores it, so the library has nothing to round. */
export type Cell = string | boolean | number | bigint | Uint8Array;

export type SchemaElement = ParquetWriter['schema'][number];

interface CellMaker {
  readonly element: Omit<SchemaElement, 'name'>;
  /** What fits, for messages. */
  readonly takes: string;
  /** Undefined if the value does not fit. */
  cellOf(value: unknown, field: string): Cell | undefined;
}

const MAX_PRECISION = 38;
const TEXT = { type: 'BYTE_ARRAY', converted_type: 'UTF8', logical_type: { type: 'STRING' } } as const;

const SIMPLE: Record<SimpleType, CellMaker> = {
  string: {
    element: TEXT,
    takes: 'text',
    cellOf: (value, field) => (typeof value === 'string' ? wholeText(value, field) : undefined),
  },
  boolean: {
    element: { type: 'BOOLEAN' },
    takes: 'true or false',
    cellOf: (value) => (typeof value === 'boolean' ? value : undefined),
  },
  int32: {
    element: { type: 'INT32' },
    takes: 'a whole number of 32 bits',
    cellOf: (value) => (wholeOf(value, 32) === undefined ? undefined : Number(value)),
  },
  int64: {
    element: { type: 'INT64' },
    takes: 'a bigint of 64 bits, or a whole number below 2^53',
    cellOf: (value) => wholeOf(value, 64),
  },
  double: {
    element: { type: 'DOUBLE' },
    takes: 'a number, or a bigint below 2^53',
    cellOf(value) {
      if (typeof value === 'number') return value;
      return typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : undefined;
    },
  },
  timestamp: {
    element: {
      type: 'INT64',
      converted_type: 'TIMESTAMP_MILLIS',
      logical_type: { type: 'TIMESTAMP', isAdjustedToUTC: true, unit: 'MILLIS' },
    },
    takes: 'a valid Date, or whole milliseconds since 1970',
    cellOf: (value) => wholeOf(value instanceof Date ? value.getTime() : value, 64),
  },
  date: {
    element: { type: 'INT32', converted_type: 'DATE', logical_type: { type: 'DATE' } },
    takes: "a day such as '2026-03-01', or a Date at midnight UTC",
    cellOf: daysOf,
  },
  bytes: {
    element: { type: 'BYTE_ARRAY' },
    takes: 'a Buffer, a Uint8Array, an ArrayBuffer or a DataView',
    cellOf(value) {
      const bytes = bytesIn(value);
      return bytes && new Uint8Array(bytes);
    },
  },
  json: { element: TEXT, takes: 'what JSON holds', cellOf: formatField },
};

export const TYPE_NAMES = `${Object.keys(SIMPLE).join(', ')} and decimal(precision, scale), with a precision up to ${MAX_PRECISION}`;

/** Undefined if there is no such type. */
export function cellMakerOf(type: ParquetType): CellMaker | undefined {
  if (Object.hasOwn(SIMPLE, type)) return SIMPLE[type as SimpleType];
  const [, precision = 0, scale = 0] = /^decimal\((\d+), ?(\d+)\)$/.exec(type)?.map(Number) ?? [];
  if (precision < 1 || precision > MAX_PRECISION || scale > precision) return undefined;
  const type_length = Math.ceil((precision * Math.log2(10) + 1) / 8);
  return {
    element: { type: 'FIXED_LEN_BYTE_ARRAY', type_length, converted_type: 'DECIMAL', precision, scale },
    takes: `a number, or its text, with at most ${precision - scale} digits before the point and ${scale} after it`,
    cellOf: (value) => unscaledOf(value, precision, scale),
  };
}

/** The type of the field's first value. A number is a double, since the next one may have a fraction. */
export function inferType(field: string, records: readonly unknown[]): ParquetType {
  for (const record of records) {
    const value = Object.hasOwn(fieldsOf(record), field) ? fieldsOf(record)[field] : undefined;
    if (value === null || value === undefined) continue;
    if (typeof value === 'string') return 'string';
    if (typeof value === 'boolean') return 'boolean';
    if (typeof value === 'number') return 'double';
    if (typeof value === 'bigint') return 'int64';
    if (value instanceof Date) return 'timestamp';
    return bytesIn(value) ? 'bytes' : 'json';
  }
  throw new TailraceError(
    'data',
    `the field "${field}" has no value in the first records, so its Parquet type is unknown. ` +
      "Give every column's type in the columns option, such as { id: 'int64', city: 'string' }.",
  );
}

/** A number from 2^53 on may have been rounded already. */
function wholeOf(value: unknown, bits: number): bigint | undefined {
  if (typeof value !== 'bigint' && !Number.isSafeInteger(value)) return undefined;
  const whole = BigInt(value as number | bigint);
  return BigInt.asIntN(bits, whole) === whole ? whole : undefined;
}

function daysOf(value: unknown): number | undefined {
  const date = typeof value === 'string' ? new Date(value) : value;
  if (!(date instanceof Date) || date.getTime() % MILLIS_PER_DAY !== 0) return undefined;
  // Date takes 30 February for a day in March.
  if (typeof value === 'string' && date.toISOString().slice(0, 10) !== value) return undefined;
  return date.getTime() / MILLIS_PER_DAY;
}

function unscaledOf(value: unknown, precision: number, scale: number): bigint | undefined {
  const isNumber = typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (!isNumber && typeof value !== 'string' && typeof value !== 'bigint') return undefined;
  const parts = /^([-+]?\d+)(?:\.(\d+))?(?:e([-+]?\d{1,3}))?$/i.exec(String(value));
  if (!parts) return undefined;
  const [, whole, fraction = '', exponent = '0'] = parts;
  const shift = scale - fraction.length + Number(exponent);
  const [digits, factor] = [BigInt(whole + fraction), 10n ** BigInt(Math.abs(shift))];
  if (shift < 0 && digits % factor !== 0n) return undefined;
  const unscaled = shift < 0 ? digits / factor : digits * factor;
  return (unscaled < 0n ? -unscaled : unscaled) < 10n ** BigInt(precision) ? unscaled : undefined;
}
