import fs from 'node:fs';
import path from 'node:path';
import { zipSync } from 'fflate';
import type { Job } from '../../../api/job.ts';
import {
  isTransient,
  messageOf,
  refusal,
  TailraceError,
  transientError,
  within,
} from '../../../base/errors.ts';
import { formatCount, formatDuration } from '../../../base/format.ts';
import type { Logger } from '../../../base/log.ts';
import { pause } from '../../../base/waiting.ts';
import { newestCheckpoint } from '../../../runtime/checkpoints/state-directory.ts';
import { pollMs, Request } from '../../../runtime/requests.ts';
import { savepointKind, type SavepointRequest } from '../../../savepoints/request-handler.ts';
import type { ObjectStore } from '../../../storage/object-store.ts';
import { adoptSavepoint, planRun } from '../../plan-run.ts';
import type { RunOptions } from '../../run-options.ts';
import { reportResult, type RunResult } from '../../run-result.ts';
import { beginReport, endReport, readFailure, readReport, type RunReport } from '../run-report.ts';
import {
  BUNDLE_FILE,
  flinkJobId,
  type SentPipeline,
  type Submission,
  SUBMISSION_FILE,
} from '../submission.ts';
import { bridgeClasses, findFlinkHome, startLocalFlink } from './bridge.ts';
import { type Bundle, bundleJob, bundleModules } from './bundle.ts';
import { cancelJob, checkCluster, launch, slotsOf } from './cluster.ts';
import { packageFiles } from './packages.ts';
import { type FlinkFailure, FlinkRest, hasEnded, lastCauseOf } from './rest.ts';

interface FlinkOptions {
  /** The address of a cluster's web UI, or `local`. */
  readonly flink: string;
  readonly detach: boolean | undefined;
  /** The names of environment variables to send along. */
  readonly env: readonly string[];
  /** Undefined for a job, which is loaded from its `module`. */
  readonly pipeline: SentPipeline | undefined;
}

/** Submits a job and follows it. Resolves to undefined if the job is detached. */
export async function runOnFlink(
  job: Job,
  options: RunOptions,
  { flink, detach, env, pipeline }: FlinkOptions,
): Promise<RunResult | undefined> {
  if (flink === 'local' && detach)
    throw refusal('--flink local ends with the command. Leave out --detach, or give a cluster.');
  const given = flink === 'local' ? undefined : new FlinkRest(flink);
  const run = planRun(job, options, true);
  const { plan, settings, store, checkpoints } = run;
  const { log, signal, checkpointIntervalMs, untilCaughtUp, resync, backend } = settings;
  const { runId, dropsUnclaimed } = checkpoints;
  const variables = variablesNamed(env);
  const home = await findFlinkHome();
  const bundle = await (pipeline ? bundleModules(pipeline.modules) : bundleJob(options.module as string));
  if (given && bundle) warnOfUnsent(bundle.code, env, log);
  const classes = await bridgeClasses(home, log);
  const submission: Submission = {
    runId,
    dropsUnclaimed,
    checkpointIntervalMs,
    untilCaughtUp,
    resync,
    backend,
    variables,
    pipeline,
    lanes: plan.lanes,
    fingerprint: plan.fingerprint,
    state: options.state,
    folder: process.cwd(),
  };
  const jar = buildJar(classes, submission, bundle);
  const local = given ? undefined : await startLocalFlink(home, classes, slotsOf(plan));
  try {
    const rest = given ?? new FlinkRest(local!.url);
    const last = await within(`Job "${plan.graph.name}"`, () => newestCheckpoint(store));
    const replacedId = last && flinkJobId(last.runId);
    const launching = { jobId: flinkJobId(runId), replacedId, plan, jar, settings };
    await checkCluster(rest, home, launching);
    if (signal?.aborted) return { status: 'stopped' };
    await adoptSavepoint(run, options);
    // This refuses a state that does not fit, and fences any earlier run, wherever that is.
    await within(`Job "${plan.graph.name}"`, () => checkpoints.claim());
    if (replacedId && (await cancelJob(rest, replacedId)))
      log.info('Cancelled the job that ran on this state.');
    await beginReport(store, runId, log);
    await launch(rest, launching);
    log.info(`Submitted "${plan.graph.name}" to Flink: ${rest.url}/#/job/running/${launching.jobId}`);
    if (detach && !signal?.aborted) return undefined;
    const status = await new Follower(rest, store, runId, log).follow(signal, local?.lost);
    await endReport(store, runId);
    return await reportResult(status, (await newestCheckpoint(store))!.nodes, store, log);
  } finally {
    await local?.stop();
  }
}

