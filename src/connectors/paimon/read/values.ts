import type { ColumnType } from '../../../cdc/schema.ts';
import { isText } from '../../../cdc/types.ts';
import { headerBytes, INLINE_MARK } from '../format/binary-row.ts';
import { compareFloats } from '../format/types.ts';

/**
 * A value as the reader holds it, with nothing lost. A bigint is a BIGINT, an unscaled DECIMAL, or a
 * timestamp in nanoseconds since the epoch. A DATE is a number of days and a TIME one of milliseconds.
 */
export type Value = null | boolean | number | bigint | string | Uint8Array | readonly Value[];

/** Paimon's order of two values of one scalar type. Null comes first. */
export function compareValues(a: Value, b: Value): number {
  if (a === null || b === null) return Number(b === null) - Number(a === null);
  if (typeof a === 'number') return compareFloats(a, b as number);
  if (typeof a === 'string') return compareText(a, b as string);
  if (a instanceof Uint8Array) return Buffer.compare(a, b as Uint8Array);
  return a < b ? -1 : a > b ? 1 : 0;
}

export function compareRows(a: readonly Value[], b: readonly Value[]): number {
  let order = 0;
  for (let i = 0; order === 0 && i < a.length; i++) order = compareValues(a[i]!, b[i]!);
  return order;
}

/** By code point, which is the order of UTF-8 bytes. `<` would put emoji before U+E000 to U+FFFF. */
function compareText(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  for (let i = 0; i < shared; i++) {
    if (a.charCodeAt(i) !== b.charCodeAt(i)) return a.codePointAt(i)! - b.codePointAt(i)!;
  }
  return a.length - b.length;
}

export function fromBigEndian(bytes: Uint8Array): bigint {
  return BigInt.asIntN(8 * bytes.length, BigInt(`0x0${Buffer.from(bytes).toString('hex')}`));
}

/** The values of a key or a partition as manifests hold it: a field count, then a BinaryRow. */
export function decodeStoredRow(stored: Buffer, types: readonly ColumnType[]): Value[] {
  const row = stored.subarray(4);
  return types.map((type, field) => {
    const isNull = row[1 + (field >> 3)]! & (1 << (field & 7));
    return isNull ? null : decodeSlot(row, headerBytes(types.length) + 8 * field, type);
  });
}

function decodeSlot(row: Buffer, slot: number, type: ColumnType): Value {
  const [low, high] = [row.readInt32LE(slot), row.readInt32LE(slot + 4)];
  switch (type.name) {
    case 'BOOLEAN':
      return row[slot] !== 0;
    case 'TINYINT':
      return row.readInt8(slot);
    case 'SMALLINT':
      return row.readInt16LE(slot);
    case 'INT':
    case 'DATE':
    case 'TIME':
      return low;
    case 'BIGINT':
      return row.readBigInt64LE(slot);
    case 'FLOAT':
      return row.readFloatLE(slot);
    case 'DOUBLE':
      return row.readDoubleLE(slot);
    case 'DECIMAL':
      return type.precision <= 18 ? row.readBigInt64LE(slot) : fromBigEndian(row.subarray(high, high + low));
    case 'TIMESTAMP':
    case 'TIMESTAMP_LTZ':
      if (type.precision <= 3) return row.readBigInt64LE(slot) * 1_000_000n;
      return row.readBigInt64LE(high) * 1_000_000n + BigInt(low);
    default: {
      const last = row[slot + 7]!;
      const bytes =
        last & INLINE_MARK ? row.subarray(slot, slot + last - INLINE_MARK) : row.subarray(high, high + low);
      return isText(type) ? bytes.toString() : bytes;
    }
  }
}
