import { workerData } from 'node:worker_threads';
import { refusal, unsupported } from '../base/errors.ts';
import { type Logger, stderrLogger } from '../base/log.ts';
import { type Duration, parseInteger, parseInterval } from '../base/units.ts';
import { show } from '../base/user-code.ts';
import { isOnS3, type S3Options } from '../storage/open-store.ts';
import type { RunSettings } from './supervisor.ts';
import type { WorkerData } from './lanes/threads.ts';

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

const OPTIONS =
  `state s3 checkpointInterval untilCaughtUp retries parallelism module stateBackend dropUnclaimedState
  fromSavepoint signal log`.split(/\s+/);

export function checkRunOptions(options: RunOptions): void {
  if ((workerData as Partial<WorkerData> | null)?.tailraceLane !== undefined) {
    throw refusal(
      'it calls runJob, and each worker thread imports it. Keep the job in a file of its own, and call runJob from another.',
    );
  }
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw unsupported(`The option ${unknown} of runJob`, `Its options are ${OPTIONS.join(', ')}.`);
  if (options.s3 !== undefined && ![options.state, options.fromSavepoint].some((it) => isOnS3(it ?? ''))) {
    throw refusal(
      'runJob has the option s3, but its state is not on S3. Give state as s3://bucket/folder, or leave s3 out.',
    );
  }
}

export function settingsOf(options: RunOptions): Omit<RunSettings, 'platform'> {
  const { stateBackend: kind = 'heap' } = options;
  if (kind !== 'heap' && kind !== 'disk')
    throw refusal(`The state backend is ${show(kind)}. Give heap or disk.`);
  return {
    checkpointIntervalMs: parseInterval(options.checkpointInterval ?? '5s', 'The checkpoint interval'),
    untilCaughtUp: options.untilCaughtUp ?? false,
    retries: parseInteger(options.retries ?? 20, 'The number of retries', 0, Number.MAX_SAFE_INTEGER),
    backend: { kind },
    signal: options.signal,
    log: options.log ?? stderrLogger,
  };
}
