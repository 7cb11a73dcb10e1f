import type { Job } from '../api/job.ts';
import { TailraceError } from '../base/errors.ts';
import { printable } from '../base/log.ts';
import { formatCount } from '../base/units.ts';
import { displayName, type Finding } from '../cdc/schema.ts';
import { readPipeline } from '../pipeline/pipeline-file.ts';
import { checkPipeline, pipelineJob } from '../pipeline/pipeline.ts';

export async function check(file: string): Promise<void> {
  const { findings, schemas } = await checkPipeline(await readPipeline(file));
  report(findings, process.stdout);
  const tables =
    schemas.length > 0
      ? ` It copies ${formatCount(schemas.length, 'table')}: ${schemas.map(displayName).join(', ')}.`
      : '';
  process.stdout.write(printable(`${file} is ready to run.${tables}\n`));
}

/** The job of a pipeline file, once it has passed the same check. */
export async function loadPipeline(file: string): Promise<Job> {
  const pipeline = await readPipeline(file);
  report((await checkPipeline(pipeline)).findings, process.stderr);
  return pipelineJob(pipeline);
}

/** Prints every finding and then every fix, and throws if any finding is an error. */
function report(findings: readonly Finding[], output: NodeJS.WriteStream): void {
  const lines = findings.map(({ severity, message }) => `${severity}: ${message}`);
  const fixes = new Set(findings.flatMap(({ fix = [] }) => fix));
  if (fixes.size > 0) lines.push('', '-- To mend this, run as a MySQL administrator:', ...fixes, '');
  for (const line of lines) output.write(`${printable(line)}\n`);
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  if (errors > 0)
    throw new TailraceError(
      'config',
      `${formatCount(errors, 'problem')} must be mended before the pipeline can run.`,
    );
}
