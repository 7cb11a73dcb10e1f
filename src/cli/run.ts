import type { Job } from '../api/job.ts';
import { TailraceError, unsupported } from '../base/errors.ts';
import { stderrLogger as log } from '../base/log.ts';
import { parseInteger } from '../base/units.ts';
import { runJob, type RunOptions, type RunResult } from '../hosts/run-job.ts';
import { MAX_LANES } from '../runtime/plan.ts';
import { JOB_FILE, loadJob, PIPELINE_FILE } from './load-job.ts';
import { stopSignal } from './stop-signal.ts';

export interface RunFlags {
  readonly state?: string;
  readonly checkpointInterval?: string;
  readonly untilCaughtUp?: boolean;
  readonly retries?: string;
  readonly parallelism?: string;
  readonly stateBackend?: RunOptions['stateBackend'];
  readonly dropUnclaimedState?: boolean;
  readonly fromSavepoint?: string;
  readonly resync?: boolean;
}

export type Runner = (
  job: Job,
  where: Pick<RunOptions, 'state' | 's3' | 'module' | 'parallelism' | 'fromSavepoint'>,
) => Promise<RunResult>;

export async function run(file: string, flags: RunFlags): Promise<void> {
  const { checkpointInterval, untilCaughtUp, stateBackend, dropUnclaimedState } = flags;
  const parallelism =
    flags.parallelism === undefined
      ? undefined
      : parseInteger(flags.parallelism, '--parallelism', 1, MAX_LANES);
  const retries =
    flags.retries === undefined ? undefined : parseInteger(flags.retries, '--retries', 0, 2 ** 31);
  const { status } = await runFile(file, flags, (job, where) => {
    const signal = stopSignal('Stopping after a last checkpoint.');
    return runJob(job, {
      ...where,
      parallelism: parallelism ?? where.parallelism,
      checkpointInterval,
      untilCaughtUp,
      stateBackend,
      dropUnclaimedState,
      retries,
      signal,
    });
  });
  log.info(status === 'finished' ? 'Finished: everything is published.' : 'Stopped. Run again to resume.');
}

async function runFile(file: string, flags: RunFlags, run: Runner): Promise<RunResult> {
  if (PIPELINE_FILE.test(file)) return (await import('./run-pipeline.ts')).runPipeline(file, flags, run);
  if (!JOB_FILE.test(file))
    throw new TailraceError(
      'config',
      `Cannot run ${file}. Give a job (.ts, .mjs, .js) or a pipeline (.yaml).`,
    );
  if (flags.resync)
    throw unsupported('--resync for a job', 'It reads the tables of a pipeline again; leave it out.');
  return run(await loadJob(file), { state: flags.state, module: file, fromSavepoint: flags.fromSavepoint });
}
