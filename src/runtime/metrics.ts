import type { EventTimeStatus } from '../operators/time/source-head.ts';
import type { TableMetrics } from './contracts/table-watch.ts';

/** What one instance of a node has done in this attempt. It is plain data, as it may come from another thread. */
export interface NodeMetrics {
  readonly id: string;
  readonly lane: number;
  /** Records that were combined on their way count as one. */
  readonly recordsIn: number;
  readonly recordsOut: number;
  readonly deadLetters: number;
  /** How long the node has been measured. `busyMs` and `backpressuredMs` are parts of that time. */
  readonly watchedMs: number;
  /** The time spent in the node's own work and waits, excluding a source's reads. */
  readonly busyMs: number;
  /** The time spent waiting for the nodes downstream. */
  readonly backpressuredMs: number;
  /** For a source with event time. */
  readonly time?: EventTimeStatus;
  /** For a stateful step. `late` counts from when the state was new. */
  readonly state?: { readonly watermark: number; readonly late: number; readonly entries: number };
  readonly tables?: readonly TableMetrics[];
}
