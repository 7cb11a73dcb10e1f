import { randomUUID } from 'node:crypto';
import type { Logger } from '../../base/log.ts';
import { mayRunOnFlink } from '../../hosts/flink/run-report.ts';
import { requestErasure } from '../../replication/read/resync-requests.ts';
import type { Pipeline } from '../../replication/run/pipeline.ts';
import { readSavedState, type SavedState } from '../../replication/run/saved-state.ts';
import { RowStore } from '../../replication/stored/row-store.ts';
import {
  type Checkpoint,
  type SourceState,
  type StateFile,
  stateFilesOf,
} from '../../runtime/checkpoints/checkpoint.ts';
import {
  checkpointIdOf,
  checkpointIds,
  createCheckpoint,
  deleteCheckpoints,
  STATE_FOLDER,
  stateFilesIn,
} from '../../runtime/checkpoints/state-directory.ts';
import { writeParts } from '../../runtime/checkpoints/step-state.ts';
import { askForCheckpoint, requireCheckpoint } from '../../savepoints/take.ts';
import { deleteUnneeded } from '../../storage/clean-up.ts';
import type { ObjectStore } from '../../storage/object-store.ts';

/** How long a pipeline that runs may take to get to the request. */
const PATIENCE_MS = 120_000;

export interface StateContext {
  readonly state: ObjectStore;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/**
 * Erases the removed rows from a pipeline's state: through the running pipeline, or else by a checkpoint of its own. A
 * file that was staged before the call is then published, or named by the result, or of no use. The result is undefined if
 * the pipeline may be running and does not take part.
 */
export async function purgeState(pipeline: Pipeline, context: StateContext): Promise<SavedState | undefined> {
  const { state, signal } = context;
  const request = await requestErasure(state);
  const patience = AbortSignal.timeout(PATIENCE_MS);
  try {
    /** The first checkpoint that was seen without the removed rows. */
    let erasedAt: number | undefined;
    for (;;) {
      const { runId } = await requireCheckpoint(state);
      const isRunning = await askForCheckpoint(
        state,
        runId,
        erasedAt ? signal : AbortSignal.any([signal, patience]),
      );
      signal.throwIfAborted();
      if (!erasedAt && patience.aborted) return undefined;
      const saved = (await readSavedState(state, pipeline))!;
      if (!isRunning && saved.runId === runId) {
        if (await mayRunOnFlink(state, runId)) return undefined;
        if (await eraseWhileStopped(pipeline, saved, context)) return saved;
        continue;
      }
      if (saved.position.served.includes(request.id)) erasedAt ??= saved.checkpointId;
      if (erasedAt === undefined || saved.firstPending <= erasedAt) continue;
      // The checkpoint before the newest is kept too, and has the statistics of its staged files.
      await askForCheckpoint(state, saved.runId, signal);
      const newest = await requireCheckpoint(state);
      await deleteUnnamed(
        newest,
        (await state.list(STATE_FOLDER)).filter((name) => checkpointIdOf(name) <= erasedAt!),
        context,
      );
      return saved;
    }
  } finally {
    await request.withdraw();
  }
}

/** Resolves to false if a run has started meanwhile. The new checkpoint fences one that is only asleep. */
async function eraseWhileStopped(
  { source }: Pipeline,
  saved: SavedState,
  context: StateContext,
): Promise<boolean> {
  const { state, log } = context;
  const [last, earlierFiles] = [await requireCheckpoint(state), await state.list(STATE_FOLDER)];
  if (last.id !== saved.checkpointId) return false;
  const id = last.id + 1;
  const node = last.nodes.get(source.type) as SourceState;
  const files = await filesWithoutRemovedRows(saved, node, async (bytes) => {
    const name = `${id}-${randomUUID()}`;
    await stateFilesIn(state).writeStateFile(name, bytes);
    return name;
  });
  const next = {
    ...last,
    id,
    runId: randomUUID(),
    nodes: new Map(last.nodes).set(source.type, { ...node, files }),
  };
  if (!(await createCheckpoint(state, next))) return false;
  const ids = await checkpointIds(state);
  if (ids.at(-1) !== id) return false;
  await deleteCheckpoints(state, ids.slice(0, -1), log);
  await deleteUnnamed(next, earlierFiles, context);
  return true;
}

/** Files that are damaged are left out, and the next run reads their tables again. */
async function filesWithoutRemovedRows(
  { position, files: savedFiles }: SavedState,
  { files: known }: SourceState,
  addFile: (bytes: Uint8Array) => Promise<string>,
): Promise<Map<string, StateFile>> {
  const store = await RowStore.open(position.store, savedFiles, () => undefined);
  try {
    store.eraseRemoved();
    const files = new Map<string, StateFile>();
    for (const [name, bytes] of store.files())
      files.set(name, known?.get(name) ?? (await writeParts([[0, bytes!()]], addFile)));
    return files;
  } finally {
    store.close();
  }
}

async function deleteUnnamed(
  { nodes }: Checkpoint,
  names: readonly string[],
  { state, log }: StateContext,
): Promise<void> {
  const needed = new Set(stateFilesOf(nodes).map(({ name }) => name));
  await deleteUnneeded(
    state,
    names.filter((name) => !needed.has(name)).map((name) => `${STATE_FOLDER}/${name}`),
    log,
  );
}
