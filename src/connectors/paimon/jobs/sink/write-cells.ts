import { type ColumnVector, NULL_ELEMENT } from '../../../../table/column-vector.ts';
import { geometryBytes } from '../../../../table/input-change.ts';
import type { ColumnType } from '../../../../table/schema.ts';
import { shortestFloat } from '../../../../table/shortest-float.ts';
import { timestampWriter, timeWriter, writeDate } from './write-times.ts';

/** Adds a value that is not null. If the column cannot hold it exactly, it returns the remedy instead. */
export type WriteCell = (vector: ColumnVector, value: unknown) => string | void;

const DECIMAL = /^([+-]?)(\d+)(?:\.(\d+))?$/;
const LONE_SURROGATE = /\p{Cs}/u;
const NOT_UNICODE =
  'It has half of a surrogate pair, which UTF-8 cannot hold. Mend it, as with toWellFormed()';
/** A number holds this many digits exactly. */
const SAFE_DIGITS = 15;

export function cellWriter(type: ColumnType): WriteCell {
  switch (type.name) {
    case 'BOOLEAN':
      return writeBoolean;
    case 'TINYINT':
      return integerWriter(2 ** 7);
    case 'SMALLINT':
      return integerWriter(2 ** 15);
    case 'INT':
      return integerWriter(2 ** 31);
    case 'BIGINT':
      return writeBigint;
    case 'FLOAT':
      return writeFloat;
    case 'DOUBLE':
      return (vector, value) => (typeof value === 'number' ? pushFloat(vector, value) : 'Give a number');
    case 'DECIMAL':
      return decimalWriter(type.precision, type.scale);
    case 'DATE':
      return writeDate;
    case 'TIME':
      return timeWriter(type.precision);
    case 'TIMESTAMP':
    case 'TIMESTAMP_LTZ':
      return timestampWriter(type.precision, type.name === 'TIMESTAMP_LTZ');
    case 'STRING':
      return textWriter(Infinity);
    case 'CHAR':
    case 'VARCHAR':
      return textWriter(type.length);
    case 'BYTES':
      return bytesWriter(Infinity);
    case 'BINARY':
    case 'VARBINARY':
      return bytesWriter(type.length);
    case 'ARRAY<STRING>':
      return writeArray;
  }
}

/** MySQL's BOOLEAN is a number. */
const writeBoolean: WriteCell = (vector, value) =>
  typeof value === 'boolean' || value === 0 || value === 1
    ? vector.pushWord(Number(value))
    : 'Give true or false, or 1 or 0';

function integerWriter(limit: number): WriteCell {
  const remedy = `Give a whole number from ${-limit} to ${limit - 1}, or widen the column`;
  return (vector, value) =>
    (typeof value === 'bigint' || (typeof value === 'number' && Number.isInteger(value))) &&
    value >= -limit &&
    value < limit
      ? vector.pushWord(Number(value))
      : remedy;
}

const writeBigint: WriteCell = (vector, value) => {
  if (Number.isSafeInteger(value)) return vector.pushInteger(value as number);
  if (typeof value !== 'bigint') return 'Give a bigint, or a whole number within ±(2^53 − 1)';
  if (BigInt.asIntN(64, value) !== value)
    return 'Give one of 64 bits with its sign, or make the column a DECIMAL';
  const number = Number(value);
  return Number.isSafeInteger(number) ? vector.pushInteger(number) : vector.push(value);
};

/** 0.1 is taken, since it reads back as 0.1. */
const writeFloat: WriteCell = (vector, value) => {
  if (typeof value !== 'number') return 'Give a number';
  const stored = Math.fround(value);
  if (Object.is(stored, value) || shortestFloat(stored) === value) return pushFloat(vector, stored);
  return 'Round it with Math.fround, or make the column a DOUBLE';
};

/** Buckets go by the bits of a key, and NaN can have many. */
function pushFloat(vector: ColumnVector, value: number): void {
  if (!Number.isNaN(value)) vector.push(value);
  else if (vector.width === 1) vector.pushWord(0x7fc00000);
  else vector.pushWords(0, 0x7ff80000);
}

function decimalWriter(precision: number, scale: number): WriteCell {
  return (vector, value) => {
    // JSON without a schema gives a whole number as a number or a bigint, by its size.
    const isExact = typeof value === 'string' || typeof value === 'bigint' || Number.isSafeInteger(value);
    const match = isExact ? DECIMAL.exec(String(value)) : null;
    if (!match) return "Give text such as '-12.50', or a bigint";
    const [, sign, whole, fraction = ''] = match;
    if (fraction.length > scale && /[^0]/.test(fraction.slice(scale)))
      return `Round it to ${scale} digits after the point, or widen the column`;
    const digits = (whole! + fraction.slice(0, scale).padEnd(scale, '0')).replace(/^0+(?=.)/, '');
    if (digits.length > precision)
      return `Give at most ${precision - scale} digits before the point, or widen the column`;
    return digits.length <= SAFE_DIGITS
      ? vector.pushInteger(Number(sign + digits))
      : vector.push(BigInt(sign + digits));
  };
}

function textWriter(length: number): WriteCell {
  return (vector, value) => {
    if (typeof value !== 'string') return 'Give a string';
    if (LONE_SURROGATE.test(value)) return NOT_UNICODE;
    if (value.length > length && [...value].length > length)
      return `Give at most ${length} characters, or widen the column`;
    return vector.pushText(value);
  };
}

function bytesWriter(length: number): WriteCell {
  return (vector, given) => {
    const value = given instanceof Uint8Array ? given : geometryBytes(given);
    if (!value) return 'Give a Buffer or a Uint8Array';
    if (value.length > length) return `Give at most ${length} bytes, or widen the column`;
    return vector.pushBytes(value, 0, value.length);
  };
}

const writeArray: WriteCell = (vector, value) => {
  const remedy = 'Give an array of strings and nulls';
  if (!Array.isArray(value)) return remedy;
  for (const element of value as unknown[]) {
    if (element === null) {
      vector.data.int32(NULL_ELEMENT);
      continue;
    }
    if (typeof element !== 'string') return remedy;
    if (LONE_SURROGATE.test(element)) return NOT_UNICODE;
    vector.data.int32(Buffer.byteLength(element));
    vector.data.text(element);
  }
  return vector.endBytes();
};
