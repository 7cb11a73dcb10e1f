import { ColumnVector, type RawValue } from '../../../cdc/column-vector.ts';
import type { ColumnType } from '../../../cdc/schema.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import type { Stats } from '../format/manifests.ts';
import { isBinary, isText } from '../format/types.ts';
import { columnOrder, compareBytes, floatsOf } from './row-order.ts';

/** Readers skip files by these, so a bound may be loose or null (unknown), but never too tight. */
export interface ColumnStats {
  readonly type: ColumnType;
  readonly min: RawValue;
  readonly max: RawValue;
  readonly nullCount: number;
}

type Bounds = readonly [min: RawValue, max: RawValue];
const UNKNOWN: Bounds = [null, null];

const TEXT_BOUND_CHARS = 16;
const MAX_CHAR_BYTES = 4;

export function columnStats(column: ColumnVector, rows: Int32Array): ColumnStats {
  const present = presentRows(column, rows);
  const [min, max] = present.length === 0 ? UNKNOWN : boundsOf(column, present);
  return { type: column.type, min, max, nullCount: rows.length - present.length };
}

function presentRows({ nulls }: ColumnVector, rows: Int32Array): Int32Array {
  let firstNull = 0;
  while (firstNull < rows.length && !nulls[rows[firstNull]!]) firstNull++;
  if (firstNull === rows.length) return rows;
  let count = 0;
  const present = new Int32Array(rows.length);
  for (let i = 0; i < rows.length; i++) if (!nulls[rows[i]!]) present[count++] = rows[i]!;
  return present.subarray(0, count);
}

// Every value passes through one of these loops, so the common layouts have one without a call in it.
function boundsOf(column: ColumnVector, rows: Int32Array): Bounds {
  switch (column.layout) {
    case 'int32':
      return int32Bounds(column, rows);
    case 'int64':
      return int64Bounds(column, rows);
    case 'int128':
      return orderedBounds(column, rows);
    case 'bytes':
      return column.type.name === 'ARRAY<STRING>' ? UNKNOWN : bytesBounds(column, rows);
    default:
      return floatBounds(floatsOf(column), rows);
  }
}

function int32Bounds({ words }: ColumnVector, rows: Int32Array): Bounds {
  let min = words[rows[0]!]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    const value = words[rows[i]!]!;
    if (value < min) min = value;
    if (value > max) max = value;
  }
  return [min, max];
}

function int64Bounds(column: ColumnVector, rows: Int32Array): Bounds {
  const { words } = column;
  let min = 2 * rows[0]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    const at = 2 * rows[i]!;
    const low = words[at]! >>> 0;
    const high = words[at + 1]!;
    if (high === words[min + 1] ? low < words[min]! >>> 0 : high < words[min + 1]!) min = at;
    if (high === words[max + 1] ? low > words[max]! >>> 0 : high > words[max + 1]!) max = at;
  }
  return [column.get(min / 2), column.get(max / 2)];
}

function floatBounds(floats: Float32Array | Float64Array, rows: Int32Array): Bounds {
  let min = Infinity;
  let max = -Infinity;
  for (let i = 0; i < rows.length; i++) {
    const value = floats[rows[i]!]!;
    // Readers disagree on where NaN sorts.
    if (Number.isNaN(value)) return UNKNOWN;
    if (value < min) min = value;
    if (value > max) max = value;
  }
  // A bound of zero has to cover both zeros.
  return [min === 0 ? -0 : min, max === 0 ? 0 : max];
}

function bytesBounds(column: ColumnVector, rows: Int32Array): Bounds {
  const { words } = column;
  const { bytes } = column.data;
  let min = rows[0]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    const row = rows[i]!;
    const start = column.start(row);
    if (compareBytes(bytes, start, words[row]!, column.start(max), words[max]!) > 0) max = row;
    else if (compareBytes(bytes, start, words[row]!, column.start(min), words[min]!) < 0) min = row;
  }
  return [column.get(min), column.get(max)];
}

function orderedBounds(column: ColumnVector, rows: Int32Array): Bounds {
  const order = columnOrder(column);
  let min = rows[0]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    if (order(rows[i]!, max) > 0) max = rows[i]!;
    else if (order(rows[i]!, min) < 0) min = rows[i]!;
  }
  return [column.get(min), column.get(max)];
}

/** Bounds that are small enough for metadata: text is cut short, and binary data has none, as in Java. */
export function shortBounds({ type, min, max }: ColumnStats): Bounds {
  if (isBinary(type)) return UNKNOWN;
  if (!isText(type) || min === null) return [min, max];
  const ceiling = textCeiling(max as Buffer);
  return ceiling ? [Buffer.from(leadingChars(min as Buffer).join('')), ceiling] : UNKNOWN;
}

function leadingChars(text: Buffer): string[] {
  return [...text.toString('utf8', 0, TEXT_BOUND_CHARS * MAX_CHAR_BYTES)].slice(0, TEXT_BOUND_CHARS);
}

/** Short text that does not sort before `text`, if there is any. */
function textCeiling(text: Buffer): Buffer | undefined {
  const chars = leadingChars(text);
  if (Buffer.byteLength(chars.join('')) === text.length) return text;
  while (chars.length > 0) {
    const code = chars.pop()!.codePointAt(0)!;
    // The codes after U+D7FF are surrogates, which UTF-8 cannot hold.
    const next = code === 0xd7ff ? 0xe000 : code + 1;
    if (next <= 0x10ffff) return Buffer.from(chars.join('') + String.fromCodePoint(next));
  }
  return undefined;
}

export function manifestStats(columns: readonly ColumnStats[]): Stats {
  const bounds = columns.map((stats) => {
    const vector = new ColumnVector(stats.type, 2);
    for (const bound of shortBounds(stats)) vector.push(bound);
    return vector;
  });
  const encoder = new BinaryRowEncoder(bounds);
  return {
    _MIN_VALUES: encoder.stored(0),
    _MAX_VALUES: encoder.stored(1),
    _NULL_COUNTS: columns.map(({ nullCount }) => BigInt(nullCount)),
  };
}
