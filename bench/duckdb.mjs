// node duckdb.mjs <sql>: prints the result of SQL on orders.parquet and customers.parquet, as CSV.
import { DuckDBInstance } from '@duckdb/node-api';

const connection = await (await DuckDBInstance.create()).connect();
for (const table of ['orders', 'customers'])
  await connection.run(`CREATE VIEW ${table} AS FROM '${table}.parquet'`);
const result = await connection.runAndReadAll(process.argv[2]);
for (const row of [result.columnNames(), ...result.getRows()]) console.log(row.join());
