import { formatDuration } from '../base/format.ts';
import type { Monitor } from '../hosts/monitor.ts';

/** A checkpoint passes through every step and sink, so one that takes this long means that something is stuck. */
const STUCK_MS = 10 * 60_000;

/** Returns why a job is not healthy, or undefined. */
export function troubleOf({ phase, checkpoints, run, advancedAt }: Monitor, now: number): string | undefined {
  if (phase === 'retrying') return 'The job has failed, and has taken no checkpoint since.';
  const last = checkpoints.at(-1);
  if (last?.outcome === 'running')
    return now - last.startedAt < STUCK_MS
      ? undefined
      : `Checkpoint ${last.id} has been running for ${formatDuration(now - last.startedAt)}.`;
  if (phase !== 'running') return undefined;
  const overdueMs = now - advancedAt - run!.checkpointIntervalMs;
  return overdueMs < STUCK_MS ? undefined : `The next checkpoint is ${formatDuration(overdueMs)} overdue.`;
}
