import { sumOf } from '../../../base/collections.ts';
import type { ColumnStats } from '../../../formats/parquet/column-stats.ts';
import type { ColumnType } from '../../../table/schema.ts';
import type { Stats } from './manifests.ts';
import { compareValues, decodeStoredRow, encodeStoredRow } from './stored-row.ts';

export function manifestStats(columns: readonly ColumnStats[]): Stats {
  const types = columns.map(({ type }) => type);
  return {
    _MIN_VALUES: encodeStoredRow(
      columns.map(({ min }) => min),
      types,
    ),
    _MAX_VALUES: encodeStoredRow(
      columns.map(({ max }) => max),
      types,
    ),
    _NULL_COUNTS: columns.map(({ nullCount }) => BigInt(nullCount)),
  };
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
      const sorted = known.includes(null) ? [] : known.sort(compareValues);
      return {
        type,
        min: sorted[0] ?? null,
        max: sorted.at(-1) ?? null,
        nullCount: sumOf(nullCounts, Number),
      };
    }),
  );
}
