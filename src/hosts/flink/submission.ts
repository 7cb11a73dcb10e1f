import type { AttemptSettings } from '../attempt.ts';

// The payload of a jar is a folder with this description, a job's bundle, and node_modules.

export const [SUBMISSION_FILE, BUNDLE_FILE] = ['submission.json', 'job.mjs'];

/** A pipeline travels as its file. */
export interface SentPipeline {
  readonly file: { readonly path: string; readonly text: string };
  readonly startOver:
    { readonly id: string; readonly tables?: readonly { database: string; table: string }[] } | undefined;
  /** The files of its functions. The bundle exports them in this order, as `modules`. */
  readonly modules: readonly string[];
}

/** What every child is told. It can hold passwords, so it is in no argument and no setting of Flink's. */
export interface Submission extends Pick<
  AttemptSettings,
  'checkpointIntervalMs' | 'untilCaughtUp' | 'backend'
> {
  readonly runId: string;
  /** Where the command ran, which is what the job's relative paths start from. */
  readonly folder: string;
  readonly variables: Readonly<Record<string, string>>;
  readonly state: string | undefined;
  readonly dropsUnclaimed: boolean;
  readonly lanes: number;
  readonly fingerprint: string;
  /** Undefined for a job. */
  readonly pipeline: SentPipeline | undefined;
}

/** A state names the run that holds it, and so the Flink job. */
export const flinkJobId = (runId: string): string => runId.replaceAll('-', '');
