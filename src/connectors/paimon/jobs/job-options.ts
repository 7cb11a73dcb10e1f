import * as v from 'valibot';
import { refusal } from '../../../base/errors.ts';
import {
  type EntriesFor,
  flag,
  interval,
  optionsObject,
  parseOptions,
  textMatching,
  unchecked,
} from '../../../base/option-schema.ts';
import type { Duration } from '../../../base/units.ts';
import type { Columns } from '../../../lake/jobs/row-types.ts';
import {
  columnList,
  columnNames,
  columnTypes,
  declaredSchema,
  TABLE_OPTIONS,
  type TableOptions,
  textValues,
} from '../../../lake/jobs/table-options.ts';
import { openStore, type S3Options } from '../../../storage/open-store.ts';
import type { Column, TableSchema } from '../../../table/schema.ts';
import { newTarget } from '../../../table/target-schema.ts';
import { canPartition } from '../format/partitions.ts';
import { TableFolder } from '../format/table-folder.ts';
import { TableProperties } from '../options.ts';
import { withPartitionKey } from '../partition-key.ts';
import { firstSchema, requireFreeName } from '../table-schema.ts';

export interface WriteOptions<
  Given extends Columns,
  Key extends keyof Given,
  TakesChanges extends boolean,
> extends TableOptions<Given, Key, TakesChanges> {
  readonly partitionBy?: readonly (keyof NoInfer<Given>)[];
  /** Paimon's table options, such as `bucket`. */
  readonly options?: Readonly<Record<string, string | number | boolean>>;
}

export interface ReadOptions<Given extends Columns | undefined> {
  /** The columns to read, which are checked against the table. Defaults to all, without types. */
  readonly columns?: Given;
  /** Keeps every engine from expiring the snapshots that the job has yet to read. */
  readonly consumerId?: string;
  /** How often to look for a new snapshot. Defaults to 1 s. */
  readonly pollInterval?: Duration;
  /** Warn and go on, when rows were overwritten or truncated without a changelog. */
  readonly skipOverwrites?: boolean;
  readonly s3?: S3Options;
}

export interface SinkSettings extends Pick<v.InferOutput<typeof WRITE_OPTIONS>, 'changes' | 'takeOver'> {
  readonly folder: TableFolder;
  readonly schema: TableSchema;
  readonly partitionBy: readonly string[];
  readonly properties: TableProperties;
}

export type SourceSettings = v.InferOutput<typeof READ_OPTIONS> & { readonly folder: TableFolder };

const WRITE_OPTIONS = optionsObject({
  ...TABLE_OPTIONS,
  partitionBy: columnNames,
  options: v.optional(textValues('{ bucket: 8 }'), {}),
} satisfies EntriesFor<WriteOptions<Columns, never, boolean>>);

const READ_OPTIONS = optionsObject({
  columns: v.optional(columnTypes),
  // Tailrace's own consumers use that prefix.
  consumerId: v.optional(
    textMatching(
      /^(?!tailrace-)[\w-]{1,100}$/,
      'up to 100 letters, digits, _ and -, which do not start with "tailrace-"',
    ),
  ),
  pollInterval: v.optional(interval, '1s'),
  skipOverwrites: v.optional(flag, false),
  s3: unchecked<S3Options>(),
} satisfies EntriesFor<ReadOptions<undefined>>);

export function sinkSettings(tableDir: unknown, given: unknown): SinkSettings {
  const options = parseOptions(WRITE_OPTIONS, given, 'its second argument');
  const folder = folderAt(tableDir, options.s3);
  const schema = declaredSchema(folder.name, options);
  const key = schema.primaryKey.map((index) => schema.columns[index]!);
  const partition = columnList(options.partitionBy, 'partitionBy', schema.columns);
  checkLayout(schema.columns, key, partition);
  const partitionBy = partition.map(({ name }) => name);
  const label = (name: string): string => `options['${name}']`;
  const properties = new TableProperties(options.options, key.length > 0, label);
  // Check Paimon's rules for a schema now, so that a fault does not wait for the first checkpoint.
  for (const { name } of schema.columns) requireFreeName(schema, name, 'Rename the column.');
  const target = newTarget(withPartitionKey(schema, partitionBy, undefined));
  firstSchema(target, partitionBy, properties.forNewTable);
  return { ...options, folder, schema, partitionBy, properties };
}

export function sourceSettings(tableDir: unknown, given: unknown = {}): SourceSettings {
  const options = parseOptions(READ_OPTIONS, given, 'its second argument');
  return { ...options, folder: folderAt(tableDir, options.s3) };
}

function folderAt(tableDir: unknown, s3: S3Options | undefined): TableFolder {
  if (typeof tableDir === 'string') return new TableFolder(openStore(tableDir, s3));
  throw refusal(
    "its first argument is not text. Give the table's folder, such as 'warehouse/shop.db/orders'.",
  );
}

function checkLayout(columns: readonly Column[], key: readonly Column[], partition: readonly Column[]): void {
  for (const column of partition) {
    if (!canPartition(column.type))
      throw refusal(
        `partitionBy has ${column.name}. Choose a column of text, whole numbers, decimals or dates.`,
      );
    if (key.length > 0 && !key.includes(column)) {
      throw refusal(
        `partitionBy has ${column.name}, and Paimon finds a key only within its partition. Add it to primaryKey.`,
      );
    }
  }
  if (partition.length === columns.length)
    throw refusal('partitionBy has every column, so files would have no content. Leave one out.');
}
