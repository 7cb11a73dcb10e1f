import { randomUUID } from 'node:crypto';
import { refusal } from '../../base/errors.ts';
import { stderrLogger } from '../../base/log.ts';
import { tableId, type TableName } from '../../table/schema.ts';
import { variablesIn } from '../../pipeline/variables.ts';
import { pipelineJob, pipelineState, stateOptions } from '../../replication/run/job.ts';
import { readSavedState, type SavedState } from '../../replication/run/saved-state.ts';
import { routedTo, tablesNamed } from '../../replication/run/table-scope.ts';
import { startFromSavepoint } from '../../savepoints/savepoint.ts';
import { openStore } from '../../storage/open-store.ts';
import { loadPipeline } from '../load-pipeline.ts';
import { requireFit } from './check.ts';
import type { Pipeline } from '../../replication/run/pipeline.ts';
import type { RunFlags, Runner } from './run-flags.ts';

/** Runs the job of a pipeline file, once it has passed the check. */
export async function runPipeline(file: string, flags: RunFlags, run: Runner): ReturnType<Runner> {
  const pipeline = await loadPipeline(file);
  const state = pipelineState(pipeline, flags.state);
  // The savepoint is adopted before the check, which requires less of a pipeline that already has state.
  if (flags.fromSavepoint !== undefined)
    await startFromSavepoint(
      openStore(flags.fromSavepoint, pipeline.sink.s3),
      state,
      pipeline.name,
      stderrLogger,
    );
  const saved = await readSavedState(state, pipeline);
  const tables = flags.table && tablesToResync(pipeline, saved, flags.table);
  await requireFit(pipeline, state, { saved, resync: flags.resync && !tables });
  const startOver = flags.resync ? { id: randomUUID(), tables } : undefined;
  const where = {
    ...stateOptions(pipeline, flags.state),
    parallelism: pipeline.parallelism,
    untilCaughtUp: pipeline.isBounded,
  };
  const sent = {
    file: pipeline.file(),
    startOver,
    modules: [...new Set(pipeline.functions.map(({ module }) => module))],
  };
  const result = await run(pipelineJob(pipeline, state, startOver), where, sent, variablesIn(sent.file.text));
  const end = result?.status === 'finished' ? await readSavedState(state, pipeline) : undefined;
  const lines = ((end && pipeline.source.waitingAt?.(end.position.log)) ?? []).flatMap(
    ({ faults }) => faults,
  );
  if (lines.length === 0) return result;
  throw refusal(`${lines.join('\n')}\nThe other tables are published.`);
}

/** A name may be that of the source or of the sink. A merged table is read again from all of its sources. */
function tablesToResync(
  pipeline: Pipeline,
  saved: SavedState | undefined,
  names: readonly string[],
): TableName[] {
  if (!saved)
    throw refusal(
      '--table keeps the position of a state, and there is none. Give --state, or leave --table out.',
    );
  const { log } = saved.position;
  const waiting = pipeline.source.waitingAt?.(log) ?? [];
  const sources = [...log.tables, ...waiting.map(({ name }) => name)].map(({ database, table }) => ({
    database,
    table,
  }));
  const targets = new Set(tablesNamed(names, pipeline, sources, []).map(tableId));
  return sources.filter((source) =>
    routedTo(pipeline, source).some((target) => targets.has(tableId(target))),
  );
}
