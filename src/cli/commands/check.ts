import { formatCount } from '../../base/format.ts';
import { writeLog } from '../../base/log.ts';
import type { PlannedTarget } from '../../replication/routing/check-rules.ts';
import { displayName, tableId } from '../../table/schema.ts';
import { sqlComment } from '../fix-script.ts';
import { type PipelineOccasion, checkPipeline } from '../../replication/run/check.ts';
import { pipelineState } from '../../replication/run/job.ts';
import { readSavedState } from '../../replication/run/saved-state.ts';
import { tryStart } from '../../replication/run/trial-start.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { isError, reportFindings } from '../findings.ts';
import { loadPipeline } from '../load-pipeline.ts';
import { EXIT_CODES, reportFailure } from '../report.ts';
import type { Pipeline } from '../../replication/run/pipeline.ts';

const TO_RUN = 'the pipeline can run';

/** Standard output gets nothing but SQL, so that it can be piped to `mysql`. */
const printSql = (script: string): void => void process.stdout.write(`${script}\n`);

export async function check(file: string, flags: { readonly state?: string }): Promise<void> {
  const pipeline = await loadPipeline(file);
  const state = pipelineState(pipeline, flags.state);
  const saved = await readSavedState(state, pipeline);
  const { findings, targets } = await checkPipeline(pipeline, state, { saved });
  const tables = targets.map(({ schema }) => schema);
  const ofStart = findings.some(isError) ? [] : await tryStart(pipeline, state, tables);
  const refusal = reportFindings([...findings, ...ofStart], TO_RUN, printSql);
  if (refusal) return reportFailure(refusal, EXIT_CODES.failure);
  printSql(sqlComment(`${file} is ready to run.${summaryOf(targets)}`));
}

/** The same check, for the commands that go on to use the pipeline. They meet the faults of a start by themselves. */
export async function requireFit(
  pipeline: Pipeline,
  state: ObjectStore,
  occasion: PipelineOccasion,
  goal = TO_RUN,
): Promise<void> {
  const { findings } = await checkPipeline(pipeline, state, occasion);
  const refusal = reportFindings(findings, goal, (script) => writeLog('info', `\n${script}\n`));
  if (refusal) throw refusal;
}

function summaryOf(targets: readonly PlannedTarget[]): string {
  const copies = targets.map(({ schema, sources }) => {
    const [to, from] = [displayName(schema), sources.map(displayName).join(' + ')];
    return from === to ? to : `${from} as ${to}`;
  });
  const count = formatCount(new Set(targets.flatMap(({ sources }) => sources.map(tableId))).size, 'table');
  return copies.length > 0 ? ` It copies ${count}: ${copies.join(', ')}.` : '';
}
