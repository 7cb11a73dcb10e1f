import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { workerData } from 'node:worker_threads';
import { graphOf, type Job } from '../api/job.ts';
import { located, messageOf, TailraceError, unsupported, within } from '../base/errors.ts';
import { type Logger, stderrLogger } from '../base/log.ts';
import { pathSegment } from '../base/names.ts';
import { type Duration, formatCount, parseInteger, parseInterval } from '../base/units.ts';
import { show } from '../base/user-code.ts';
import type { NodeState } from '../runtime/checkpoint.ts';
import { CheckpointLog } from '../runtime/checkpoint-log.ts';
import { labelOf } from '../runtime/graph.ts';
import { MAX_LANES, Plan, whySingle } from '../runtime/plan.ts';
import { SavepointDesk } from '../savepoints/desk.ts';
import { startFromSavepoint } from '../savepoints/savepoint.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { isOnS3, openStore, type S3Options } from '../storage/open-store.ts';
import { type RunSettings, supervise } from './supervisor.ts';
import { type JobFile, jobFileAt, systemPlatform, type WorkerData } from './threads.ts';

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
  /** How many threads run the job, this one included. Defaults to 1. */
  readonly parallelism?: number;
  /** For a parallelism above 1: the file whose default export is the job. Each worker thread imports it. */
  readonly module?: string | URL;
  /** Where keyed state lives while the job runs. Defaults to `'heap'`. */
  readonly stateBackend?: 'heap' | 'disk';
  /** Drop saved state that the job no longer has a place for, and do not refuse it. */
  readonly dropUnclaimedState?: boolean;
  /** The folder of a savepoint to start from. A state that was started from it resumes as usual. */
  readonly fromSavepoint?: string;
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

const OPTIONS =
  `state s3 checkpointInterval untilCaughtUp retries parallelism module stateBackend dropUnclaimedState
  fromSavepoint signal log`.split(/\s+/);

/** Runs a job, or resumes it from its state. When the promise settles, everything is closed. */
export async function runJob(job: Job, options: RunOptions = {}): Promise<RunResult> {
  const graph = graphOf(job);
  checkOptions(options);
  const plan = new Plan(graph, parseInteger(options.parallelism ?? 1, 'The parallelism', 1, MAX_LANES));
  const settings = settingsOf(options, plan);
  const { log } = settings;
  const onDrop = (what: string): void => log.warn(`The job no longer has ${what}, whose state is dropped.`);
  const store = stateStore(graph.name, options.state, options.s3);
  const checkpoints = new CheckpointLog(store, graph, options.dropUnclaimedState ? onDrop : undefined);
  reportSingles(plan, log);
  const { fromSavepoint } = options;
  if (fromSavepoint !== undefined)
    await within(`Job "${graph.name}"`, () =>
      startFromSavepoint(openStore(fromSavepoint, options.s3), store, graph.name, log),
    );
  const status = await superviseWithDesk(plan, checkpoints, new SavepointDesk(store, checkpoints), settings);
  if (status === 'finished') reportWaiting(checkpoints.nodes, log);
  return { status, ...reportStrays(checkpoints.nodes, log) };
}

async function superviseWithDesk(
  plan: Plan,
  checkpoints: CheckpointLog,
  savepoints: SavepointDesk,
  settings: RunSettings,
): Promise<RunResult['status']> {
  const [stopper, ended] = [new AbortController(), new AbortController()];
  if (settings.signal?.aborted) stopper.abort();
  settings.signal?.addEventListener('abort', () => stopper.abort(), { signal: ended.signal });
  const watching = savepoints.watch(() => {
    if (!stopper.signal.aborted) settings.log.info('Stopping with a savepoint.');
    stopper.abort();
  }, ended.signal);
  try {
    const status = await supervise(plan, checkpoints, { ...settings, signal: stopper.signal, savepoints });
    // A stop during a restore, or between attempts, takes no checkpoint of its own.
    if (checkpoints.last)
      await within('The savepoint', () => savepoints.serve(savepoints.waiting(true), checkpoints.nodes));
    return status;
  } finally {
    ended.abort();
    await watching;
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

function reportSingles({ graph, lanes }: Plan, log: Logger): void {
  for (const node of lanes > 1 ? graph.nodes : [])
    if (whySingle(node)) log.info(`${labelOf(node)} has ${whySingle(node)}, so it runs on one thread.`);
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

function checkOptions(options: RunOptions): void {
  if ((workerData as Partial<WorkerData> | null)?.tailraceLane !== undefined) {
    throw new TailraceError(
      'config',
      'it calls runJob, and each worker thread imports it. Keep the job in a file of its own, and call runJob from another.',
    );
  }
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw unsupported(`The option ${unknown} of runJob`, `Its options are ${OPTIONS.join(', ')}.`);
  if (options.s3 !== undefined && ![options.state, options.fromSavepoint].some((it) => isOnS3(it ?? ''))) {
    throw new TailraceError(
      'config',
      'runJob has the option s3, but its state is not on S3. Give state as s3://bucket/folder, or leave s3 out.',
    );
  }
}

function settingsOf(options: RunOptions, plan: Plan): RunSettings {
  const { stateBackend: kind = 'heap' } = options;
  if (kind !== 'heap' && kind !== 'disk')
    throw new TailraceError('config', `The state backend is ${show(kind)}. Give heap or disk.`);
  return {
    checkpointIntervalMs: parseInterval(options.checkpointInterval ?? '5s', 'The checkpoint interval'),
    untilCaughtUp: options.untilCaughtUp ?? false,
    retries: parseInteger(options.retries ?? 20, 'The number of retries', 0, Number.MAX_SAFE_INTEGER),
    backend: { kind },
    signal: options.signal,
    log: options.log ?? stderrLogger,
    platform: systemPlatform(plan.isSpread ? jobFileOf(options.module) : undefined),
  };
}

function jobFileOf(module: RunOptions['module']): JobFile {
  const remedy =
    "Give runJob the file that exports the job as its default: module: new URL('./job.js', import.meta.url).";
  if (module === undefined)
    throw new TailraceError('config', `Each worker thread has to import the job. ${remedy}`);
  try {
    return jobFileAt(/^file:/.test(String(module)) ? fileURLToPath(module) : path.resolve(module as string));
  } catch (error) {
    throw new TailraceError('config', `Cannot open the module of the job (${messageOf(error)}). ${remedy}`);
  }
}
