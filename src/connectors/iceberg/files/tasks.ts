import { deserialize, serialize } from 'node:v8';
import { sumOf } from '../../../base/collections.ts';
import { callWorker, type WorkerInput, workerOfTable } from '../../../lake/worker-calls.ts';
import type { WorkerPool } from '../../../runtime/contracts/sink.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import { reopenStore } from '../../../storage/open-store.ts';
import { ColumnVector } from '../../../table/column-vector.ts';
import type { ContentFile } from '../format/manifests.ts';
import { TableFolder } from '../format/table-folder.ts';
import { type FilePlan, type Flush, type StagedFile, writeFiles } from './flush.ts';
import { type Rewrite, rewrite } from './rewrite.ts';

const MODULE = 'connectors/iceberg/files/tasks.js';
const LONG_MERGE_BYTES = 512 * 2 ** 20;

type NamedPlans = readonly (FilePlan & { readonly key: string })[];

/** Writes a flush on the table's worker, or on this thread in a job without workers. */
export function flushOn(
  pool: WorkerPool | undefined,
  store: ObjectStore,
  flush: Flush,
  columns: readonly ColumnVector[],
  files: NamedPlans,
): Promise<StagedFile[]> {
  if (!pool) return writeFiles(store, flush, columns, files);
  const input = {
    folder: store.address(),
    task: serialize([flush, files]),
    vectors: columns.map((it) => it.save()),
  };
  return callWorker(pool, workerOfTable(pool, store), { module: MODULE, name: 'flushTask', input });
}

/** Compacts on the worker after the table's own, so that flushes need not wait for it. */
export function rewriteOn(
  pool: WorkerPool | undefined,
  folder: TableFolder,
  task: Rewrite,
  signal: AbortSignal,
): Promise<ContentFile[]> {
  // A worker keeps the credentials that it is given, and a catalog's may expire during a long merge.
  const isLong = sumOf(task.inputs, ({ file }) => file.file_size_in_bytes) > LONG_MERGE_BYTES;
  if (!pool || (isLong && folder.store.address().s3?.sessionToken)) return rewrite(folder, task, signal);
  const input = { folder: folder.store.address(), task: serialize([folder.location, task]) };
  const worker = (workerOfTable(pool, folder.store) + 1) % pool.size;
  return callWorker(pool, worker, { module: MODULE, name: 'rewriteTask', input }, signal);
}

// A worker finds these among this module's exports, by name.

export async function flushTask({ folder, task, vectors }: WorkerInput): Promise<Uint8Array> {
  const [flush, files] = deserialize(task) as [Flush, NamedPlans];
  const columns = flush.target.columns.map(({ type }) => new ColumnVector(type, 0));
  columns.forEach((column, index) => column.restore(vectors![index]!));
  return serialize(await writeFiles(reopenStore(folder), flush, columns, files));
}

export async function rewriteTask({ folder, task }: WorkerInput, signal: AbortSignal): Promise<Uint8Array> {
  const [location, unit] = deserialize(task) as [string, Rewrite];
  return serialize(await rewrite(new TableFolder(reopenStore(folder), location), unit, signal));
}