// A child has its TaskManager's environment, and on top of that the variables that the user has named.

function variablesNamed(names: readonly string[]): Record<string, string> {
  const valueOf = (name: string, index: number): string => {
    if (Object.hasOwn(process.env, name)) return process.env[name]!;
    // What follows an equals sign may be a password.
    const which = name.includes('=') ? `number ${index + 1}` : name;
    throw refusal(
      `--env ${which} does not name a variable that is set here. Set it, and give only its name.`,
    );
  };
  return Object.fromEntries(names.map((name, index) => [name, valueOf(name, index)]));
}

/** Warns of variables that the job reads and --env does not send, since the job would behave differently on the cluster. */
function warnOfUnsent(code: string, sent: readonly string[], log: Logger): void {
  const words = new Set(/\benv\b/.test(code) ? code.replace(/^\/\/#.*/gm, '').match(/\w{2,}/g) : []);
  const unsent = Object.keys(process.env).filter((name) => words.has(name) && !sent.includes(name));
  if (unsent.length === 0) return;
  log.warn(
    `The job names ${unsent.join(', ')}, which it will read from the TaskManagers' environment. ` +
      `To send the values that are set here, add ${unsent.map((name) => `--env ${name}`).join(' ')}.`,
  );
}

const ONLY_FOR_COMMANDS = ['commander', 'fflate', 'jiti', 'rolldown'];

/** Builds the jar in memory, from the bridge's classes and, under payload/, the code that the children run. */
export function buildJar(classes: string, submission: Submission, bundle: Bundle | undefined): Uint8Array {
  const entries: Record<string, Uint8Array> = {
    'META-INF/MANIFEST.MF': Buffer.from('Manifest-Version: 1.0\nMain-Class: tailrace.flink.Bridge\n'),
    [`payload/${SUBMISSION_FILE}`]: Buffer.from(JSON.stringify(submission)),
    ...(bundle && { [`payload/${BUNDLE_FILE}`]: Buffer.from(bundle.code) }),
  };
  for (const name of fs.readdirSync(path.join(classes, 'tailrace/flink')))
    entries[`tailrace/flink/${name}`] = fs.readFileSync(path.join(classes, 'tailrace/flink', name));
  // Any imported package might use Kafka, so a job with packages counts as using it.
  const mayUseKafka = bundle && (bundle.code.includes('tailrace/kafka') || bundle.packages.size > 0);
  const unneeded = [
    ...ONLY_FOR_COMMANDS,
    ...(submission.backend.kind === 'disk' ? [] : ['lmdb']),
    ...(bundle?.code.includes('tailrace/query') ? [] : ['@duckdb/node-api']),
    ...(mayUseKafka ? [] : ['@platformatic/kafka']),
  ];
  for (const [place, file] of packageFiles(bundle?.packages ?? new Map(), unneeded))
    entries[`payload/${place}`] = fs.readFileSync(file);
  return zipSync(entries, { level: 1 });
}

/** Long enough for a standby JobManager to take over. */
const RETRY_FOR_MS = 120_000;
const RESUME = 'Run the command again to resume from the last checkpoint.';
const FAILED_CHECKPOINT =
  "Flink has failed a checkpoint, and its JobManager's log says why. One of over 5 MB needs execution.checkpointing.dir set on the cluster.";

/** Passes on what a run on Flink logs, and why it restarts, until it ends. */
class Follower {
  readonly #jobId: string;
  #shownLines = 0;
  #shownFailureAt = 0;
  #stop: Request<SavepointRequest> | undefined;

  constructor(
    private readonly rest: FlinkRest,
    private readonly state: ObjectStore,
    private readonly runId: string,
    private readonly log: Logger,
  ) {
    this.#jobId = flinkJobId(runId);
  }

  /** Aborting `signal` asks the job to stop. `lost` is aborted, with an error, once Flink is known to be gone. */
  async follow(signal: AbortSignal | undefined, lost?: AbortSignal): Promise<RunResult['status']> {
    for (let silentSince: number | undefined; ; await pause(pollMs(this.state), undefined)) {
      lost?.throwIfAborted();
      if (signal?.aborted && !this.#stop) {
        this.#stop = new Request(this.state, savepointKind(this.runId), this.log);
        await this.#stop.send({ stop: true, isOnlyStop: true });
      }
      const outcome = await this.#poll().catch((error: unknown) => {
        lost?.throwIfAborted();
        if (!isTransient(error)) throw error;
        if (silentSince === undefined)
          this.log.warn(`${messageOf(error)} Trying for ${formatDuration(RETRY_FOR_MS)}.`);
        if (Date.now() - (silentSince ??= Date.now()) < RETRY_FOR_MS) return 'silent' as const;
        throw transientError(`${messageOf(error)} The job may still run. ${RESUME}`);
      });
      if (outcome !== 'silent') silentSince = undefined;
      if (outcome === 'silent' || outcome === undefined) continue;
      await this.#stop?.withdraw();
      if (outcome instanceof Error) throw outcome;
      return outcome;
    }
  }

  /** Polls Flink once. Resolves to undefined while the job runs. */
  async #poll(): Promise<RunResult['status'] | TailraceError | undefined> {
    const state = await this.rest.stateOf(this.#jobId);
    const report = await readReport(this.state, this.runId);
    this.#show(report);
    if (state === undefined)
      return transientError(`Flink no longer knows the job, so its JobManager has restarted. ${RESUME}`);
    if (state === 'FINISHED' && report.status) return report.status;
    if (state === 'CANCELED' || state === 'FINISHED')
      return new TailraceError('fenced', `The job was cancelled, or another run has replaced it. ${RESUME}`);
    const job = await this.rest.job(this.#jobId);
    const failures = await this.rest.failuresOf(this.#jobId);
    // Flink caches these answers, so the state is read again. The last failure of an ending job causes no restart.
    const states = [job?.state, await this.rest.stateOf(this.#jobId)];
    const isEnding = states.some((it) => it === 'FAILING' || hasEnded(it));
    const hasFailed = job?.state === 'FAILED' && failures.length > 0;
    const shownAt = this.#shownFailureAt;
    for (const failure of isEnding ? failures.slice(0, -1) : failures) this.#showRestart(failure);
    if (hasFailed) return finalFailure(failures.at(-1)!);
    // A job that keeps restarting would never see the stop request, so it is cancelled.
    const isRestarting = state === 'RESTARTING' || this.#shownFailureAt > shownAt;
    return this.#stop && isRestarting && (await cancelJob(this.rest, this.#jobId)) ? 'stopped' : undefined;
  }

  #show({ logged, lines }: RunReport): void {
    const missed = logged - this.#shownLines - lines.length;
    if (missed > 0)
      this.log.warn(`${formatCount(missed, 'line')} came too fast, and are only in the TaskManager's log.`);
    for (const { level, message } of lines.slice(Math.max(0, -missed))) this.log[level](message);
    this.#shownLines = Math.max(this.#shownLines, logged);
  }

  #showRestart(failure: FlinkFailure): void {
    if (failure.timestamp <= this.#shownFailureAt) return;
    this.#shownFailureAt = failure.timestamp;
    this.log.warn(`${causeOf(failure).message}\nFlink restarts the job from its last checkpoint.`);
  }
}

function causeOf({ stacktrace }: FlinkFailure): ReturnType<typeof readFailure> {
  if (stacktrace.includes('tolerable failure threshold')) return { message: FAILED_CHECKPOINT };
  const ofChild = /tailrace\.flink\.JobFailure: ([^]*)/.exec(stacktrace)?.[1]!.trimEnd();
  return readFailure(ofChild ?? lastCauseOf(stacktrace));
}

function finalFailure(failure: FlinkFailure): TailraceError {
  const { message, kind = 'state' } = causeOf(failure);
  if (failure.stacktrace.includes('SuppressRestartsException')) return new TailraceError(kind, message);
  return transientError(`${message}\nFlink has no retries left. ${RESUME}`);
}
