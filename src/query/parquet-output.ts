import path from 'node:path';
import type { DuckDBValue } from '@duckdb/node-api';
import { identifier, literal, type Session } from './duckdb.ts';

/** Writes the result of a query to a local file, and resolves to the number of rows. */
export async function writeParquet(
  { connection, duckdb }: Session,
  sql: string,
  parameters: DuckDBValue[] | undefined,
  file: string,
): Promise<number> {
  const { HUGEINT, UHUGEINT } = duckdb.DuckDBTypeId;
  await connection.run(`CREATE TEMP TABLE tailrace_result AS ${sql}`, parameters);
  const head = await connection.run('FROM tailrace_result LIMIT 0');
  // DuckDB would write a sum of integers as a double.
  const values = head.columnNames().map((name, index) => {
    const isHuge = [HUGEINT, UHUGEINT].includes(head.columnTypeId(index));
    return isHuge ? `${identifier(name)}::DECIMAL(38,0) AS ${identifier(name)}` : identifier(name);
  });
  const copy = `COPY (SELECT ${values.join()} FROM tailrace_result) TO ${literal(path.resolve(file))} (FORMAT parquet, COMPRESSION zstd)`;
  return (await connection.run(copy)).rowsChanged;
}
