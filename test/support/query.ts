import { expect } from 'vitest';
import { query } from '../../src/query.ts';
import { identifier } from '../../src/query/duckdb.ts';
import type { TableName } from '../../src/table/schema.ts';

/** Rows in any order, with values as the tests' readers give them. */
export function linesOf(rows: readonly object[]) {
  const text = (value: unknown) =>
    Buffer.isBuffer(value) ? value.toString('hex') : typeof value === 'object' ? value : String(value);
  return rows
    .map((row) => JSON.stringify(Object.entries(row).map(([name, value]) => [name, text(value)])))
    .sort();
}

/** DuckDB gives these rows of a table. */
export async function expectQueryToRead(
  lake: string,
  { database, table }: TableName,
  rows: readonly object[],
) {
  expect(linesOf(await query(lake, `FROM ${identifier(database)}.${identifier(table)}`)), table).toEqual(
    linesOf(rows),
  );
}
