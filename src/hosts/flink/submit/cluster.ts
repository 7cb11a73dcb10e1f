import { messageOf, refusal } from '../../../base/errors.ts';
import { formatCount, formatSize } from '../../../base/format.ts';
import { backoffMs, pause } from '../../../base/waiting.ts';
import { MAX_LANES, type Plan } from '../../../runtime/plan.ts';
import type { RunSettings } from '../../supervisor.ts';
import { leaderStageOf, operatorsOf } from '../layout.ts';
import { type FlinkHome, requireSameFlink } from './flink-home.ts';
import { type FlinkRest, hasEnded } from './rest.ts';

const POLL_MS = 100;
/** Flink resets its count of failures when the job has run for this long, plus two checkpoints, without one. */
const HEALTHY_MS = 120_000;
const DEFAULT_UPLOAD_BYTES = 100 * 2 ** 20;

export interface Launch {
  readonly jobId: string;
  readonly plan: Plan;
  readonly jar: Uint8Array;
  readonly settings: Pick<RunSettings, 'checkpointIntervalMs' | 'retries' | 'log'>;
}

export const slotsOf = (plan: Plan): number =>
  Math.max(...operatorsOf(plan).map(({ parallelism }) => parallelism));

/** Refuses a cluster that cannot run the job. `replacedId` is the job that will make way, if it still runs. */
export async function requireFitCluster(
  rest: FlinkRest,
  home: FlinkHome,
  { plan, jar }: Launch,
  replacedId: string | undefined,
): Promise<void> {
  const about = await rest.get<{ 'flink-version'?: string; features?: Record<string, boolean> }>('/config');
  if (!about['flink-version'])
    throw refusal(`${rest.url} is no Flink. Give --flink the address of Flink's web UI.`);
  requireSameFlink(home, about['flink-version']);
  if (!about.features?.['web-submit'])
    throw refusal(`${rest.url} takes no jobs. Use a session cluster with web.submit.enable: true.`);
  const settings = await rest.get<{ key: string; value: string }[]>('/jobmanager/config');
  const setting = (name: string): string | undefined => settings.find(({ key }) => key === name)?.value;
  const uploadBytes = Number(setting('rest.server.max-content-length') ?? DEFAULT_UPLOAD_BYTES);
  if (jar.length > uploadBytes) {
    throw refusal(
      `The job and its packages take ${formatSize(jar.length)}, and ${rest.url} accepts ${formatSize(uploadBytes)}. ` +
        'Raise its rest.server.max-content-length.',
    );
  }
  // Kubernetes and YARN start TaskManagers on demand, so their free slots need no check.
  if (!/kubernetes|yarn/.test(setting('execution.target') ?? ''))
    await requireSlots(rest, slotsOf(plan), replacedId);
}

async function requireSlots(rest: FlinkRest, needed: number, replacedId: string | undefined): Promise<void> {
  type Overview = Record<'slots-available' | 'slots-total' | 'jobs-running', number>;
  const overview = await rest.get<Overview>('/overview');
  const replaced = replacedId && (await isRunning(rest, replacedId)) ? await rest.job(replacedId) : undefined;
  const freed = Math.max(0, ...(replaced?.vertices ?? []).map(({ parallelism }) => parallelism));
  // A job that has ended gives its slots back a moment later.
  const isAlone = overview['jobs-running'] <= (replaced ? 1 : 0);
  const free = isAlone ? overview['slots-total'] : overview['slots-available'] + freed;
  if (free >= needed) return;
  throw refusal(
    `The job needs ${formatCount(needed, 'slot')}, and ${rest.url} has ${free} free. Add TaskManagers, or lower --parallelism.`,
  );
}

export async function launch(rest: FlinkRest, { jobId, plan, jar, settings }: Launch): Promise<void> {
  const form = new FormData();
  form.set(
    'jarfile',
    new Blob([jar as Uint8Array<ArrayBuffer>], { type: 'application/x-java-archive' }),
    'tailrace.jar',
  );
  const { filename } = await rest.send<{ filename: string }>('POST', '/jars/upload', form);
  const path = `/jars/${encodeURIComponent(filename.split('/').at(-1)!)}`;
  const operators = operatorsOf(plan).flatMap(({ name, parallelism, inputs }) => [
    name,
    parallelism,
    inputs.join(),
  ]);
  try {
    await rest.send('POST', `${path}/run`, {
      jobId,
      programArgsList: [leaderStageOf(plan), ...operators].map(String),
      flinkConfiguration: flinkSettings(plan, settings),
    });
  } finally {
    // The uploaded jar is deleted: the job has its own copy, and anyone could start the job again from this one.
    await rest.send('DELETE', path).catch((error: unknown) => {
      settings.log.warn(`${messageOf(error)} Delete tailrace.jar under Submit New Job in its web UI.`);
    });
  }
}

/** Returns whether it was running. Resolves when it has ended. */
export async function cancelJob(rest: FlinkRest, jobId: string): Promise<boolean> {
  if (!(await isRunning(rest, jobId))) return false;
  await rest.send('PATCH', `/jobs/${jobId}?mode=cancel`).catch(async (error: unknown) => {
    if (await isRunning(rest, jobId)) throw error;
  });
  while (await isRunning(rest, jobId)) await pause(POLL_MS, undefined);
  return true;
}

async function isRunning(rest: FlinkRest, jobId: string): Promise<boolean> {
  const state = await rest.stateOf(jobId);
  return state !== undefined && !hasEnded(state);
}

/** Returns the Flink settings that the bridge relies on, which override the cluster's defaults. */
function flinkSettings(
  plan: Plan,
  { checkpointIntervalMs, retries }: Launch['settings'],
): Record<string, string> {
  const checkpointing = {
    interval: `${Math.max(10, Math.ceil(checkpointIntervalMs))} ms`,
    mode: 'EXACTLY_ONCE',
    'min-pause': '0 ms',
    'max-concurrent-checkpoints': 1,
    'tolerable-failed-checkpoints': 0,
    // As without Flink, a checkpoint waits for a transaction of any length.
    timeout: '365 d',
    'unaligned.enabled': false,
    'checkpoints-after-tasks-finish': false,
    'externalized-checkpoint-retention': 'NO_EXTERNALIZED_CHECKPOINTS',
  };
  const restarts = {
    'attempts-before-reset-backoff': Math.min(retries, 2 ** 31 - 1),
    'initial-backoff': `${backoffMs(1)} ms`,
    'max-backoff': `${backoffMs(Infinity)} ms`,
    'backoff-multiplier': 2,
    'reset-backoff-threshold': `${HEALTHY_MS + 2 * Math.ceil(checkpointIntervalMs)} ms`,
  };
  const under = (prefix: string, values: object): [string, unknown][] =>
    Object.entries(values).map(([key, value]) => [`${prefix}.${key}`, value]);
  const all = [
    ...under('execution', { 'runtime-mode': 'STREAMING', 'buffer-timeout.interval': '10 ms' }),
    ...under('execution.checkpointing', checkpointing),
    ...under('pipeline', {
      name: plan.graph.name,
      'max-parallelism': MAX_LANES,
      'operator-chaining.enabled': true,
      'object-reuse': true,
    }),
    ...under('restart-strategy', { type: retries > 0 ? 'exponential-delay' : 'disable' }),
    ...under('restart-strategy.exponential-delay', restarts),
    ...under('state.backend', { type: 'hashmap' }),
  ];
  return Object.fromEntries(all.map(([key, value]) => [key, String(value)]));
}
