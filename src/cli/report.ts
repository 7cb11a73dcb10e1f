import { inspect } from 'node:util';
import { TailraceError, withRemedy } from '../base/errors.ts';
import { printable } from '../base/log.ts';

/** Prints why a command failed. A stack is shown only for the user's own code, or for a fault in ours. */
export function reportFailure(error: unknown): void {
  const explained = error instanceof TailraceError || (error instanceof Error && 'syscall' in error);
  const lines = [`error: ${explained ? withRemedy(error) : inspect(error)}`];
  if (error instanceof TailraceError && error.kind === 'user' && error.cause instanceof Error) {
    lines.push(error.cause.stack ?? '');
  }
  process.stderr.write(`${printable(lines.join('\n'))}\n`);
  process.exitCode = 1;
}
