import type { Job } from '../../api/job.ts';
import type { SentPipeline } from '../../hosts/flink/submission.ts';
import type { RunOptions } from '../../hosts/run-options.ts';
import type { RunResult } from '../../hosts/run-result.ts';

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
  readonly table?: readonly string[];
  readonly ui?: string;
  readonly uiHost?: readonly string[];
  readonly flink?: string;
  readonly detach?: boolean;
  readonly env?: readonly string[];
}

/** Resolves to undefined if the job is left to run. */
export type Runner = (
  job: Job,
  where: Pick<RunOptions, 'state' | 's3' | 'module' | 'parallelism' | 'fromSavepoint' | 'untilCaughtUp'>,
  pipeline?: SentPipeline,
  variables?: readonly string[],
) => Promise<RunResult | undefined>;
