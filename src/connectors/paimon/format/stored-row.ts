import { sumOf } from '../../../base/collections.ts';
import type { ColumnStats } from '../../../formats/parquet/column-stats.ts';
import { fromBigEndian } from '../../../table/big-endian.ts';
import { ColumnVector, type RawValue } from '../../../table/column-vector.ts';
import { compareValues } from '../../../table/runs/row-order.ts';
import type { ColumnType } from '../../../table/schema.ts';
import { nanosPerUnit } from '../../../table/value-text.ts';
import { BinaryRowEncoder, headerBytes, INLINE_MARK } from './binary-row.ts';
import type { Stats } from './manifests.ts';

// Single rows as manifests hold them, for keys, partitions and bounds: a field count, then a BinaryRow.

function encodeStoredRow(values: readonly RawValue[], types: readonly ColumnType[]): Buffer {
  const vectors = types.map((type, field) => {
    const vector = new ColumnVector(type, 1);
    vector.push(values[field]!);
    return vector;
  });
  return new BinaryRowEncoder(vectors).stored(0);
}

export function decodeStoredRow(stored: Buffer, types: readonly ColumnType[]): RawValue[] {
  return types.map((type, field) => decodeStoredValue(stored, field, type));
}

export function decodeStoredValue(stored: Buffer, field: number, type: ColumnType): RawValue {
  const row = stored.subarray(4);
  const isNull = row[1 + (field >> 3)]! & (1 << (field & 7));
  return isNull ? null : decodeSlot(row, headerBytes(stored.readInt32BE()) + 8 * field, type);
}

function decodeSlot(row: Buffer, slot: number, type: ColumnType): RawValue {
  const [low, high] = [row.readInt32LE(slot), row.readInt32LE(slot + 4)];
  switch (type.name) {
    case 'BOOLEAN':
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
      if (type.precision <= 3) return row.readBigInt64LE(slot);
      return (row.readBigInt64LE(high) * 1_000_000n + BigInt(low)) / nanosPerUnit(type.precision);
    default: {
      const last = row[slot + 7]!;
      return last & INLINE_MARK
        ? row.subarray(slot, slot + last - INLINE_MARK)
        : row.subarray(high, high + low);
    }
  }
}

export function manifestStats(columns: readonly ColumnStats[]): Stats {
  const types = columns.map(({ type }) => type);
  const [min, max] = [columns.map(({ min }) => min), columns.map(({ max }) => max)];
  const _NULL_COUNTS = columns.map(({ nullCount }) => BigInt(nullCount));
  return { _MIN_VALUES: encodeStoredRow(min, types), _MAX_VALUES: encodeStoredRow(max, types), _NULL_COUNTS };
}

/** The statistics of some rows, such as the partitions of a manifest's entries. */
export function statsOfRows(rows: readonly RawValue[][], types: readonly ColumnType[]): Stats {
  return manifestStats(
    types.map((type, column) => {
      const values = rows.map((row) => row[column] ?? null).filter((value) => value !== null);
      return { type, ...boundsOf(values), nullCount: rows.length - values.length };
    }),
  );
}

/** The statistics of the rows of several files together. */
export function joinStats(
  files: readonly { stats: Stats; rowCount: bigint }[],
  types: readonly ColumnType[],
): Stats {
  const bounds = files.map(({ stats }) =>
    [stats._MIN_VALUES, stats._MAX_VALUES].map((row) => decodeStoredRow(row, types)),
  );
  return manifestStats(
    types.map((type, column) => {
      const nullCounts = files.map(({ stats }) => stats._NULL_COUNTS![column]!);
      const known = bounds.flatMap((rows, file) =>
        nullCounts[file]! < files[file]!.rowCount ? rows.map((row) => row[column] ?? null) : [],
      );
      return { type, ...boundsOf(known.includes(null) ? [] : known), nullCount: sumOf(nullCounts, Number) };
    }),
  );
}

function boundsOf(values: readonly RawValue[]): Pick<ColumnStats, 'min' | 'max'> {
  const sorted = values.toSorted(compareValues);
  return { min: sorted[0] ?? null, max: sorted.at(-1) ?? null };
}
