import { refusal, transientError } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { pause } from '../base/waiting.ts';
import { type Checkpoint, decodeCheckpoint } from '../runtime/checkpoints/checkpoint.ts';
import { ASKER_POLL_MS, patiencePolls, Request } from '../runtime/requests.ts';
import { newestCheckpoint } from '../runtime/checkpoints/state-directory.ts';
import { deleteUnneeded } from '../storage/clean-up.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { savepointKind, type SavepointRequest } from './request-handler.ts';
import { writeSavepoint } from './savepoint.ts';

const PROBE = 'probe';

export interface TakeOptions extends SavepointRequest {
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Asks the job that runs on a state directory for a checkpoint, and copies that to an empty folder. */
export async function takeSavepoint(
  state: ObjectStore,
  folder: ObjectStore,
  options: TakeOptions,
): Promise<Checkpoint> {
  if (`${folder.locate()}/`.startsWith(`${state.locate().replace(/\/$/, '')}/`))
    throw refusal(`${folder.locate()} is inside the state directory. Give a folder outside it.`);
  if ((await folder.list('')).length > 0)
    throw refusal(`${folder.locate()} is not empty. Give each savepoint a new folder.`);
  // A test write finds an unwritable folder before the job has stopped for the savepoint.
  await folder.write(PROBE, Buffer.alloc(0));
  await deleteUnneeded(folder, [PROBE], options.log);
  for (;;) {
    const { runId } = await requireCheckpoint(state);
    const request = new Request<SavepointRequest>(state, savepointKind(runId), options.log);
    try {
      await request.send({ stop: options.stop });
      const result = await resultOf(request, state, options.signal);
      if (options.signal.aborted) throw transientError('Interrupted, so no savepoint is written.');
      const checkpoint = result ?? (await lastOf(runId, state, options));
      if (!checkpoint) continue;
      await writeSavepoint(checkpoint, state, folder);
      warnOfPending(checkpoint, options.log);
      return checkpoint;
    } finally {
      await request.withdraw();
    }
  }
}

/** Has a run take a checkpoint now, and resolves to whether it has. */
export async function askForCheckpoint(
  state: ObjectStore,
  runId: string,
  signal: AbortSignal,
): Promise<boolean> {
  const request = new Request<SavepointRequest>(state, savepointKind(runId));
  await request.send({ stop: false });
  return (await resultOf(request, state, signal).finally(() => request.withdraw())) !== undefined;
}

function warnOfPending({ nodes }: Checkpoint, log: Logger): void {
  for (const [id, node] of nodes) {
    if (node.kind !== 'sink' || node.pending.length === 0) continue;
    log.warn(
      `Sink "${id}" may have output that is staged and not published, so a job that starts from this savepoint needs ` +
        'the same target. For another target, take a savepoint while the job runs or after it has stopped cleanly.',
    );
  }
}

export async function requireCheckpoint(state: ObjectStore): Promise<Checkpoint> {
  const newest = await newestCheckpoint(state);
  if (newest) return newest;
  throw refusal(
    `${state.locate()} holds no checkpoint. Run this where the job runs, or give the job's --state.`,
  );
}

/** Waits for the job's checkpoint. Resolves to undefined if the run stops answering, or the signal is aborted. */
async function resultOf(
  request: Request<SavepointRequest>,
  state: ObjectStore,
  signal: AbortSignal,
): Promise<Checkpoint | undefined> {
  for (let silentPolls = 0; silentPolls < patiencePolls(state);) {
    await pause(ASKER_POLL_MS, signal);
    if (signal.aborted) break;
    silentPolls = (await request.takeAnswer()) ? 0 : silentPolls + 1;
    const result = await request.result();
    if (result) return decodeCheckpoint(result, state.locate());
  }
  return undefined;
}

/** Returns the last checkpoint of a run that does not answer, or undefined if a new run has started and must be asked. */
async function lastOf(
  runId: string,
  state: ObjectStore,
  { stop, log }: TakeOptions,
): Promise<Checkpoint | undefined> {
  const newest = await requireCheckpoint(state);
  if (newest.runId !== runId) return undefined;
  if (stop) {
    throw refusal(
      `No job answers on ${state.locate()}, so no savepoint is written. If it is not running, leave out --stop.`,
    );
  }
  log.info(`No job answers on ${state.locate()}, so the savepoint is of its last checkpoint.`);
  return newest;
}
