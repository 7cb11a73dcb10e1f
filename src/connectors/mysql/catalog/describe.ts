import { unsupported } from '../../../base/errors.ts';
import { displayName, type TableName } from '../../../cdc/schema.ts';
import type { Connection } from '../client/connection.ts';
import { folded } from '../ddl/fold.ts';
import { modernName } from '../values/collations.ts';
import type { TableDefinition } from './definition.ts';
import { type ColumnRow, describeColumn } from './describe-column.ts';

/** Every table that this user can see. */
export function listTables(connection: Connection): Promise<TableName[]> {
  return connection.query(
    `SELECT table_schema AS \`database\`, table_name AS \`table\` FROM information_schema.tables
     WHERE table_type = 'BASE TABLE' ORDER BY 1, 2`,
  );
}

/** The default collation of every database that this user can see. */
export async function describeDatabases(connection: Connection): Promise<Map<string, string>> {
  const rows = await connection.query<{ name: string; collation: string }>(
    'SELECT schema_name AS name, default_collation_name AS `collation` FROM information_schema.schemata',
  );
  return new Map(rows.map(({ name, collation }) => [name, modernName(collation)]));
}

/** The server's rough count, for progress. */
export async function estimateRows(connection: Connection, { database, table }: TableName): Promise<number> {
  const [row] = await connection.query<{ count: number | null }>(
    'SELECT table_rows AS count FROM information_schema.tables WHERE table_schema = ? AND table_name = ?',
    [database, table],
  );
  return row?.count ?? 0;
}

/** Undefined if this user sees no such table. A view does not count. */
export async function readDefinition(
  connection: Connection,
  { database, table }: TableName,
): Promise<TableDefinition | undefined> {
  const ask = <Row>(select: string, rest: string): Promise<Row[]> =>
    connection.query(`${select} WHERE table_schema = ? AND table_name = ? ${rest}`, [database, table]);
  const [found] = await ask<{ name: string; comment: string }>(
    'SELECT table_collation AS name, table_comment AS comment FROM information_schema.tables',
    "AND table_type = 'BASE TABLE'",
  );
  const rows = await ask<ColumnRow>(
    `SELECT column_name AS name, data_type AS dataType, column_type AS declared, is_nullable AS nullable,
       character_maximum_length AS characters, character_octet_length AS bytes, numeric_precision AS digits,
       numeric_scale AS scale, datetime_precision AS fraction, character_set_name AS charset,
       collation_name AS \`collation\`, extra AS extra, column_comment AS comment
     FROM information_schema.columns`,
    'ORDER BY ordinal_position',
  );
  if (!found || rows.length === 0) return undefined;
  const keyRows = await ask<{ name: string; direction: string | null }>(
    'SELECT column_name AS name, collation AS direction FROM information_schema.statistics',
    "AND index_name = 'PRIMARY' ORDER BY seq_in_index",
  );
  const key = keyRows.map((part) => ({
    column: rows.findIndex((row) => folded(row.name) === folded(part.name)),
    descending: part.direction === 'D',
  }));
  const columns = rows.map((row) => {
    const column = describeColumn(row);
    if (column) return column;
    throw unsupported(
      `The type ${row.declared} of the column ${displayName({ database, table })}.${row.name}`,
      `Name the table in ${connection.server.names.exclude}.`,
    );
  });
  return { database, table, columns, key, collation: modernName(found.name), comment: found.comment };
}
