import type { ShardRuns } from '../../table/runs/shards.ts';
import type { Step, StoredSchema } from '../contracts/staged.ts';
import type { SinkTable, TableSnapshot } from '../contracts/table-sink.ts';

/**
 * The rows that a table has after a snapshot and then some steps. The snapshot may have the first of those steps
 * already: a row that is there twice has one sequence number, and counts once.
 */
export async function storedRuns(
  table: SinkTable,
  schema: StoredSchema,
  snapshot: () => Promise<TableSnapshot | undefined>,
  steps: readonly Step[],
): Promise<ShardRuns> {
  const restart = steps.findLastIndex(({ kind }) => kind === 'empty' || kind === 'drop');
  const writes = steps.slice(restart + 1).filter((step) => step.kind === 'write');
  return table.storedRuns(schema, restart < 0 ? await snapshot() : undefined, writes);
}
