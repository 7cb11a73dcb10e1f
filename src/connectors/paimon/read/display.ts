import type { ChangeBatch } from '../../../table/change-batch.ts';
import type { ColumnVector } from '../../../table/column-vector.ts';
import { shortestFloat } from '../../../table/shortest-float.ts';
import { elementsOf, valueText } from '../../../table/value-text.ts';
import type { Snapshot } from '../format/metadata.ts';
import type { TableReader } from './table-reader.ts';

/** A value for people and other programs. A bigint stands only for a BIGINT that a number cannot hold. */
export type Cell = null | boolean | number | bigint | string | readonly Cell[];

export interface Change {
  readonly snapshot: number;
  /** One of the row kinds of a `ChangeBatch`. */
  readonly kind: number;
  readonly row: readonly Cell[];
}

export async function* shownRows(
  table: TableReader,
  snapshot: Snapshot | undefined,
): AsyncGenerator<Cell[][]> {
  if (snapshot) for await (const batch of table.rows(snapshot)) yield displayRows(batch);
}

export async function* shownChanges(
  table: TableReader,
  snapshots: Iterable<Snapshot> | AsyncIterable<Snapshot>,
): AsyncGenerator<Change[]> {
  for await (const snapshot of snapshots) {
    for await (const batch of table.changes(snapshot))
      yield displayRows(batch).map((row, index) => ({
        snapshot: snapshot.id,
        kind: batch.kinds.words[index]!,
        row,
      }));
  }
}

export function displayRows({ columns, length }: ChangeBatch): Cell[][] {
  return Array.from({ length }, (_, row) => columns.map((column) => cellAt(column, row)));
}

function cellAt(column: ColumnVector, row: number): Cell {
  const value = column.get(row);
  if (value === null) return null;
  switch (column.type.name) {
    case 'BOOLEAN':
      return value === 1;
    case 'TINYINT':
    case 'SMALLINT':
    case 'INT':
    case 'DOUBLE':
      return value as number;
    case 'BIGINT':
      return Number.isSafeInteger(Number(value)) ? Number(value) : (value as bigint);
    case 'FLOAT':
      return shortestFloat(value as number);
    case 'ARRAY<STRING>':
      return elementsOf(value as Buffer);
    default:
      return valueText(value, column.type);
  }
}
