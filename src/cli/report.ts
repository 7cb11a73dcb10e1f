import { explain } from '../base/errors.ts';
import { printable } from '../base/log.ts';

/** Prints why a command failed. */
export function reportFailure(error: unknown): void {
  process.stderr.write(`error: ${printable(explain(error))}\n`);
  process.exitCode = 1;
}
