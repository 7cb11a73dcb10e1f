import { TailraceError } from '../../base/errors.ts';
import { printable, textLine, writeLog } from '../../base/log.ts';
import { formatCount } from '../../base/format.ts';
import { displayName, type Finding, tableId } from '../../cdc/schema.ts';
import { checkLostTables } from '../../connectors/paimon/check.ts';
import { type CheckOccasion, checkPipeline, tryS3Writes } from '../../pipeline/check.ts';
import type { Pipeline } from '../../pipeline/file/pipeline-file.ts';
import { pipelineState } from '../../pipeline/job.ts';
import { readSavedState } from '../../pipeline/saved-state.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { loadPipeline } from '../load-pipeline.ts';
import { EXIT_CODES, reportFailure } from '../report.ts';

const isError = ({ severity }: Finding): boolean => severity === 'error';

export async function check(file: string, flags: { readonly state?: string }): Promise<void> {
  const pipeline = await loadPipeline(file);
  const state = pipelineState(pipeline, flags.state);
  const saved = await readSavedState(state, pipeline.name);
  const { findings, targets } = await checkPipeline(pipeline, state, { saved });
  const tables = targets.map(({ schema }) => schema);
  const ofStorage = findings.some(isError)
    ? []
    : [
        ...(await tryS3Writes(pipeline.sink, state)),
        ...(saved ? await checkLostTables(pipeline.sink, tables, saved) : []),
      ];
  const refusal = report([...findings, ...ofStorage], (level, message) =>
    process.stdout.write(`${textLine(level, message)}\n`),
  );
  if (refusal) return reportFailure(refusal, EXIT_CODES.failure);
  const copies = targets.map(({ schema, sources }) => {
    const [to, from] = [displayName(schema), sources.map(displayName).join(' + ')];
    return from === to ? to : `${from} as ${to}`;
  });
  const count = formatCount(new Set(targets.flatMap(({ sources }) => sources.map(tableId))).size, 'table');
  const summary = copies.length > 0 ? ` It copies ${count}: ${copies.join(', ')}.` : '';
  process.stdout.write(printable(`${file} is ready to run.${summary}\n`));
}

/** The same check, for the commands that go on to use the pipeline. */
export async function requireFit(
  pipeline: Pipeline,
  state: ObjectStore,
  occasion: CheckOccasion,
): Promise<void> {
  const refusal = report((await checkPipeline(pipeline, state, occasion)).findings, writeLog);
  if (refusal) throw refusal;
}

/** Prints every finding and then every fix. Returns an error if any finding is one. */
function report(findings: readonly Finding[], print: typeof writeLog): TailraceError | undefined {
  for (const { severity, message } of findings) print(severity, message);
  const fixes = new Set(findings.flatMap(({ fix = [] }) => fix));
  if (fixes.size > 0)
    print('info', ['', '-- To mend this, run as a MySQL administrator:', ...fixes, ''].join('\n'));
  const errors = findings.filter(isError);
  if (errors.length === 0) return undefined;
  return new TailraceError(
    errors.every(({ interruption }) => interruption) ? 'transient' : 'config',
    `${formatCount(errors.length, 'problem')} must be mended before the pipeline can run.`,
  );
}
