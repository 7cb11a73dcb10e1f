import { explain, TailraceError } from '../base/errors.ts';
import { writeLog } from '../base/log.ts';

/** Prints why a command failed. */
export function reportFailure(error: unknown): void {
  writeLog('error', explain(error), { kind: error instanceof TailraceError ? error.kind : undefined });
  process.exitCode = 1;
}
