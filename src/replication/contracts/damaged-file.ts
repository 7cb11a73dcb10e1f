import { TailraceError } from '../../base/errors.ts';

/** A file of a table cannot be read. */
export class DamagedFile extends TailraceError {
  /** `isRepairable` if new data files would mend the table. */
  constructor(
    readonly fault: string,
    remedy: string,
    readonly isRepairable: boolean,
  ) {
    super('data', `${fault}. ${remedy}`);
  }
}

/** The result, or undefined if a file that it needs is damaged or gone. */
export function unlessDamaged<T>(reading: Promise<T>): Promise<T | undefined> {
  return reading.catch((error: unknown) =>
    error instanceof DamagedFile ? undefined : Promise.reject(error),
  );
}
