import { formatDuration } from '../base/format.ts';
import type { Monitor } from '../hosts/monitor.ts';

/** A checkpoint passes through every step and sink, so one that takes this long means that something is stuck. */
const STUCK_MS = 10 * 60_000;

/** Undefined for a job that is healthy. */
export function troubleOf({ phase, checkpoints }: Monitor, now: number): string | undefined {
  if (phase === 'retrying') return 'The job has failed, and has taken no checkpoint since.';
  const last = checkpoints.at(-1);
  if (last?.outcome !== 'running' || now - last.startedAt < STUCK_MS) return undefined;
  return `Checkpoint ${last.id} has been running for ${formatDuration(now - last.startedAt)}.`;
}
