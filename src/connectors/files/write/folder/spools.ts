import type { Layout } from '../../../../formats/record-encoding.ts';
import type { TimeReport } from './completion.ts';

// What a writer stages for the committer. Checkpoints hold it, so a change of shape needs a new version.

/** One staged file, with the chunks of any number of folders one after another. */
export interface Spool {
  readonly name: string;
  /** When its first and its last record were written. */
  readonly sinceMs: number;
  readonly untilMs: number;
  readonly chunks: readonly { readonly folder: string; readonly bytes: number; readonly partBytes: number }[];
}

export interface StagedSpools {
  /** Version 2 has no `time`. */
  readonly version: 2 | 3;
  readonly layout: Layout;
  readonly frameBytes: number;
  /** Empty if the committer only has to look for parts that are due. */
  readonly spools: readonly Spool[];
  readonly atMs: number;
  /** The writer's input is over. */
  readonly isLast: boolean;
  /** For `_SUCCESS` files. */
  readonly time?: TimeReport;
}
