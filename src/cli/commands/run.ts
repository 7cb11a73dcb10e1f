import { refusal, unsupported } from '../../base/errors.ts';
import { stderrLogger as log } from '../../base/log.ts';
import { parseInteger } from '../../base/units.ts';
import type { Monitor } from '../../hosts/monitor.ts';
import { runMonitored } from '../../hosts/run-job.ts';
import { MAX_LANES } from '../../runtime/plan.ts';
import { parseAddress } from '../../ui/address.ts';
import { JOB_FILE, loadJob, PIPELINE_FILE } from '../load-job.ts';
import { stopSignal } from '../stop-signal.ts';
import type { RunFlags, Runner } from './run-flags.ts';

const ENDINGS = {
  finished: 'Finished: everything is published.',
  stopped: 'Stopped. Run again to resume.',
  detached: 'It runs on. End it with tailrace savepoint --stop, or with tailrace cancel.',
};

export async function run(file: string, flags: RunFlags): Promise<void> {
  checkFlags(flags);
  if (flags.ui === undefined) return runToEnd(file, flags, undefined);
  const address = parseAddress(flags.ui, flags.uiHost ?? []);
  const { withDashboard } = await import('../../ui/server.ts');
  await withDashboard(address, log, (monitor) => runToEnd(file, flags, monitor));
}

function checkFlags({ flink, detach, env, ui, uiHost, resync, table }: RunFlags): void {
  if (table && !resync) throw refusal('--table chooses the tables of a resync. Add --resync.');
  if (flink === undefined && (detach || env))
    throw refusal(
      `${detach ? '--detach' : '--env'} is for a job on a cluster. Add --flink with its address.`,
    );
  if (ui === undefined && uiHost) throw refusal('--ui-host is for the dashboard. Add --ui with a port.');
  if (ui !== undefined && flink !== undefined)
    throw unsupported('--ui with --flink', "Flink's web UI shows the job, with Tailrace's metrics.");
}

async function runToEnd(file: string, flags: RunFlags, monitor: Monitor | undefined): Promise<void> {
  const {
    checkpointInterval,
    untilCaughtUp,
    stateBackend,
    dropUnclaimedState,
    flink,
    detach,
    env = [],
  } = flags;
  const parallelism =
    flags.parallelism === undefined
      ? undefined
      : parseInteger(flags.parallelism, '--parallelism', 1, MAX_LANES);
  const retries =
    flags.retries === undefined ? undefined : parseInteger(flags.retries, '--retries', 0, 2 ** 31);
  const result = await runFile(file, flags, async (job, where, pipeline, variables = []) => {
    const options = {
      ...where,
      parallelism: parallelism ?? where.parallelism,
      checkpointInterval,
      untilCaughtUp: untilCaughtUp || where.untilCaughtUp,
      stateBackend,
      dropUnclaimedState,
      retries,
      signal: stopSignal('Stopping after a last checkpoint.'),
    };
    if (flink === undefined) return runMonitored(job, options, monitor);
    const { runOnFlink } = await import('../../hosts/flink/submit/run-on-flink.ts');
    return runOnFlink(job, options, { flink, detach, env: [...env, ...variables], pipeline });
  });
  log.info(ENDINGS[result?.status ?? 'detached']);
}

async function runFile(file: string, flags: RunFlags, run: Runner): ReturnType<Runner> {
  if (PIPELINE_FILE.test(file)) return (await import('./run-pipeline.ts')).runPipeline(file, flags, run);
  if (!JOB_FILE.test(file))
    throw refusal(`Cannot run ${file}. Give a job (.ts, .mjs, .js) or a pipeline (.yaml).`);
  if (flags.resync)
    throw unsupported('--resync for a job', 'It reads the tables of a pipeline again; leave it out.');
  return run(await loadJob(file), { state: flags.state, module: file, fromSavepoint: flags.fromSavepoint });
}
