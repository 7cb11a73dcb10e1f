import type { ColumnVector } from '../column-vector.ts';

const DIGIT_BITS = 11;
const DIGIT_MASK = 2 ** DIGIT_BITS - 1;
const SIGN_BIT = 1 << 31;

export function holdsIntegers({ layout }: ColumnVector): boolean {
  return layout === 'int32' || layout === 'int64' || layout === 'int128';
}

/** Sorts rows in place by integer columns, without a comparison. Rows with equal keys keep their order. */
export function radixSort(rows: Int32Array, key: readonly ColumnVector[]): void {
  let from: KeyedRows = { rows, words: new Int32Array(rows.length) };
  let to: KeyedRows = { rows: new Int32Array(rows.length), words: new Int32Array(rows.length) };
  // From the least significant digit of the last column to the most significant of the first.
  for (const column of key.toReversed()) {
    for (let word = 0; word < column.width; word++) {
      const varyingBits = gatherWords(column, word, from);
      for (let shift = 0; shift < 32; shift += DIGIT_BITS) {
        if (((varyingBits >>> shift) & DIGIT_MASK) === 0) continue;
        distribute(from, to, shift);
        [from, to] = [to, from];
      }
    }
  }
  rows.set(from.rows);
}

/** Rows, each with the word of its key that is being sorted on. */
interface KeyedRows {
  readonly rows: Int32Array;
  readonly words: Int32Array;
}

/** Returns the bits in which the words differ. */
function gatherWords(column: ColumnVector, word: number, { rows, words }: KeyedRows): number {
  const { words: source, width } = column;
  // With its sign flipped, the top word sorts as an unsigned one does.
  const flip = word === width - 1 ? SIGN_BIT : 0;
  let varyingBits = 0;
  for (let i = 0; i < rows.length; i++) {
    words[i] = source[rows[i]! * width + word]! ^ flip;
    varyingBits |= words[i]! ^ words[0]!;
  }
  return varyingBits;
}

function distribute({ rows, words }: KeyedRows, to: KeyedRows, shift: number): void {
  const places = new Int32Array(DIGIT_MASK + 2);
  for (let i = 0; i < words.length; i++) places[((words[i]! >>> shift) & DIGIT_MASK) + 1]!++;
  for (let digit = 1; digit <= DIGIT_MASK; digit++) places[digit]! += places[digit - 1]!;
  for (let i = 0; i < words.length; i++) {
    const place = places[(words[i]! >>> shift) & DIGIT_MASK]!++;
    to.rows[place] = rows[i]!;
    to.words[place] = words[i]!;
  }
}
