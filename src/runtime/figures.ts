import type { TimeStanding } from '../operators/time/source-head.ts';

/** What one instance of a node has done in this attempt. It is plain data, as it may come from another thread. */
export interface NodeFigures {
  readonly id: string;
  readonly lane: number;
  /** Records that were combined on their way count as one. */
  readonly recordsIn: number;
  readonly recordsOut: number;
  readonly deadLetters: number;
  /** How long the node has been watched. The next two are parts of it. */
  readonly watchedMs: number;
  /** In the node's own work and waits. A source's reading is not in it. */
  readonly busyMs: number;
  /** Waiting for the nodes behind it. */
  readonly backpressuredMs: number;
  /** For a source with event time. */
  readonly time?: TimeStanding;
  /** For a stateful step. `late` counts from when the state was new. */
  readonly state?: { readonly watermark: number; readonly late: number; readonly entries: number };
  readonly tables?: readonly TableFigures[];
}

export const TABLE_PHASES = ['queued', 'copying', 'following', 'paused', 'dropped'] as const;

/** How far a source has come with one table of a database. */
export interface TableFigures {
  readonly name: string;
  readonly phase: (typeof TABLE_PHASES)[number];
  /** Copied rows and changes, in this attempt. */
  readonly rowsRead: number;
  /** While a copy is under way. The estimate is the server's, and only known for the copies that were due at the start. */
  readonly copy?: { readonly rows: number; readonly estimatedRows: number | undefined };
  /** The age of the oldest change that may not be published yet. */
  readonly lagMs: number;
  readonly schemaChanges: number;
  /** The last few, oldest first. */
  readonly statements: readonly { readonly at: number; readonly text: string }[];
}

/** Follows the tables of a source through reads and checkpoints. */
export interface TableWatch {
  /** The last batch that was read belongs to the next checkpoint. */
  taken(): void;
  /** A checkpoint is cut. Returns what to call once it is published. */
  cut(): () => void;
  figures(): TableFigures[];
}
