import type { Job } from '../api/job.ts';
import { TailraceError } from '../base/errors.ts';
import { stderrLogger as log } from '../base/log.ts';
import { parseInteger } from '../base/units.ts';
import { runJob } from '../hosts/run-job.ts';
import { loadJob } from './load-job.ts';

export interface RunFlags {
  readonly state?: string;
  readonly checkpointInterval?: string;
  readonly untilCaughtUp?: boolean;
  readonly retries?: string;
}

export async function run(file: string, flags: RunFlags): Promise<void> {
  const { state, checkpointInterval, untilCaughtUp } = flags;
  const retries =
    flags.retries === undefined ? undefined : parseInteger(flags.retries, '--retries', 0, 2 ** 31);
  const job = await load(file);
  const { status } = await runJob(job, {
    state,
    checkpointInterval,
    untilCaughtUp,
    retries,
    signal: stopSignal(),
  });
  log.info(status === 'finished' ? 'Finished: everything is published.' : 'Stopped. Run again to resume.');
}

async function load(file: string): Promise<Job> {
  if (/\.[cm]?[jt]s$/.test(file)) return loadJob(file);
  if (/\.ya?ml$/i.test(file)) return (await import('./check.ts')).loadPipeline(file);
  throw new TailraceError('config', `Cannot run ${file}. Give a job (.ts, .mjs, .js) or a pipeline (.yaml).`);
}

/** Aborted by the first Ctrl-C or SIGTERM. The second one ends the process, which loses nothing either. */
function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ['SIGINT', 'SIGTERM']) {
    process.on(name, () => {
      if (stop.signal.aborted) process.exit(130);
      log.info('Stopping after a last checkpoint. Interrupt again to exit at once.');
      stop.abort();
    });
  }
  return stop.signal;
}
