import { sumOf } from '../../base/collections.ts';
import { ChangeBatch } from '../../table/change-batch.ts';
import type { TableName, TableSchema } from '../../table/schema.ts';
import type { CopyReason } from './copy-reason.ts';

/** The record type of a change stream. Events travel in order with the rows of their table. */
export type ChangeEvent = ChangeBatch | TableEvent;

export type TableEvent = Definition | Notice;

/** The table has this schema from here on. */
export interface Definition {
  readonly kind: 'define';
  readonly table: TableSchema;
  /** For each column, its name until now; undefined for a new one. If absent, columns are matched by name. */
  readonly formerNames?: readonly (string | undefined)[];
  /** The DDL that caused it, ready to quote. */
  readonly statement?: string;
  /**
   * Present if a copy begins. Every row of the table is then sent, mixed with the later changes, up
   * to a `copied` or any other notice. A row that is not sent is gone. Another beginning starts the copy over.
   */
  readonly copy?: CopyCause;
  /**
   * A column has met a value that needs a wider type: in the log, where this may be inside a transaction, or in a copy.
   * Without a `copy`, the target converts the values that it has.
   */
  readonly widenedBy?: 'log' | 'copy';
}

/** A source sets only `reason`, `lostRows`, `changedColumns` and `hasUnloggedDdl`, and passes on the causes that it is given. */
export interface CopyCause {
  /** Absent for the first copy, and for a table that was just created. */
  readonly reason?: CopyReason;
  /** DDL removed rows, which counts as truncating the table. */
  readonly lostRows?: boolean;
  /** Those rows went with one of several merged tables, which was dropped or is no longer selected. */
  readonly lostBy?: 'drop' | 'selection';
  /** The rows that were kept of a table that was not selected are covered by this copy. */
  readonly releasesKept?: boolean;
  /** Present if it is known that the rows are as before, but for their values in these columns. */
  readonly changedColumns?: readonly string[];
  /**
   * Only some of the merged tables are read, so a row that is not sent stays. A copy that is under way goes on,
   * and one `copied` ends both.
   */
  readonly isPartial?: boolean;
  /** The source's table was altered by DDL that its log lacks, so rows and values may have been destroyed. */
  readonly hasUnloggedDdl?: boolean;
  /** The user asked to make the target equal to the source, whatever has happened to either. */
  readonly takesOver?: boolean;
  /** `verify` has found a difference, or a damaged file. */
  readonly isRepair?: boolean;
  /** The behaviour has become `mirror`, and this copy makes up for all that the one before withheld. */
  readonly startsMirroring?: boolean;
}

/**
 * - `copied`: the copy is complete.
 * - `pause`: changes to the table are left out from here on, until a copy begins.
 * - `missing`: the source lacks the table. No statement dropped it, so this may be the wrong server.
 */
export interface Notice {
  readonly kind: 'copied' | 'pause' | 'truncate' | 'drop' | 'missing';
  readonly table: TableName;
  readonly statement?: string;
  /** For a drop that an earlier behaviour withheld. */
  readonly startsMirroring?: boolean;
}

/** DDL has given a table the rows or the columns of another. Neither need be selected. */
export interface Derivation {
  readonly from: TableName;
  readonly to: TableName;
  /** Columns that were renamed on the way: by its name in `to`, the name that each had at first. */
  readonly renamed?: ReadonlyMap<string, string>;
}

export function endsTable({ kind }: TableEvent): boolean {
  return kind === 'drop' || kind === 'missing';
}

/** Whether the sink is to accept its table as it is, whoever has changed it. */
export function takesOver(event: TableEvent): boolean {
  return event.kind === 'define' ? event.copy?.takesOver === true : event.kind === 'missing';
}

/** Whether the copy makes the target equal to the source, whatever was withheld from it before. */
export function catchesUp(copy: CopyCause | undefined): boolean {
  return copy?.takesOver === true || copy?.startsMirroring === true;
}

/** How many rows some records of a change stream hold. */
export function countRows(events: readonly unknown[]): number {
  return sumOf(events, (event) =>
    event instanceof ChangeBatch && event.role !== 'ahead' ? event.length : 0,
  );
}
