import type { DuckDBConnection } from '@duckdb/node-api';
import { codeOf, dataError, messageOf, refusal, TailraceError } from '../base/errors.ts';
import type { ColumnType } from '../table/schema.ts';
import { isBinary, isText } from '../table/types.ts';

export type DuckDb = typeof import('@duckdb/node-api');

export interface Session {
  readonly duckdb: DuckDb;
  readonly connection: DuckDBConnection;
  close(): void;
}

/** Starts DuckDB in this process. What does not fit in memory spills into `scratch`. */
export async function openSession(scratch: string, memoryBytes: number | undefined): Promise<Session> {
  const duckdb = await loadDuckDb();
  const instance = await duckdb.DuckDBInstance.create(':memory:', {
    temp_directory: scratch,
    ...(memoryBytes !== undefined && { memory_limit: `${memoryBytes} bytes` }),
    autoinstall_known_extensions: 'false',
  });
  const connection = await instance.connect();
  await connection.run("SET TimeZone = 'UTC'");
  return {
    duckdb,
    connection,
    close() {
      connection.closeSync();
      instance.closeSync();
    },
  };
}

async function loadDuckDb(): Promise<DuckDb> {
  try {
    return await import('@duckdb/node-api');
  } catch (error) {
    const isMissing = /MODULE_NOT_FOUND/.test(codeOf(error) ?? '');
    throw refusal(
      `A query needs the package @duckdb/node-api, which ${isMissing ? 'is not installed' : `does not load (${messageOf(error)})`}. Add it where tailrace is installed: npm install @duckdb/node-api`,
    );
  }
}

/** DuckDB tells the kind of an error only in its message, and its client puts words of its own before that. */
export function explained(error: unknown): unknown {
  const [, kind, rest] =
    /\b([A-Z][\w ]*?) Error: (.*)/s.exec(messageOf(error).replace(/^Failed to [\w ]+: /, '')) ?? [];
  if (error instanceof TailraceError || !kind) return error;
  if (/only (delete from|update) base table|is of type View|is not a table/.test(rest!))
    return refusal('The SQL is refused: a query cannot change a table of the lake.');
  const isOfText = ['Parser', 'Syntax', 'Binder', 'Catalog'].includes(kind);
  return isOfText ? refusal(`The SQL is refused: ${rest}`) : dataError(`The query failed: ${rest}`);
}

export const identifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;
export const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;

export function sqlType(type: ColumnType): string {
  if (isText(type)) return 'VARCHAR';
  if (isBinary(type)) return 'BLOB';
  switch (type.name) {
    case 'INT':
      return 'INTEGER';
    case 'DECIMAL':
      return `DECIMAL(${type.precision},${type.scale})`;
    case 'TIMESTAMP_LTZ':
      return 'TIMESTAMP WITH TIME ZONE';
    case 'ARRAY<STRING>':
      return 'VARCHAR[]';
    default:
      return type.name;
  }
}
