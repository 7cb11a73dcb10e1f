import { stateError } from '../../../base/errors.ts';
import type { Snapshot } from '../format/metadata.ts';

/** Positions count rows in the order of `TableReader`, so a change to that order needs a new version. */
const VERSION = 1;

/** How far a table has been read. */
export interface Position {
  readonly version: number;
  /** The time of the table's first schema, which tells it from a later table in the same folder. */
  readonly createdAt: number | undefined;
  /** 0 before the first one. */
  readonly snapshot: number;
  /** Tells the snapshot from one that has taken its id after a rollback. */
  readonly mark: string | undefined;
  /** What of the snapshot is being read. After `done` come the changes of the next one. */
  readonly phase: 'rows' | 'changes' | 'done';
  /** The shards whose rows, or the schemas whose changes, have all been given. */
  readonly shard: number;
  /** How many rows of the shard or schema after those have been given. */
  readonly given: number;
}

/** The start of a phase. A table without a snapshot has nothing to read yet. */
export function positionAt(
  createdAt: number | undefined,
  snapshot: Snapshot | undefined,
  phase: Position['phase'],
): Position {
  const start = {
    version: VERSION,
    createdAt,
    snapshot: snapshot?.id ?? 0,
    mark: snapshot?.deltaManifestList,
  };
  return { ...start, phase: snapshot ? phase : 'done', shard: 0, given: 0 };
}

/** The oldest snapshot that a reader needs to go on from here. */
export function neededSnapshot({ snapshot, phase }: Position): number {
  return phase === 'done' ? snapshot + 1 : snapshot;
}

export function checkPosition(saved: Position): Position {
  if (saved.version === VERSION && typeof saved.phase === 'string') return saved;
  throw stateError(
    'its saved position is from another kind of source, or from a newer Tailrace. ' +
      'Run the job as it was, or use a new state directory.',
  );
}
