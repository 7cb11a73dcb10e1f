import { TailraceError } from '../../../base/errors.ts';
import { isPlain } from '../../../state/classes.ts';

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
  if (!isPlain(value)) return false;
  for (const name in value) if (!isPlainJson(value[name], depth + 1)) return false;
  return true;
}

function unwritable(field: string, what: string): TailraceError {
  return new TailraceError(
    'data',
    `${field ? `the field "${field}" of a record` : 'a record'} is ${what}, which JSON cannot hold. Convert it in a map() before the sink.`,
  );
}
