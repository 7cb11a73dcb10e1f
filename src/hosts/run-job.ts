import path from 'node:path';
import { graphOf, type Job } from '../api/job.ts';
import { isTransient, located, messageOf, TailraceError, unsupported, within } from '../base/errors.ts';
import { type Logger, stderrLogger } from '../base/log.ts';
import { pathSegment } from '../base/names.ts';
import { type Duration, formatCount, formatDuration, parseInteger, parseInterval } from '../base/units.ts';
import { backoffMs, pause } from '../base/waiting.ts';
import type { NodeState } from '../runtime/checkpoint.ts';
import { CheckpointLog } from '../runtime/checkpoint-log.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3, openStore, type S3Options } from '../storage/open-store.ts';
import { type AttemptSettings, LocalAttempt } from './local-attempt.ts';

export interface RunOptions {
  /** The folder for checkpoints, local or `s3://bucket/folder`. Defaults to `.tailrace/<job name>`. */
  readonly state?: string;
  /** How to reach a `state` on S3. Defaults to the AWS environment variables, profile or role. */
  readonly s3?: S3Options;
  /** Output becomes visible at each checkpoint. Defaults to `'5s'`. */
  readonly checkpointInterval?: Duration;
  /** Stop once everything that the sources held at the start is published. */
  readonly untilCaughtUp?: boolean;
  /** How many times in a row to restart after a failure that can pass. Defaults to 20. */
  readonly retries?: number;
  /** Aborting it takes a last checkpoint, publishes, and stops. */
  readonly signal?: AbortSignal;
  /** Defaults to standard error. */
  readonly log?: Logger;
}

export interface RunResult {
  /** `finished` if every input ended or caught up; `stopped` if the signal came first. */
  readonly status: 'finished' | 'stopped';
  /** By step, how many records have been late since the state was new. Absent if none has. */
  readonly late?: Readonly<Record<string, number>>;
  /** The same by source, for records whose time was refused. */
  readonly rejected?: Readonly<Record<string, number>>;
}

/** An attempt that lasts this long ends a row of failures, also if its input was quiet. */
const HEALTHY_MS = 15 * 60_000;

const OPTIONS = ['state', 's3', 'checkpointInterval', 'untilCaughtUp', 'retries', 'signal', 'log'];

/** Runs a job, or resumes it from its state. When the promise settles, everything is closed. */
export async function runJob(job: Job, options: RunOptions = {}): Promise<RunResult> {
  const graph = graphOf(job);
  const settings = settingsOf(options);
  const { log, signal } = settings;
  const retries = parseInteger(options.retries ?? 20, 'The number of retries', 0, Number.MAX_SAFE_INTEGER);
  const store = stateStore(graph.name, options.state, options.s3);
  const checkpoints = new CheckpointLog(store, graph);

  for (let failures = 0; ;) {
    let attempt: LocalAttempt | undefined;
    const startedMs = Date.now();
    try {
      const restored = await within(`Job "${graph.name}"`, () => checkpoints.claim());
      log.info(
        `${restored.nodes.size > 0 ? 'Resuming' : 'Starting'} "${graph.name}" with its state in ${store.locate()}. ` +
          `Output becomes visible at each checkpoint, every ${formatDuration(settings.checkpointIntervalMs)}.`,
      );
      attempt = new LocalAttempt(graph, checkpoints, restored, settings);
      const status = (await attempt.run()) ? 'finished' : 'stopped';
      if (status === 'finished') reportWaiting(checkpoints.nodes, log);
      return { status, ...reportStrays(checkpoints.nodes, log) };
    } catch (thrown) {
      const error = (await checkpoints.takeover()) ?? thrown;
      if (!isTransient(error) || signal?.aborted) throw error;
      failures = attempt?.madeProgress || Date.now() - startedMs > HEALTHY_MS ? 1 : failures + 1;
      if (failures > retries) {
        const advice = `Gave up after ${formatCount(failures, 'attempt')}; run again to resume from the last checkpoint.`;
        throw new TailraceError('transient', `${messageOf(error)}\n${advice}`, { cause: error });
      }
      const waitMs = backoffMs(failures);
      log.warn(
        `${messageOf(error)}\nRetry ${failures} of ${retries}, from the last checkpoint, in ${formatDuration(waitMs)}.`,
      );
      await pause(waitMs, signal);
      if (signal?.aborted) return { status: 'stopped', ...reportStrays(checkpoints.nodes, log) };
    }
  }
}

/** Where a job keeps its state. `folder` is what the user gave. */
export function stateStore(job: string, folder: string | undefined, s3?: S3Options): ObjectStore {
  try {
    return openStore(folder ?? path.join('.tailrace', pathSegment(job)), s3);
  } catch (error) {
    throw located(`The state of "${job}"`, error);
  }
}

/** A job that has caught up has not reached the end of time, so its output may look incomplete. */
function reportWaiting(nodes: ReadonlyMap<string, NodeState>, log: Logger): void {
  const ids = [...nodes].flatMap(([id, node]) =>
    node.kind === 'step' && node.progress.waiting ? [`"${id}"`] : [],
  );
  if (ids.length === 0) return;
  log.info(
    `Windows, timers or events of ${ids.join(', ')} wait for event time to move on. They are saved for the next run.`,
  );
}

function reportStrays(nodes: ReadonlyMap<string, NodeState>, log: Logger): Omit<RunResult, 'status'> {
  const counts: { late?: Record<string, number>; rejected?: Record<string, number> } = {};
  for (const [id, node] of nodes) {
    if (node.kind === 'sink') continue;
    const [kind, count] =
      node.kind === 'step'
        ? (['late', node.progress.late] as const)
        : (['rejected', node.time?.rejected] as const);
    if (!count) continue;
    counts[kind] = { ...counts[kind], [id]: count };
    log.info(`"${id}" has had ${formatCount(count, `${kind} record`)} in all.`);
  }
  return counts;
}

function settingsOf(options: RunOptions): AttemptSettings {
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw unsupported(`The option ${unknown} of runJob`, `Its options are ${OPTIONS.join(', ')}.`);
  if (options.s3 !== undefined && !isOnS3(options.state ?? '')) {
    throw new TailraceError(
      'config',
      'runJob has the option s3, but its state is not on S3. Give state as s3://bucket/folder, or leave s3 out.',
    );
  }
  return {
    checkpointIntervalMs: parseInterval(options.checkpointInterval ?? '5s', 'The checkpoint interval'),
    untilCaughtUp: options.untilCaughtUp ?? false,
    signal: options.signal,
    log: options.log ?? stderrLogger,
  };
}
