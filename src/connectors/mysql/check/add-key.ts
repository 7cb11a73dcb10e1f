import { groupBy } from '../../../base/collections.ts';
import { displayName } from '../../../cdc/schema.ts';
import { indexOfName } from '../../../cdc/target-schema.ts';
import type { TableDefinition } from '../catalog/definition.ts';
import type { Connection } from '../client/connection.ts';
import { quoteName, quoteTable } from '../client/quote.ts';
import type { Variables } from './settings.ts';

const ENGINES_WITH_KEYS = ['InnoDB', 'MyISAM', 'MEMORY'];

/** The statement that gives a table a primary key, or a comment if only its owner can choose one. */
export async function addKeyFix(
  connection: Connection,
  table: TableDefinition,
  variables: Variables,
): Promise<string> {
  const alter = `ALTER TABLE ${quoteTable(table)}`;
  const unique = await uniqueKeyOf(connection, table);
  if (unique) return `${alter} ADD PRIMARY KEY (${unique.map(quoteName).join(', ')});`;
  if (!(await takesHiddenCounter(connection, table, variables)))
    return `-- Give ${displayName(table)} a primary key of your choice. A hidden AUTO_INCREMENT column cannot be added to it.`;
  let name = 'my_row_id';
  while (indexOfName(table.columns, name) >= 0) name += '_';
  return `${alter} ADD COLUMN ${name} BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY;`;
}

/** The columns of a unique index that can serve as it is: they are whole, stored and NOT NULL. */
async function uniqueKeyOf(connection: Connection, table: TableDefinition): Promise<string[] | undefined> {
  const parts = await connection.query<{ index: string; name: string | null; prefix: number | null }>(
    `SELECT index_name AS \`index\`, column_name AS name, sub_part AS prefix FROM information_schema.statistics
     WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY index_name, seq_in_index`,
    [table.database, table.table],
  );
  const isFit = ({ name, prefix }: (typeof parts)[number]): boolean => {
    const column = table.columns.find((it) => it.name === name);
    return column !== undefined && prefix === null && !column.nullable && column.filledBy !== 'expression';
  };
  const key = [...groupBy(parts, ({ index }) => index).values()].find((it) => it.every(isFit));
  return key?.map(({ name }) => name!);
}

/** A table can have one counter, and the key of a partitioned one needs the partition columns. */
async function takesHiddenCounter(
  connection: Connection,
  table: TableDefinition,
  { version = '' }: Variables,
): Promise<boolean> {
  // INVISIBLE came with 8.0.23. A visible column would break every INSERT that names no columns.
  const isTooOld = Number(/^8\.0\.(\d+)/.exec(version)?.[1] ?? Infinity) < 23;
  if (isTooOld || table.columns.some(({ filledBy }) => filledBy === 'counter')) return false;
  const [row] = await connection.query<{ engine: string; options: string }>(
    'SELECT engine AS engine, create_options AS options FROM information_schema.tables WHERE table_schema = ? AND table_name = ?',
    [table.database, table.table],
  );
  return row !== undefined && ENGINES_WITH_KEYS.includes(row.engine) && !row.options.includes('partitioned');
}
