import { viewOf } from '../../base/byte-writer.ts';
import type { ColumnVector, RawValue } from '../../table/column-vector.ts';
import type { ColumnType } from '../../table/schema.ts';
import { isText } from '../../table/types.ts';
import { columnOrder, compareBytes, compareInt64, floatsOf } from '../../table/runs/row-order.ts';

/** Readers skip files and row groups by these, so a bound may be loose or null (unknown), but never too tight. */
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

/** `present` are the rows, out of `rowCount`, that are not null. The bounds of text have up to `textChars` characters. */
export function columnStats(
  column: ColumnVector,
  present: Int32Array,
  rowCount: number,
  textChars = TEXT_BOUND_CHARS,
): ColumnStats {
  const [min, max] = present.length === 0 ? UNKNOWN : boundsOf(column, present, textChars);
  return { type: column.type, min, max, nullCount: rowCount - present.length };
}

// Every value passes through one of these loops, so the common layouts each have their own.
function boundsOf(column: ColumnVector, rows: Int32Array, textChars: number): Bounds {
  const { layout, type } = column;
  if (layout === 'float32' || layout === 'float64') return floatBounds(floatsOf(column), rows);
  // Java keeps no bounds for binary data and arrays either.
  if (layout === 'bytes' && !isText(type)) return UNKNOWN;
  const [min, max] = EXTREMES[layout](column, rows);
  const bounds = [column.get(min), column.get(max)] as const;
  return isText(type) ? shortened(bounds[0] as Buffer, bounds[1] as Buffer, textChars) : bounds;
}

/** The rows that hold the least and the greatest value. */
type Extremes = readonly [min: number, max: number];

const EXTREMES = {
  int32: int32Extremes,
  int64: int64Extremes,
  int128: orderedExtremes,
  bytes: bytesExtremes,
};

function int32Extremes({ words }: ColumnVector, rows: Int32Array): Extremes {
  let min = rows[0]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    const row = rows[i]!;
    if (words[row]! < words[min]!) min = row;
    if (words[row]! > words[max]!) max = row;
  }
  return [min, max];
}

function int64Extremes({ words }: ColumnVector, rows: Int32Array): Extremes {
  let min = rows[0]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    const row = rows[i]!;
    if (compareInt64(words, row, max) > 0) max = row;
    else if (compareInt64(words, row, min) < 0) min = row;
  }
  return [min, max];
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

function bytesExtremes(column: ColumnVector, rows: Int32Array): Extremes {
  const { words } = column;
  const bytes = viewOf(column.data.bytes);
  let min = rows[0]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    const row = rows[i]!;
    const start = column.start(row);
    if (compareBytes(bytes, start, words[row]!, column.start(max), words[max]!) > 0) max = row;
    else if (compareBytes(bytes, start, words[row]!, column.start(min), words[min]!) < 0) min = row;
  }
  return [min, max];
}

function orderedExtremes(column: ColumnVector, rows: Int32Array): Extremes {
  const order = columnOrder(column);
  let min = rows[0]!;
  let max = min;
  for (let i = 1; i < rows.length; i++) {
    if (order(rows[i]!, max) > 0) max = rows[i]!;
    else if (order(rows[i]!, min) < 0) min = rows[i]!;
  }
  return [min, max];
}

/** Bounds of text that are small enough for metadata. */
function shortened(min: Buffer, max: Buffer, count: number): Bounds {
  const ceiling = textCeiling(max, count);
  return ceiling ? [Buffer.from(leadingChars(min, count).join('')), ceiling] : UNKNOWN;
}

function leadingChars(text: Buffer, count: number): string[] {
  return [...text.toString('utf8', 0, count * MAX_CHAR_BYTES)].slice(0, count);
}

/** Short text that does not sort before `text`, if there is any. */
function textCeiling(text: Buffer, count: number): Buffer | undefined {
  const chars = leadingChars(text, count);
  if (Buffer.byteLength(chars.join('')) === text.length) return text;
  while (chars.length > 0) {
    const code = chars.pop()!.codePointAt(0)!;
    // The codes after U+D7FF are surrogates, which UTF-8 cannot hold.
    const next = code === 0xd7ff ? 0xe000 : code + 1;
    if (next <= 0x10ffff) return Buffer.from(chars.join('') + String.fromCodePoint(next));
  }
  return undefined;
}
