/// <reference types="node" preserve="true" />
import { OpenQuery } from './query/open-query.ts';
import { checkQuery, type QueryOptions, type QueryRow } from './query/options.ts';

export type { QueryOptions, QueryParameter, QueryRow, QueryValue } from './query/options.ts';

/**
 * Runs SQL on the tables of a pipeline's YAML file or of a warehouse, all as of one moment. Tables are named as in
 * `shop.orders`. It needs the package `@duckdb/node-api`.
 */
export async function query<Row = QueryRow>(
  lake: string,
  sql: string,
  options?: QueryOptions,
): Promise<Row[]> {
  const rows: Row[] = [];
  for await (const row of streamQuery<Row>(lake, sql, options)) rows.push(row);
  return rows;
}

/** Like `query`, for a result that need not fit in memory. */
export async function* streamQuery<Row = QueryRow>(
  lake: string,
  sql: string,
  options?: QueryOptions,
): AsyncGenerator<Row, void> {
  const open = await OpenQuery.open(lake, sql, checkQuery(lake, sql, options));
  try {
    const { columns, batches } = await open.run();
    for await (const batch of batches)
      for (const values of batch)
        yield Object.fromEntries(columns.map(({ name }, index) => [name, values[index]])) as Row;
  } finally {
    await open.close();
  }
}

/** Like `query`, but it writes the result to a local Parquet file, and resolves to the number of rows. */
export async function queryToParquet(
  lake: string,
  sql: string,
  file: string,
  options?: QueryOptions,
): Promise<number> {
  const open = await OpenQuery.open(lake, sql, checkQuery(lake, sql, options));
  return open.writeParquet(file).finally(() => open.close());
}
