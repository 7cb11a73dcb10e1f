import { TailraceError } from './errors.ts';

const DIGITS_TO_ROUND = 16;
const LONG_DIGITS = new RegExp(`\\d{${DIGITS_TO_ROUND}}`);
const ZERO = '0'.charCodeAt(0);
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Whether `JSON.parse` might round an integer in these lines. It looks at little more than every sixteenth byte. */
export function hasLongDigits(bytes: Uint8Array): boolean {
  for (let last = DIGITS_TO_ROUND - 1; last < bytes.length;) {
    let at = last;
    while (at > last - DIGITS_TO_ROUND && (bytes[at]! ^ ZERO) <= 9) at--;
    if (at === last - DIGITS_TO_ROUND) return true;
    last = at + DIGITS_TO_ROUND;
  }
  return false;
}

/** Like `JSON.parse`, but an integer that a number would round becomes a bigint. */
export function parseLine(line: string): unknown {
  const value: unknown = JSON.parse(line);
  if (!LONG_DIGITS.test(line)) return value;
  let found = false;
  // Read a second time with those integers quoted: they are where the two readings differ in type.
  const quoted = line.replace(STRING_OR_NUMBER, (token) => {
    if (!/^-?\d+$/.test(token) || Number.isSafeInteger(Number(token))) return token;
    found = true;
    return `"${token}"`;
  });
  return found ? withBigints(value, JSON.parse(quoted)) : value;
}

/** Whether a decimal number, read as a double, would print with other digits. */
export function losesDigits(number: string): boolean {
  const digitsOf = (text: string): string => text.replace(/e.*|\D/gi, '').replace(/^0+/, '');
  const [given, kept] = [digitsOf(number), digitsOf(String(Number(number)))];
  return given !== kept.replace(/0+$/, '').padEnd(given.length, '0');
}

function withBigints(rounded: unknown, quoted: unknown): unknown {
  if (typeof rounded === 'number' && typeof quoted === 'string') return BigInt(quoted);
  if (typeof rounded !== 'object' || rounded === null) return rounded;
  const fields = rounded as Record<string, unknown>;
  for (const name of Object.keys(fields)) {
    fields[name] = withBigints(fields[name], (quoted as Record<string, unknown>)[name]);
  }
  return fields;
}

/** Like `JSON.stringify`, but writes a bigint's digits, and refuses what JSON would turn into `null` or `{}`. */
export function formatLine(record: unknown): string {
  // A replacer makes it several times slower.
  if (isPlainJson(record, 0)) return JSON.stringify(record);
  let hasBigint = false;
  const text = JSON.stringify(record, function (this: Record<string, unknown>, field, value: unknown) {
    if (typeof value === 'bigint') {
      hasBigint = true;
      return 0;
    }
    if (typeof value === 'number' && !Number.isFinite(value)) throw unwritable(field, String(value));
    if (typeof value !== 'object') return value;
    // By now toJSON has made null of an invalid date.
    if (value === null && this[field] instanceof Date) throw unwritable(field, 'an invalid Date');
    if (value instanceof Map || value instanceof Set || value instanceof Promise) {
      throw unwritable(field, `a ${value.constructor.name}`);
    }
    return value;
  }) as string | undefined;
  if (text === undefined)
    throw unwritable('', typeof record === 'undefined' ? 'undefined' : `a ${typeof record}`);
  if (!hasBigint) return text;
  // A run of marks longer than any in the text cannot be part of the user's own strings.
  let mark = '#';
  while (text.includes(mark)) mark += mark;
  const marked = JSON.stringify(record, (_, value: unknown) =>
    typeof value === 'bigint' ? mark + value : value,
  );
  return marked.replace(new RegExp(`"${mark}(-?\\d+)"`, 'g'), '$1');
}

/** The JSON of one field's value. Errors name the field. */
export function formatField(value: unknown, field: string): string {
  if (typeof value === 'function' || typeof value === 'symbol') throw unwritable(field, `a ${typeof value}`);
  return formatLine({ [field]: value }).slice(JSON.stringify(field).length + '{:'.length, -1);
}

/** Deeper than this may be a cycle. */
const MAX_PLAIN_DEPTH = 8;

function isPlainJson(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return true;
  if (depth === MAX_PLAIN_DEPTH) return false;
  if (Array.isArray(value))
    return !('toJSON' in value) && value.every((item) => isPlainJson(item, depth + 1));
  if (typeof value !== 'object' || Object.getPrototypeOf(value) !== Object.prototype) return false;
  const fields = value as Record<string, unknown>;
  for (const name in fields) if (!isPlainJson(fields[name], depth + 1)) return false;
  return true;
}

function unwritable(field: string, what: string): TailraceError {
  return new TailraceError(
    'data',
    `${field ? `the field "${field}" of a record` : 'a record'} is ${what}, which JSON cannot hold. Convert it in a map() before the sink.`,
  );
}
