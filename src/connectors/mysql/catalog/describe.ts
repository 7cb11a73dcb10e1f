import { displayName, type Finding, type TableName } from '../../../cdc/schema.ts';
import type { Connection } from '../client/connection.ts';
import { quoteName } from '../client/server-status.ts';
import type { CaptureOptions } from '../options.ts';
import type { ColumnDefinition, ColumnKind, TableDefinition } from './definition.ts';

const SYSTEM_DATABASES = ['mysql', 'sys', 'information_schema', 'performance_schema'];

export function isSelected({ tables, exclude }: CaptureOptions, { database, table }: TableName): boolean {
  return (
    !SYSTEM_DATABASES.includes(database) &&
    tables.some((pattern) => pattern.matches(database, table)) &&
    !exclude.some((pattern) => pattern.matches(database, table))
  );
}

export function quoteTable({ database, table }: TableName): string {
  return `${quoteName(database)}.${quoteName(table)}`;
}

/** Every table that this user can see. */
export function listTables(connection: Connection): Promise<TableName[]> {
  return connection.query(
    `SELECT table_schema AS \`database\`, table_name AS \`table\` FROM information_schema.tables
     WHERE table_type = 'BASE TABLE' ORDER BY 1, 2`,
  );
}

/** The server's rough count, for progress. */
export async function estimateRows(connection: Connection, { database, table }: TableName): Promise<number> {
  const [row] = await connection.query<{ count: number | null }>(
    'SELECT table_rows AS count FROM information_schema.tables WHERE table_schema = ? AND table_name = ?',
    [database, table],
  );
  return row?.count ?? 0;
}

interface ColumnRow {
  name: string;
  dataType: string;
  declared: string;
  nullable: string;
  characters: number | null;
  bytes: number | null;
  digits: number | null;
  scale: number | null;
  fraction: number | null;
  charset: string | null;
  collation: string | null;
}

/** A table's definition, or the reasons why it cannot be captured. */
export async function describeTable(
  connection: Connection,
  name: TableName,
): Promise<TableDefinition | Finding[]> {
  const { database, table } = name;
  const rows = await connection.query<ColumnRow>(
    `SELECT column_name AS name, data_type AS dataType, column_type AS declared, is_nullable AS nullable,
       character_maximum_length AS characters, character_octet_length AS bytes, numeric_precision AS digits,
       numeric_scale AS scale, datetime_precision AS fraction, character_set_name AS charset,
       collation_name AS \`collation\`
     FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`,
    [database, table],
  );
  const keyRows = await connection.query<{ name: string; direction: string | null }>(
    `SELECT column_name AS name, collation AS direction FROM information_schema.statistics
     WHERE table_schema = ? AND table_name = ? AND index_name = 'PRIMARY' ORDER BY seq_in_index`,
    [database, table],
  );
  const key = keyRows.map((part) => ({
    column: rows.findIndex((row) => row.name.toLowerCase() === part.name.toLowerCase()),
    descending: part.direction === 'D',
  }));
  const columns = rows.map(defineColumn);

  const { exclude } = connection.server.names;
  const faults: Finding[] = [];
  const refuse = (fault: string, ...fix: string[]): void =>
    void faults.push({ severity: 'error', message: `${displayName(name)} ${fault}`, fix });
  if (key.length === 0) {
    refuse(
      `has no primary key. Add one, or name the table in ${exclude}.`,
      `ALTER TABLE ${quoteTable(name)} ADD COLUMN my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY;`,
    );
  }
  rows.forEach((row, index) => {
    const inKey = key.some((part) => part.column === index);
    // An empty label reads like no member at all, so it would neither tell keys apart nor bound a chunk.
    const unclearLabel = columns[index]?.members.some((label) => !label);
    if (columns[index] && !(inKey && unclearLabel)) return;
    const role = inKey ? 'key column' : 'column';
    refuse(
      `has the ${role} ${row.name} of the unsupported type ${row.declared}. Name the table in ${exclude}.`,
    );
  });
  return faults.length > 0 ? faults : { database, table, columns: columns as ColumnDefinition[], key };
}

const INTEGER_BYTES: Record<string, number> = { tinyint: 1, smallint: 2, mediumint: 3, int: 4, bigint: 8 };
const LENGTH_BYTES: Record<string, number> = { tiny: 1, '': 2, medium: 3, long: 4 };

function defineColumn(row: ColumnRow): ColumnDefinition | undefined {
  const labelled = row.dataType === 'enum' || row.dataType === 'set';
  const charset = row.charset === 'utf8' ? 'utf8mb3' : (row.charset ?? 'binary');
  const members = labelled ? parseMembers(row.declared, charset) : [];
  const storage = storageOf(row, members.length);
  if (!storage || (labelled && charset === 'binary')) return undefined;
  return {
    name: row.name,
    kind: storage[0],
    size: storage[1],
    scale: row.dataType === 'decimal' ? row.scale! : 0,
    nullable: row.nullable === 'YES',
    unsigned: !labelled && row.declared.includes(' unsigned'),
    hasDisplayWidth: /^tinyint\(1\)$|^float\(/.test(row.declared),
    charset,
    collation: row.collation ?? 'binary',
    length: row.characters ?? 0,
    members,
  };
}

function storageOf(row: ColumnRow, members: number): [ColumnKind, size: number] | undefined {
  const type = row.dataType;
  if (type in INTEGER_BYTES) return ['integer', INTEGER_BYTES[type]!];
  const blobSize = /^(tiny|medium|long|)(?:blob|text)$/.exec(type)?.[1];
  if (blobSize !== undefined) return ['blob', LENGTH_BYTES[blobSize]!];
  if (/^geom|^(multi)?(point|linestring|polygon)$/.test(type)) return ['geometry', 4];
  switch (type) {
    case 'float':
    case 'double':
    case 'year':
    case 'date':
      return [type, 0];
    case 'decimal':
    case 'bit':
      return [type, row.digits!];
    case 'time':
    case 'datetime':
    case 'timestamp':
      return [type, row.fraction!];
    case 'char':
    case 'binary':
      return ['char', row.bytes!];
    case 'varchar':
    case 'varbinary':
      return ['varchar', row.bytes!];
    case 'enum':
      return [type, members < 256 ? 1 : 2];
    case 'set':
      return [type, members > 32 ? 8 : Math.ceil(members / 8)];
    case 'json':
      return [type, 4];
    case 'vector':
      return ['blob', 4];
    default:
      return undefined;
  }
}

const ESCAPES: Record<string, string> = { "''": "'", '\\0': '\0', '\\n': '\n', '\\r': '\r', '\\\\': '\\' };

function parseMembers(declared: string, charset: string): (string | null)[] {
  // The server describes labels in utf8mb3, so an emoji comes out as a question mark.
  const mayHide = /^(utf8mb4|utf16|utf32|gb18030)/.test(charset);
  return [...declared.matchAll(/(x?)'((?:[^']|'')*)'/g)].map(([, hex, label = '']) =>
    hex || (mayHide && label.includes('?'))
      ? null
      : label.replace(/''|\\[0nr\\]/g, (escape) => ESCAPES[escape]!),
  );
}
