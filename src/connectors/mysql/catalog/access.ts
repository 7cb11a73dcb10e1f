import type { TableName } from '../../../table/schema.ts';
import type { Connection } from '../client/connection.ts';
import { quoteTable } from '../client/quote.ts';
import { errnoOf } from '../client/server-error.ts';

/** Access to a database, a table or a column is denied. */
const DENIED_ERRNOS = [1044, 1142, 1143];
/** There is no such database or table. */
const ABSENT_ERRNOS = [1049, 1146];

/** Whether this user may read all of a table. The server reveals that a table is absent only to a user with access. */
export async function accessTo(
  connection: Connection,
  name: TableName,
): Promise<'granted' | 'denied' | 'absent'> {
  try {
    await connection.query(`SELECT * FROM ${quoteTable(name)} LIMIT 0`);
    return 'granted';
  } catch (error) {
    if (DENIED_ERRNOS.includes(errnoOf(error) ?? 0)) return 'denied';
    if (ABSENT_ERRNOS.includes(errnoOf(error) ?? 0)) return 'absent';
    throw error;
  }
}
