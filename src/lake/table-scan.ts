import type { ColumnStats } from '../formats/parquet/column-stats.ts';
import type { WantedColumn } from '../formats/parquet/file-reader.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { Column } from '../table/schema.ts';
import type { CheckpointRecord } from './checkpoint-record.ts';
import type { PositionsByFile } from './positions.ts';

/** Which state of a table to read. */
export interface ScanChoice {
  /** It counts only for a table that has it. */
  readonly tag?: string;
  /** Commits after the recorded checkpoint of the table's writer are left out. */
  readonly records: readonly CheckpointRecord[];
}

/** One state of a table, described so that any reader of Parquet can give its rows. */
export interface TableScan {
  readonly store: ObjectStore;
  readonly columns: readonly Column[];
  readonly isOfTag: boolean;
  /** That of the table's writer. */
  readonly record: CheckpointRecord | undefined;
  /** The indexes of the columns by which records replace each other. */
  readonly key: readonly number[];
  files(): Promise<ScanFile[]>;
  /** By the `key` of each of these files that has any. */
  deletedRows(files: readonly ScanFile[]): Promise<PositionsByFile>;
}

export interface ScanFile {
  /** In the table's store. */
  readonly key: string;
  readonly size: number;
  readonly rowCount: number;
  /** How to find each column of the table in it. One that it lacks is NULL. */
  readonly columns: readonly (WantedColumn | undefined)[];
  /** The least and the greatest value of a column, as far as they are known. */
  boundsOf(column: number): Pick<ColumnStats, 'type' | 'min' | 'max'> | undefined;
  /** Present if it has records of deleted rows, or shares keys with other files. */
  readonly merge?: MergeRole;
}

/** Of a key's records in the files of one group, the one with the highest sequence number counts. */
export interface MergeRole {
  readonly group: number;
  /** Whether it can have a newer record of a key than another file. */
  readonly mayReplace: boolean;
  readonly sequence: WantedColumn;
  /** It holds the row kinds of a `ChangeBatch`. */
  readonly kind: WantedColumn;
}
