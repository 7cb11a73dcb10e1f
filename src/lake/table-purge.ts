import type { TailraceError } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import type { TableReceipt } from '../replication/contracts/staged.ts';
import type { ObjectInfo, ObjectStore } from '../storage/object-store.ts';

/** What a table has beside its present rows. */
export interface TableHistory {
  readonly snapshots: number;
  /** The time of the oldest of them. */
  readonly sinceMs: number | undefined;
  readonly hasChangelog: boolean;
  readonly tags: readonly string[];
  readonly remnants: readonly Remnant[];
}

/** Something that has old values, and that a purge does not remove. */
export type Remnant =
  | { readonly kind: 'branch'; readonly name: string }
  /** It was made after the purge had listed the tags, or may not be deleted. */
  | { readonly kind: 'tag'; readonly name: string }
  /** `location` is that of the file by which it keeps snapshots from expiring. */
  | { readonly kind: 'reader'; readonly location: string; readonly modifiedMs: number }
  /** Their expiry has failed. */
  | { readonly kind: 'snapshots' }
  /** The table's properties forbid deleting its files. */
  | { readonly kind: 'protected' }
  /** The pipeline no longer writes the table, so deletions in the source do not reach it. */
  | { readonly kind: 'unfollowed' }
  /** A copy or resync is under way, or the table is halted. */
  | { readonly kind: 'incomplete' }
  /** The files of a commit that the last checkpoint has pending. */
  | { readonly kind: 'pending' }
  | {
      readonly kind: 'files';
      readonly why: 'foreign' | 'maybe-staged' | 'denied';
      readonly locations: readonly string[];
    }
  | { readonly kind: 'failure'; readonly error: TailraceError };

export interface PurgeContext {
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** What the pipeline's state knows of the table. */
  readonly receipt: TableReceipt | undefined;
}

/** A format's part in `tailrace purge`, in the order of the calls. The table's writer may go on meanwhile. */
export interface TablePurge {
  readonly store: ObjectStore;
  /** Tailrace merges none of the table's files while another process has a lease under this key. */
  readonly leaseKey: string;
  history(): Promise<TableHistory>;
  /** Commits a snapshot whose files, manifests and indexes know of no row or column that is gone by now. */
  rewrite(context: PurgeContext): Promise<void>;
  /** Removes these tags, and the snapshots before that one. It can be repeated until nothing is in the way. */
  expire(tags: readonly string[], context: PurgeContext): Promise<Remnant[]>;
  /** Those that the table does not need. One that is `foreign` may belong to a commit that another engine is making. */
  unusedOf(objects: readonly ObjectInfo[]): Promise<(ObjectInfo & { readonly isForeign: boolean })[]>;
}
