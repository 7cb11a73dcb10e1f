import type { Connection } from '../client/connection.ts';
import type { TableDefinition } from './definition.ts';
import { readDefinition } from './describe.ts';

/**
 * Takes the comments that a saved definition lacks from the server, by the names of the columns. They are today's,
 * which does no harm: any DDL that lies between ends at the same comments.
 */
export async function completeComments(
  connection: Connection,
  saved: TableDefinition,
): Promise<TableDefinition> {
  if ([saved, ...saved.columns].every(({ comment }) => comment !== undefined)) return saved;
  const today = await readDefinition(connection, saved);
  const columns = saved.columns.map((column) => ({
    ...column,
    comment: column.comment ?? today?.columns.find(({ name }) => name === column.name)?.comment,
  }));
  return { ...saved, columns, comment: saved.comment ?? today?.comment };
}
