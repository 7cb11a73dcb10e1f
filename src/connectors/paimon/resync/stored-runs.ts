import type { Step } from '../commit/messages.ts';
import type { SchemaFile, Snapshot } from '../format/metadata.ts';
import { Partitioning } from '../format/partitions.ts';
import type { TableFolder } from '../format/table-folder.ts';
import { TableFiles } from '../read/table-files.ts';
import { ShardRuns } from './spool.ts';

/**
 * The data files that a table has after a snapshot and then some steps, read under `schema`. The snapshot may have
 * the first of those steps already: a row that is there twice has one sequence number, and counts once.
 */
export async function storedRuns(
  folder: TableFolder,
  schema: SchemaFile,
  snapshot: () => Promise<Snapshot | undefined>,
  steps: readonly Step[],
): Promise<ShardRuns> {
  const restart = steps.findLastIndex(({ kind }) => kind === 'empty' || kind === 'drop');
  const [files, runs] = [new TableFiles(folder, schema), new ShardRuns()];
  const base = restart < 0 ? await snapshot() : undefined;
  for (const entry of base ? await folder.liveFiles(base) : []) runs.add(entry, files.runOf(entry));
  for (const step of steps.slice(restart + 1).filter((it) => it.kind === 'write')) {
    const partitioning = new Partitioning(step.schema ?? schema);
    for (const entry of step.data) {
      // One that is gone was published, compacted and expired. The committer notices any other loss.
      if (await folder.store.stat(partitioning.keyOf(entry)))
        runs.add(entry, files.runOf(entry, step.schema));
    }
  }
  return runs;
}
