export const TABLE_PHASES = ['queued', 'copying', 'following', 'paused', 'dropped'] as const;

/** How far a source has come with one table of a database. */
export interface TableMetrics {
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
  metrics(): TableMetrics[];
}
