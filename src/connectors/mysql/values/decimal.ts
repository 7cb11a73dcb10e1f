import type { ColumnVector } from '../../../table/column-vector.ts';
import { decimalText } from '../../../table/value-text.ts';
import type { Cursor } from '../wire/cursor.ts';

/** MySQL packs nine digits into four bytes, and fewer digits into these many. */
const GROUP_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const POWERS = Array.from({ length: 10 }, (_, digits) => 10 ** digits);
const [MINUS, ZERO] = [45, 48];

/** An unscaled value: a number while that is exact, which saves a bigint for nearly every row. */
type Unscaled = number | bigint;

function appendDigits(value: Unscaled, group: number, digits: number): Unscaled {
  if (typeof value === 'number') {
    const next = value * POWERS[digits]! + group;
    if (next <= Number.MAX_SAFE_INTEGER) return next;
  }
  return BigInt(value) * BigInt(POWERS[digits]!) + BigInt(group);
}

/** A reader of the stored form: big-endian groups of digits, all bits flipped if negative, then the first bit flipped. */
export function packedDecimalReader(precision: number, scale: number): (cursor: Cursor) => Unscaled {
  const whole = precision - scale;
  const nines = (digits: number): number[] => new Array<number>(Math.floor(digits / 9)).fill(9);
  const groups = [whole % 9, ...nines(whole), ...nines(scale), scale % 9].filter((digits) => digits > 0);
  const size = groups.reduce((sum, digits) => sum + GROUP_BYTES[digits]!, 0);
  return (cursor) => {
    const { bytes } = cursor;
    let at = cursor.skip(size);
    const flip = bytes[at]! & 0x80 ? 0 : 0xff;
    let mask = flip ^ 0x80;
    let value: Unscaled = 0;
    for (const digits of groups) {
      let group = 0;
      for (const end = at + GROUP_BYTES[digits]!; at < end; mask = flip)
        group = group * 256 + (bytes[at++]! ^ mask);
      value = appendDigits(value, group, digits);
    }
    return flip ? -value : value;
  };
}

/** Reads the text form, which always has every digit of the scale. */
export function parseDecimal(bytes: Buffer, start: number, end: number): Unscaled {
  let value: Unscaled = 0;
  for (let at = start; at < end; at++)
    if (bytes[at]! >= ZERO) value = appendDigits(value, bytes[at]! - ZERO, 1);
  return bytes[start] === MINUS ? -value : value;
}

export function pushDecimal(into: ColumnVector, unscaled: Unscaled, scale: number): void {
  if (into.layout === 'bytes') into.pushText(decimalText(unscaled, scale));
  else if (typeof unscaled === 'number') into.pushInteger(unscaled);
  else into.push(unscaled);
}
