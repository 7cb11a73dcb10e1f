import { refusal, stateError } from '../../base/errors.ts';
import type { Logger } from '../../base/log.ts';
import { deleteUnneeded } from '../../storage/clean-up.ts';
import { listNumbered, type SmallStore } from '../../storage/object-store.ts';
import { type Checkpoint, decodeCheckpoint, encodeCheckpoint } from './checkpoint.ts';
import type { StateFileReader } from './step-state.ts';

const FOLDER = 'checkpoints';
const PREFIX = 'checkpoint-';
export const STATE_FOLDER = 'state';
/** The file that makes a folder a savepoint. It is written last. */
export const SAVEPOINT_KEY = 'savepoint';
const keyOf = (id: number): string => `${FOLDER}/${PREFIX}${id}`;

/** Oldest first. */
export function checkpointIds(store: SmallStore): Promise<number[]> {
  return listNumbered(store, FOLDER, PREFIX);
}

/** Resolves to whether that was allowed. */
export function deleteCheckpoints(store: SmallStore, ids: readonly number[], log?: Logger): Promise<boolean> {
  return deleteUnneeded(store, ids.map(keyOf), log);
}

/** The name of a state file starts with the checkpoint for which it was written. */
export function checkpointIdOf(stateFile: string): number {
  return Number.parseInt(stateFile);
}

export interface StateFiles extends StateFileReader {
  writeStateFile(name: string, bytes: Uint8Array): Promise<void>;
}

export function stateFilesIn(store: SmallStore): StateFiles {
  const keyOfFile = (name: string): string => `${STATE_FOLDER}/${name}`;
  return {
    readStateFile: async (name) => ({
      bytes: await store.read(keyOfFile(name)),
      location: store.locate(keyOfFile(name)),
    }),
    writeStateFile: (name, bytes) => store.write(keyOfFile(name), bytes),
  };
}

/** Refuses a savepoint's folder as a state directory, because a run would delete its files. */
export async function refuseSavepointAsState(store: SmallStore): Promise<void> {
  if (!(await store.read(SAVEPOINT_KEY))) return;
  throw refusal(
    `${store.locate()} is a savepoint, and no state directory. Start from it with --from-savepoint.`,
  );
}

/** Writes a checkpoint's file. Resolves to false if its number is taken. */
export function createCheckpoint(store: SmallStore, checkpoint: Checkpoint): Promise<boolean> {
  return store.create(keyOf(checkpoint.id), encodeCheckpoint(checkpoint));
}

/** Oldest first. Only the newest can be resumed. */
export async function retainedCheckpoints(store: SmallStore): Promise<Checkpoint[]> {
  const newest = await newestCheckpoint(store);
  if (!newest) return [];
  const key = keyOf(newest.id - 1);
  const older = await store.read(key);
  return older ? [decodeCheckpoint(older, store.locate(key)), newest] : [newest];
}

/** Reads the newest checkpoint, if there is one. It is safe to call while a job runs. */
export async function newestCheckpoint(store: SmallStore): Promise<Checkpoint | undefined> {
  for (let missing: number | undefined; ;) {
    const id = (await checkpointIds(store)).at(-1);
    if (id === undefined) return undefined;
    const location = store.locate(keyOf(id));
    const file = await store.read(keyOf(id));
    if (!file && id !== missing) {
      // A running job has replaced it since the listing.
      missing = id;
      continue;
    }
    const checkpoint = decodeCheckpoint(file ?? Buffer.alloc(0), location);
    if (checkpoint.id === id) return checkpoint;
    throw stateError(
      `${location} holds checkpoint ${checkpoint.id}, so it was renamed or copied. Put the original file back.`,
    );
  }
}
