import { codeOf, explain, isTransient, TailraceError } from '../base/errors.ts';
import type { Finding } from './schema.ts';

/** Runs a check. If that is refused, the refusal is its finding. A fault in our own code is passed on. */
export async function findingsOf(check: () => Promise<readonly Finding[] | void>): Promise<Finding[]> {
  try {
    return [...((await check()) ?? [])];
  } catch (error) {
    if (!(error instanceof TailraceError) && !codeOf(error)) throw error;
    return [
      { severity: 'error', message: explain(error), ...(isTransient(error) && { interruption: error }) },
    ];
  }
}
