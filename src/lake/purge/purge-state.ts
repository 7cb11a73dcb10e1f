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

/** `busy`: the pipeline may be running, and does not take part. `denied`: the old files may not be deleted. */
export type StateOutcome = 'purged' | 'busy' | 'denied';

/**
 * Erases the removed rows from a pipeline's state: through the running pipeline, or else by a checkpoint of its own.
 * Unless it is busy, a file that was staged before the call is then published, named by the checkpoint, or of no use.
 */
export async function purgeState(pipeline: Pipeline, context: StateContext): Promise<StateOutcome> {
  const { state, signal } = context;
  const request = await requestErasure(state);
  try {
    /** The first checkpoint that was seen without the removed rows, and the first with all before that published. */
    let [erasedAt, publishedAt]: [number?, number?] = [];
    for (let patience = AbortSignal.timeout(PATIENCE_MS); ;) {
      const { runId } = await requireCheckpoint(state);
      const isRunning = await askForCheckpoint(state, runId, AbortSignal.any([signal, patience]));
      signal.throwIfAborted();
      if (patience.aborted) return 'busy';
      const saved = (await readSavedState(state, pipeline))!;
      if (!isRunning && saved.runId === runId) {
        const outcome = (await mayRunOnFlink(state, runId))
          ? 'busy'
          : await eraseWhileStopped(pipeline, saved, context);
        if (outcome) return outcome;
      } else if (erasedAt === undefined) {
        if (saved.position.served.includes(request.id))
          [erasedAt, patience] = [saved.checkpointId, AbortSignal.timeout(PATIENCE_MS)];
      } else if (publishedAt === undefined) {
        if (saved.firstPending > erasedAt) publishedAt = saved.checkpointId;
      } else if (saved.checkpointId > publishedAt) {
        const files = (await state.list(STATE_FOLDER)).filter((name) => checkpointIdOf(name) <= erasedAt!);
        return await deleteHistory(await requireCheckpoint(state), publishedAt, files, context);
      }
    }
  } finally {
    await request.withdraw();
  }
}

/** Resolves to undefined if a run has started meanwhile. The new checkpoint fences one that is only asleep. */
async function eraseWhileStopped(
  { source }: Pipeline,
  saved: SavedState,
  context: StateContext,
): Promise<StateOutcome | undefined> {
  const { state } = context;
  const [last, earlierFiles] = [await requireCheckpoint(state), await state.list(STATE_FOLDER)];
  if (last.id !== saved.checkpointId) return undefined;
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
  if (!(await createCheckpoint(state, next))) return undefined;
  if ((await checkpointIds(state)).at(-1) !== id) return undefined;
  return deleteHistory(next, id, earlierFiles, context);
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

/** Deletes the checkpoints before `keptFrom`, and those of these state files that the newest checkpoint lacks. */
async function deleteHistory(
  newest: Checkpoint,
  keptFrom: number,
  files: readonly string[],
  { state, log }: StateContext,
): Promise<StateOutcome> {
  const needed = new Set(stateFilesOf(newest.nodes).map(({ name }) => name));
  const older = (await checkpointIds(state)).filter((id) => id < keptFrom);
  const keys = files.filter((name) => !needed.has(name)).map((name) => `${STATE_FOLDER}/${name}`);
  return (await deleteCheckpoints(state, older, log)) && (await deleteUnneeded(state, keys, log))
    ? 'purged'
    : 'denied';
}
