import { formatLine, losesDigits } from '../../../base/json.ts';
import { show } from '../../../base/user-code.ts';
import { Decimal } from '../../../table/decimal.ts';
import { shortestFloat } from '../../../table/shortest-float.ts';
import { type ColumnDefinition, hasText } from '../catalog/definition.ts';
import { storedGeometry } from './geometry-values.ts';
import type { Misfit } from './misfit.ts';
import { durationText, momentText } from './time-values.ts';

export type SqlValue = null | number | bigint | string | Uint8Array;

const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;
const LONG_NUMBER = /-?[\d.]{17,}(?:e[+-]?\d+)?/gi;
const LONE_SURROGATE = /\p{Cs}/u;

/**
 * It takes the values that the sources of changes give. Even a strict server rounds numbers without a word, so those are checked
 * here. Unless it `mustBeExact`, as a key or a copy must, a time or a floating-point number gets the precision of its column.
 */
export function sqlValueOf(
  value: unknown,
  column: ColumnDefinition,
  mustBeExact: boolean,
): SqlValue | Misfit {
  if (value === null) return column.nullable || column.filledBy === 'counter' ? null : { wanted: 'no NULL' };
  switch (column.kind) {
    case 'integer':
      return withinRange(integerOf(value), column);
    case 'year':
      return yearOf(integerOf(value));
    case 'bit':
      return bitsOf(value, column);
    case 'float':
    case 'double':
      return floatOf(value, column, mustBeExact);
    case 'decimal':
      return decimalOf(value, column);
    case 'date':
    case 'datetime':
    case 'timestamp':
      return momentText(value, column, mustBeExact);
    case 'time':
      return durationText(value, column, mustBeExact);
    case 'json':
      return jsonOf(value);
    case 'enum':
      return labelsOf([value], column);
    case 'set':
      return labelsOf(typeof value === 'string' ? value.split(',').filter(Boolean) : value, column);
    case 'geometry':
      return (
        storedGeometry(value) ?? {
          wanted: "the text that mysql.changes gives, { wkb, srid }, or MySQL's own bytes",
        }
      );
    default:
      return textOf(value, column);
  }
}

/** A FLOAT takes 0.1, since it reads back as 0.1. */
function floatOf(
  value: unknown,
  { kind, hasDisplayWidth, scale }: ColumnDefinition,
  mustBeExact: boolean,
): SqlValue | Misfit {
  // The shortest digits of the largest FLOAT are above it, and the server refuses them.
  const narrow = kind === 'float' ? Math.fround : (number: number): number => number;
  if (typeof value !== 'number' || !Number.isFinite(narrow(value)))
    return { wanted: 'a finite number in its range' };
  const stored = narrow(value);
  if (!mustBeExact) return stored;
  if (stored !== value && shortestFloat(stored) !== value)
    return { wanted: 'a number of 32 bits, as Math.fround gives' };
  if (!hasDisplayWidth) return stored;
  // The server adds the rounded fraction to the floor, so what it has stored may be a last bit of either away.
  const slack = Math.max(1, Math.abs(stored)) * Number.EPSILON;
  const hasMoreDigits = Math.abs(narrow(Number(value.toFixed(scale))) - stored) > slack;
  return hasMoreDigits ? { wanted: `up to ${scale} digits after the point` } : stored;
}

/** The server would take 25 for 2025. */
function yearOf(year: SqlValue | Misfit): SqlValue | Misfit {
  if (typeof year !== 'number' && typeof year !== 'bigint') return year;
  return Number(year) === 0 || (year >= 1901 && year <= 2155) ? year : { wanted: '1901 to 2155, or 0' };
}

/** In a table that a pipeline wrote, bits are bytes with the low one first. */
function bitsOf(value: unknown, { size }: ColumnDefinition): SqlValue | Misfit {
  const bits =
    value instanceof Uint8Array
      ? value.reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n)
      : integerOf(value);
  if (typeof bits !== 'number' && typeof bits !== 'bigint') return bits;
  return bits >= 0 && bits < 2 ** size ? bits : { wanted: `0 to ${2n ** BigInt(size) - 1n}` };
}

