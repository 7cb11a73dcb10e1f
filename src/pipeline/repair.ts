import { TailraceError } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { pause } from '../base/waiting.ts';
import { sourcesOf } from '../cdc/routing/router.ts';
import { tableId, type TableName } from '../cdc/schema.ts';
import { upgradePosition } from '../connectors/mysql/read/position.ts';
import { memoriesOf } from '../connectors/paimon/audit/warehouse-view.ts';
import { runJob } from '../hosts/run-job.ts';
import { ASKER_POLL_MS, patiencePolls } from '../runtime/requests.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import { pipelineJob, stateOptions } from './job.ts';
import { requestResync } from './requests.ts';
import { readSavedState, type SavedState } from './saved-state.ts';

export interface RepairContext {
  readonly state: ObjectStore;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Has these tables of the sink filled again: by the running pipeline, or else by a run of its own. Resolves when that is published. */
export async function repair(
  pipeline: Pipeline,
  tables: readonly TableName[],
  context: RepairContext,
): Promise<void> {
  const { state, log, signal } = context;
  const routing = (await readSavedState(state, pipeline.name))?.position.routing;
  const request = await requestResync(
    state,
    tables.flatMap((table) => sourcesOf(table, routing)),
  );
  try {
    let [silentPolls, isAnswered] = [0, false];
    /** The first checkpoint that has the whole repair. */
    let doneAt: number | undefined;
    for (; !signal.aborted; await pause(ASKER_POLL_MS, signal)) {
      const saved = await readSavedState(state, pipeline.name);
      if (saved && hasResynced(saved, request.id, tables)) doneAt ??= saved.checkpointId;
      silentPolls = (await request.takeAnswer()) ? 0 : silentPolls + 1;
      if (silentPolls === 0 && !isAnswered) log.info('The running pipeline has taken up the repair.');
      isAnswered ||= silentPolls === 0;
      if (doneAt !== undefined && saved!.firstPending > doneAt) return;
      if (silentPolls < patiencePolls(state)) continue;
      // Being wrong about that only fences the one that runs.
      log.info('The pipeline is not running, so it is run until the repair is published.');
      if (await runUntilCaughtUp(pipeline, context)) return;
      [silentPolls, isAnswered] = [0, false];
    }
    throw new TailraceError(
      'transient',
      'Interrupted. A repair that the pipeline has begun goes on when it runs.',
    );
  } finally {
    await request.withdraw();
  }
}

function hasResynced(saved: SavedState, requestId: string, tables: readonly TableName[]): boolean {
  const memories = memoriesOf(saved);
  return (
    upgradePosition(saved.position).served.includes(requestId) &&
    tables.every((name) => memories.get(tableId(name))?.complete ?? true)
  );
}

/** False if it was stopped, or another run took over, which then goes on with the repair. */
async function runUntilCaughtUp(pipeline: Pipeline, { state, log, signal }: RepairContext): Promise<boolean> {
  try {
    const { parallelism } = pipeline;
    const options = {
      ...stateOptions(pipeline, state.locate()),
      parallelism,
      untilCaughtUp: true,
      log,
      signal,
    };
    return (await runJob(pipelineJob(pipeline, state), options)).status === 'finished';
  } catch (error) {
    if (error instanceof TailraceError && error.kind === 'fenced') return false;
    throw error;
  }
}
