import { unsupported } from '../../../base/errors.ts';
import { displayName, tableId, type TableName } from '../../../table/schema.ts';
import type { Connection } from '../client/connection.ts';
import { folded } from '../ddl/fold.ts';
import { modernName } from '../values/collations.ts';
import type { TableDefinition } from './definition.ts';
import { type ColumnRow, describeColumn } from './describe-column.ts';
import { unloggedEngine } from './engines.ts';
import { readKeyFix } from './key-fix.ts';
import { withZoneExpressions } from './zone-expression.ts';

const NAME = 'table_schema AS `database`, table_name AS `table`';
const TABLES_PER_QUERY = 200;

/** Every table that this user can see. */
export async function listTables(connection: Connection): Promise<TableName[]> {
  return (await listEngines(connection)).map(({ database, table }) => ({ database, table }));
}

/** The same, each with its engine in upper case. */
export function listEngines(connection: Connection): Promise<(TableName & { engine: string })[]> {
  return connection.query(
    `SELECT ${NAME}, UPPER(engine) AS engine FROM information_schema.tables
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
  const [rows] = await readRows(connection, [{ database, table }]);
  if (!rows) return undefined;
  const definition = definitionOf({ database, table }, rows);
  if (!definition) {
    const { declared, name } = rows.columns.find((row) => !describeColumn(row))!;
    throw unsupported(
      `The type ${declared} of the column ${displayName({ database, table })}.${name}`,
      `Name the table in ${connection.server.names.exclude}.`,
    );
  }
  if (definition.key.length > 0) return definition;
  return { ...definition, keyFix: await readKeyFix(connection, definition, rows.table.engine) };
}

/**
 * Those of these tables that the user sees, in three queries for many. One with a type that Tailrace does not know
 * has no definition. A table that has the name of one and the database of another may be among them.
 */
export async function readDefinitions(
  connection: Connection,
  names: readonly TableName[],
): Promise<{ name: TableName; definition: TableDefinition | undefined }[]> {
  const described = [];
  for (let start = 0; start < names.length; start += TABLES_PER_QUERY) {
    for (const rows of await readRows(connection, names.slice(start, start + TABLES_PER_QUERY))) {
      const name = { database: rows.table.database, table: rows.table.table };
      described.push({ name, definition: definitionOf(name, rows) });
    }
  }
  return described;
}

/** What information_schema has of one table. */
interface TableRows {
  readonly table: TableName & { collation: string; comment: string; engine: string };
  readonly columns: ColumnRow[];
  readonly key: { name: string; direction: string | null }[];
}

async function readRows(connection: Connection, names: readonly TableName[]): Promise<TableRows[]> {
  const databases = [...new Set(names.map(({ database }) => database))];
  const tables = [...new Set(names.map(({ table }) => table))];
  const marks = (values: string[]): string => values.map(() => '?').join();
  const ask = <Row>(columns: string, view: string, rest: string): Promise<(Row & TableName)[]> =>
    connection.query(
      `SELECT ${NAME}, ${columns} FROM information_schema.${view}
       WHERE table_schema IN (${marks(databases)}) AND table_name IN (${marks(tables)}) ${rest}`,
      [...databases, ...tables],
    );
  const tableRows = await ask<TableRows['table']>(
    'table_collation AS `collation`, table_comment AS comment, UPPER(engine) AS engine',
    'tables',
    "AND table_type = 'BASE TABLE'",
  );
  const found = new Map<string, TableRows>(
    tableRows.map((table) => [tableId(table), { table, columns: [], key: [] }]),
  );
  const columnRows = await ask<ColumnRow>(
    `column_name AS name, data_type AS dataType, column_type AS declared, is_nullable AS nullable,
     character_maximum_length AS characters, character_octet_length AS bytes, numeric_precision AS digits,
     numeric_scale AS scale, datetime_precision AS fraction, character_set_name AS charset,
     collation_name AS \`collation\`, extra AS extra, column_comment AS comment, generation_expression AS expression`,
    'columns',
    'ORDER BY ordinal_position',
  );
  for (const row of columnRows) found.get(tableId(row))?.columns.push(row);
  const keyRows = await ask<TableRows['key'][number]>(
    'column_name AS name, collation AS direction',
    'statistics',
    "AND index_name = 'PRIMARY' ORDER BY seq_in_index",
  );
  for (const row of keyRows) found.get(tableId(row))?.key.push(row);
  return [...found.values()].filter(({ columns }) => columns.length > 0);
}

/** Undefined if a column has a type that Tailrace does not know. */
function definitionOf(name: TableName, rows: TableRows): TableDefinition | undefined {
  const columns = rows.columns.map(describeColumn);
  if (!columns.every((column) => column !== undefined)) return undefined;
  const key = rows.key.map((part) => ({
    column: columns.findIndex((column) => folded(column.name) === folded(part.name)),
    descending: part.direction === 'D',
  }));
  const engine = unloggedEngine(rows.table.engine);
  return {
    ...name,
    columns: withZoneExpressions(columns, rows.columns),
    key,
    collation: modernName(rows.table.collation),
    comment: rows.table.comment,
    ...(engine && { engine }),
  };
}
