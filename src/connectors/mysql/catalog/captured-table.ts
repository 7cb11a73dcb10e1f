import { TailraceError } from '../../../base/errors.ts';
import { type ColumnType, displayName, type TableSchema } from '../../../cdc/schema.ts';
import { type CaptureOptions, START_AGAIN } from '../options.ts';
import type { Charsets, Transcode } from '../values/charsets.ts';
import type { Misfits } from '../values/misfits.ts';
import { type ColumnDefinition, hasText, type TableDefinition } from './definition.ts';
import { mapColumn } from './type-mapping.ts';

/** Where one column's values go. The snapshot and the binlog decode into the same targets. */
export interface ColumnTarget {
  /** `database.table.column`. */
  readonly label: string;
  readonly column: ColumnDefinition;
  readonly type: ColumnType;
  /** Undefined where the bytes are kept as they are. */
  readonly transcode: Transcode | undefined;
  readonly compactJson: boolean;
  /** Reports a value that `type` cannot hold, and what is written in its place. */
  misfit(outcome: string): void;
}

export interface CapturedTable {
  readonly definition: TableDefinition;
  readonly schema: TableSchema;
  readonly targets: readonly ColumnTarget[];
}

export function schemaOf(definition: TableDefinition, options: CaptureOptions): TableSchema {
  const { database, table } = definition;
  const primaryKey = definition.key.map((part) => part.column);
  const commentOf = ({ comment }: { comment?: string }): { comment?: string } =>
    options.includeComments && comment !== undefined ? { comment } : {};
  const columns = definition.columns.map((column, index) => ({
    ...mapColumn(column, {
      key: primaryKey.includes(index),
      lossless: options.losslessColumns.some((pattern) => pattern.matches(database, table, column.name)),
      tinyint1AsBoolean: options.tinyint1AsBoolean,
      forObjects: options.forObjects,
    }),
    ...commentOf(column),
  }));
  return { database, table, columns, primaryKey, ...commentOf(definition) };
}

export function captureTable(
  definition: TableDefinition,
  options: CaptureOptions,
  charsets: Charsets,
  misfits: Misfits,
): CapturedTable {
  const schema = schemaOf(definition, options);
  const targets = definition.columns.map((column, index): ColumnTarget => {
    const label = `${displayName(definition)}.${column.name}`;
    const { type } = schema.columns[index]!;
    return {
      label,
      column,
      type,
      transcode:
        hasText(column) && type.name !== 'BYTES' ? charsets.transcoder(column.charset, label) : undefined,
      compactJson: column.kind === 'json' && options.compactJson === true,
      misfit(outcome) {
        if (!schema.primaryKey.includes(index)) return misfits.report(label, outcome);
        throw new TailraceError(
          'data',
          `The key column ${label} holds ${column.charset} bytes that have no Unicode character of their own, so two ` +
            `keys could become one. Name the column in ${options.names.lossless} to keep the bytes, and ${START_AGAIN}.`,
        );
      },
    };
  });
  return { definition, schema, targets };
}
