import { type ColumnDefinition, hasText } from '../catalog/definition.ts';

export type SqlValue = null | number | bigint | string | Uint8Array;

/** What a column takes, in place of a value that it does not. */
export interface Misfit {
  readonly wanted: string;
}

const WITH_ZONE = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d+)?(Z|[+-]\d\d:\d\d)$/;
const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;
const LONG_NUMBER = /-?[\d.]{18,}/g;
const LONE_SURROGATE = /\p{Cs}/u;

/** It takes the values that `mysql.changes` gives. Even a strict server rounds numbers without a word, so those are checked here. */
export function sqlValueOf(value: unknown, column: ColumnDefinition): SqlValue | Misfit {
  if (value === null) return column.nullable || column.filledBy === 'counter' ? null : { wanted: 'no NULL' };
  switch (column.kind) {
    case 'integer':
    case 'year':
    case 'bit':
      return integerOf(value);
    case 'float':
      // The shortest digits of the largest FLOAT are above it, and the server refuses them.
      return finiteOf(typeof value === 'number' ? Math.fround(value) : value);
    case 'double':
      return finiteOf(value);
    case 'decimal':
      return decimalOf(value, column.scale);
    case 'date':
    case 'datetime':
    case 'timestamp':
      return momentOf(value, column.kind === 'date');
    case 'json':
      return jsonOf(value);
    case 'set':
      return textOf(Array.isArray(value) ? value.join() : value, column);
    case 'geometry':
      return value instanceof Uint8Array ? Buffer.from(value) : { wanted: "MySQL's own bytes" };
    default:
      return textOf(value, column);
  }
}

function finiteOf(value: unknown): SqlValue | Misfit {
  return Number.isFinite(value) ? (value as number) : { wanted: 'a finite number in its range' };
}

function integerOf(value: unknown): SqlValue | Misfit {
  if (typeof value === 'boolean') return Number(value);
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return value as number | bigint;
  return typeof value === 'string' && /^-?\d{1,20}$/.test(value)
    ? BigInt(value)
    : { wanted: 'a safe integer or a bigint' };
}

function decimalOf(value: unknown, scale: number): SqlValue | Misfit {
  const text =
    typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint' ? String(value) : '';
  const [, fraction = ''] = /^-?\d+(?:\.(\d*?)0*)?$/.exec(text) ?? [];
  const fits = /^-?\d+(\.\d+)?$/.test(text) && fraction.length <= scale;
  return fits ? text : { wanted: `a number with up to ${scale} digits after the point` };
}

/** The session is in UTC. Text without a zone is MySQL's to read. */
function momentOf(value: unknown, isDate: boolean): SqlValue | Misfit {
  const zoned = typeof value === 'string' ? WITH_ZONE.exec(value) : undefined;
  if (typeof value === 'string' && !zoned) return value;
  const [, day, clock, fraction = '', zone] = zoned ?? [];
  if (zone === 'Z') return isDate ? day! : `${day} ${clock}${fraction}`;
  const date = zoned
    ? new Date(`${day}T${clock}${zone}`)
    : typeof value === 'number'
      ? new Date(value)
      : value;
  if (!(date instanceof Date) || Number.isNaN(date.getTime()))
    return { wanted: 'a Date, milliseconds since 1970, or text' };
  const text = date.toISOString();
  return isDate
    ? text.slice(0, 10)
    : `${text.slice(0, 10)} ${text.slice(11, 19)}${zoned ? fraction : text.slice(19, -1)}`;
}

function jsonOf(value: unknown): SqlValue | Misfit {
  try {
    if (typeof value !== 'string') return JSON.stringify(value, onlyExact);
    JSON.parse(value);
  } catch {
    return { wanted: 'JSON text, or a value that JSON can hold' };
  }
  const rounded = value.replace(JSON_STRING, '').match(LONG_NUMBER)?.find(isRounded);
  return rounded ? { wanted: `no ${rounded}, since MySQL would round it` } : value;
}

/** In JSON text, the server reads what is no 64-bit integer as a double. */
function isRounded(number: string): boolean {
  if (!number.includes('.') && BigInt(number) >= -(2n ** 63n) && BigInt(number) < 2n ** 64n) return false;
  return number.replace(/\D/g, '').replace(/^0+|0+$/g, '').length > 17;
}

function onlyExact(_: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set || (typeof value === 'number' && !Number.isFinite(value)))
    throw new TypeError();
  return value;
}

function textOf(value: unknown, column: ColumnDefinition): SqlValue | Misfit {
  if (value instanceof Uint8Array) return Buffer.from(value);
  const text = typeof value === 'bigint' || Number.isFinite(value) ? String(value) : value;
  if (typeof text !== 'string' || LONE_SURROGATE.test(text)) return { wanted: 'well-formed text, or bytes' };
  const isBounded = hasText(column) && column.kind !== 'blob';
  return isBounded && text.length > column.length && [...text].length > column.length
    ? { wanted: `up to ${column.length} characters` }
    : text;
}
