import { type ByteWriter, viewOf } from '../../base/byte-writer.ts';
import type { ColumnVector } from '../../table/column-vector.ts';
import { physicalType } from './schema.ts';

// Parquet's DELTA_BINARY_PACKED. zstd is slowest on plain integers, which are mostly zero bytes:
// packing them first takes a fraction of the time that it saves.

const BLOCK_VALUES = 128;
const MINIBLOCK_VALUES = 32;
const MINIBLOCKS = BLOCK_VALUES / MINIBLOCK_VALUES;
/** Keeps all arithmetic within 32 bits. Larger steps would hardly pack anyway. */
const MAX_STEP = 2 ** 30 - 1;
/** The least step as a varint, a bit width for each miniblock, and the values. */
const MAX_BLOCK_BYTES = 5 + MINIBLOCKS + 4 * BLOCK_VALUES;

const steps = new Int32Array(BLOCK_VALUES);

/** Adds the non-null values of a column, if they are integers that lie close enough together. */
export function tryPutDeltas(out: ByteWriter, column: ColumnVector, present: Int32Array): boolean {
  const { type } = physicalType(column.type);
  if ((type !== 'INT32' && type !== 'INT64') || present.length < BLOCK_VALUES) return false;
  const start = out.length;
  const first = BigInt(column.get(present[0]!) as number | bigint);
  for (const field of [BLOCK_VALUES, MINIBLOCKS, present.length]) putVarint(out, field);
  let zigzag = (first << 1n) ^ (first >> 63n);
  for (; zigzag > 0x7fn; zigzag >>= 7n) out.byte(Number(zigzag & 0x7fn) | 0x80);
  out.byte(Number(zigzag));

  out.reserve(Math.ceil(present.length / BLOCK_VALUES) * MAX_BLOCK_BYTES);
  const to = viewOf(out.bytes);
  for (let from = 1; from < present.length; from += BLOCK_VALUES) {
    const count = Math.min(BLOCK_VALUES, present.length - from);
    if (!gatherSteps(column, present, from, count)) {
      out.length = start;
      return false;
    }
    putBlock(out, to, count);
  }
  return true;
}

export function putVarint(out: ByteWriter, value: number): void {
  for (; value > 0x7f; value >>>= 7) out.byte((value & 0x7f) | 0x80);
  out.byte(value);
}

function gatherSteps({ words, width }: ColumnVector, rows: Int32Array, from: number, count: number): boolean {
  let before = rows[from - 1]! * width;
  for (let i = 0; i < count; i++) {
    const at = rows[from + i]! * width;
    const step =
      width === 1
        ? words[at]! - words[before]!
        : (words[at + 1]! - words[before + 1]!) * 2 ** 32 + ((words[at]! >>> 0) - (words[before]! >>> 0));
    if (step > MAX_STEP || step < -MAX_STEP) return false;
    steps[i] = step;
    before = at;
  }
  return true;
}

function putBlock(out: ByteWriter, to: DataView, count: number): void {
  let least = steps[0]!;
  let greatest = least;
  for (let i = 1; i < count; i++) {
    if (steps[i]! < least) least = steps[i]!;
    if (steps[i]! > greatest) greatest = steps[i]!;
  }
  const bitWidth = 32 - Math.clz32(greatest - least);
  const padded = Math.ceil(count / MINIBLOCK_VALUES) * MINIBLOCK_VALUES;
  if (count < padded) steps.fill(least, count, padded);
  putVarint(out, (least << 1) ^ (least >> 31));
  for (let i = 0; i < MINIBLOCKS; i++) out.byte(i * MINIBLOCK_VALUES < count ? bitWidth : 0);

  let at = out.length;
  for (let i = 0, word = 0, filled = 0; i < padded; i++) {
    const value = steps[i]! - least;
    word |= value << filled;
    filled += bitWidth;
    if (filled < 32) continue;
    to.setInt32(at, word, true);
    at += 4;
    filled -= 32;
    word = value >>> (bitWidth - filled);
  }
  out.length = at;
}