function integerOf(value: unknown): SqlValue | Misfit {
  if (typeof value === 'boolean') return Number(value);
  if (typeof value === 'bigint' || Number.isSafeInteger(value)) return value as number | bigint;
  return typeof value === 'string' && /^-?\d{1,20}$/.test(value)
    ? BigInt(value)
    : { wanted: 'a safe integer or a bigint' };
}

function withinRange(value: SqlValue | Misfit, { size, unsigned }: ColumnDefinition): SqlValue | Misfit {
  if (typeof value !== 'number' && typeof value !== 'bigint') return value;
  const least = unsigned ? 0 : -(2 ** (8 * size - 1));
  const end = least + 2 ** (8 * size);
  return value >= least && value < end ? value : { wanted: `${BigInt(least)} to ${BigInt(end) - 1n}` };
}

function decimalOf(value: unknown, { size, scale }: ColumnDefinition): SqlValue | Misfit {
  const decimal = exactDecimal(value);
  return decimal?.withScale(scale)?.fits(size)
    ? decimal.toString()
    : { wanted: `a number with ${size - scale} digits before the point, and up to ${scale} after it` };
}

function exactDecimal(value: unknown): Decimal | null {
  if (typeof value === 'string' || typeof value === 'bigint') return Decimal.parse(String(value), 'plain');
  // Small numbers print with an exponent. Beyond 2^53, digits may already be lost.
  const isExact = typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  return isExact ? Decimal.parse(String(value), 'scientific') : null;
}

/** The server would take a number, also as text, for the place of a label. */
function labelsOf(labels: unknown, { members }: ColumnDefinition): SqlValue | Misfit {
  const isMember = (label: unknown): boolean =>
    typeof label === 'string' &&
    members.some((member) => member === null || member.toLowerCase() === label.toLowerCase());
  return Array.isArray(labels) && labels.every(isMember)
    ? labels.join()
    : { wanted: `labels of ${show(members)}` };
}

function jsonOf(value: unknown): SqlValue | Misfit {
  let text: string;
  try {
    text = typeof value === 'string' ? value : formatLine(value);
    JSON.parse(text);
  } catch {
    return { wanted: 'JSON text, or a value that JSON can hold' };
  }
  if (LONE_SURROGATE.test(text)) return { wanted: 'well-formed text' };
  const rounded = text.replace(JSON_STRING, '').match(LONG_NUMBER)?.find(isRounded);
  return rounded ? { wanted: `no ${rounded}, since MySQL would round it` } : text;
}

/** In JSON text, the server reads what is no 64-bit integer as a double. */
function isRounded(number: string): boolean {
  if (/^-?\d+$/.test(number) && BigInt(number) >= -(2n ** 63n) && BigInt(number) < 2n ** 64n) return false;
  return losesDigits(number);
}

function textOf(value: unknown, column: ColumnDefinition): SqlValue | Misfit {
  const text = typeof value === 'bigint' || Number.isFinite(value) ? String(value) : value;
  const isText = typeof text === 'string' && !LONE_SURROGATE.test(text);
  if (!isText && !(text instanceof Uint8Array)) return { wanted: 'well-formed text, or bytes' };
  if (!hasText(column) || !isText) return bytesOf(Buffer.from(text), column);
  if (column.kind === 'blob') {
    const bytes = column.charset.startsWith('utf8') ? Buffer.byteLength(text) : text.length;
    return bytes > maxBytesOf(column) ? { wanted: `up to ${maxBytesOf(column)} bytes` } : text;
  }
  return text.length > column.length && [...text].length > column.length
    ? { wanted: `up to ${column.length} characters` }
    : text;
}

/** A BINARY is filled up as the server stores it, so that a deletion finds it. */
function bytesOf(bytes: Buffer, column: ColumnDefinition): SqlValue | Misfit {
  if (bytes.length > maxBytesOf(column)) return { wanted: `up to ${maxBytesOf(column)} bytes` };
  return column.kind === 'char' && !hasText(column) ? Buffer.concat([bytes], column.size) : bytes;
}

function maxBytesOf({ kind, size }: ColumnDefinition): number {
  return kind === 'blob' ? 2 ** (8 * size) - 1 : size;
}
