import { TailraceError, unsupported } from '../../base/errors.ts';
import { type Column, displayName, type TableSchema } from '../../cdc/schema.ts';
import {
  type Field,
  KEY_PREFIX,
  KIND_FIELD,
  optionsOf,
  type SchemaFile,
  SEQUENCE_FIELD,
} from './format/metadata.ts';
import type { TableFolder } from './format/table-folder.ts';
import {
  describeType,
  isNullable,
  parseType,
  timestampPrecision,
  typeJson,
  typeText,
} from './format/types.ts';
import {
  BUCKET,
  BUCKET_KEY,
  CHANGELOG_PRODUCER,
  propertyLabel,
  type TableProperties,
  type WriteSettings,
  writeSettings,
} from './options.ts';
import type { Warehouse } from './warehouse.ts';

/** How the changes of one source table go into its Paimon table. */
export interface TablePlan {
  readonly source: TableSchema;
  readonly folder: TableFolder;
  /** The table's newest schema, or the one to create it with. It has the source's columns, in any order. */
  readonly schema: SchemaFile;
  readonly exists: boolean;
  readonly settings: WriteSettings;
  readonly warnings: readonly string[];
}

const RESERVED_COLUMNS = new Set([SEQUENCE_FIELD.name, KIND_FIELD.name, '_LEVEL', '_ROW_ID', 'rowkind']);
const ANOTHER_WAREHOUSE = 'Make the two agree, or write to another warehouse with a new state directory.';

/** Throws if the table cannot be written. It only reads. */
export async function planTable(
  warehouse: Warehouse,
  properties: TableProperties,
  source: TableSchema,
): Promise<TablePlan> {
  const folder = warehouse.folderOf(source);
  for (const column of source.columns) checkColumn(source, column);
  const existing = await folder.latestSchema();
  const warnings = source.table.includes('$')
    ? [
        `${displayName(source)}: Flink and Spark take what follows a $ for a system table, so they will not find it.`,
      ]
    : [];
  let { settings } = properties;
  if (existing) {
    const where = `the Paimon table at ${folder.store.locate()}`;
    checkShape(source, existing, where);
    settings = adoptSettings(properties, existing, where);
    const options = optionsOf(existing);
    const unstored = properties.onlyStored.filter((name) => options.get(name) !== properties.given.get(name));
    if (unstored.length > 0) {
      warnings.push(
        `${unstored.map(propertyLabel).join(', ')}: not stored in ${where}, which exists already.`,
      );
    }
  }
  checkBucketKey(source, settings);
  const schema = existing ?? newSchema(source, properties);
  return { source, folder, schema, exists: existing !== undefined, settings, warnings };
}

function keyNames({ columns, primaryKey }: TableSchema): string[] {
  return primaryKey.map((index) => columns[index]!.name);
}

function checkColumn(source: TableSchema, { name, type }: Column): void {
  if (RESERVED_COLUMNS.has(name) || name.startsWith(KEY_PREFIX)) {
    throw new TailraceError(
      'config',
      `${displayName(source)} has a column ${name}, and Paimon keeps that name for itself. ` +
        'Rename the column, or leave the table out of the pipeline.',
    );
  }
  if ((timestampPrecision(type) ?? 0) > 6) {
    throw unsupported(`${typeText(type)}, in ${displayName(source)}.${name},`, 'Use a precision of up to 6.');
  }
}

function checkBucketKey(source: TableSchema, { bucketKey = [] }: WriteSettings): void {
  const key = keyNames(source);
  if (bucketKey.every((name) => key.includes(name)) && new Set(bucketKey).size === bucketKey.length) return;
  throw new TailraceError(
    'config',
    `${BUCKET_KEY} is "${bucketKey.join()}", but the primary key of ${displayName(source)} is ` +
      `(${key.join(', ')}). Name only columns of the key, each once, or remove the option.`,
  );
}

function newSchema(source: TableSchema, properties: TableProperties): SchemaFile {
  return {
    version: 3,
    id: 0,
    fields: source.columns.map(({ name, type, nullable }, id) => ({
      id,
      name,
      type: typeJson(type, nullable),
    })),
    highestFieldId: source.columns.length - 1,
    partitionKeys: [],
    primaryKeys: keyNames(source),
    options: Object.fromEntries(properties.forNewTable),
    timeMillis: Date.now(),
  };
}

function checkShape(source: TableSchema, existing: SchemaFile, where: string): void {
  if (existing.partitionKeys.length > 0) {
    throw unsupported(
      `Writing to ${where}, which is partitioned by ${existing.partitionKeys.join(', ')},`,
      'Write to another warehouse.',
    );
  }
  const differences: string[] = [];
  const differ = (what: string, inSource: string, inTable: string): void =>
    void differences.push(`${what} is ${inSource} in the source and ${inTable} in Paimon`);

  const [sourceKey, tableKey] = [keyNames(source), existing.primaryKeys];
  if (JSON.stringify(sourceKey) !== JSON.stringify(tableKey)) {
    differ(
      'the primary key',
      `(${sourceKey.join(', ')})`,
      tableKey.length ? `(${tableKey.join(', ')})` : 'absent',
    );
  }
  const fields = new Map(existing.fields.map((field) => [field.name, field]));
  for (const column of source.columns) {
    const field = fields.get(column.name);
    fields.delete(column.name);
    if (field && holds(field, column)) continue;
    const wanted = describeType(typeJson(column.type, column.nullable));
    differ(`column ${column.name}`, wanted, field ? describeType(field.type) : 'absent');
  }
  for (const { name, type } of fields.values()) differ(`column ${name}`, 'absent', describeType(type));
  if (differences.length === 0) return;
  throw new TailraceError(
    'config',
    `${displayName(source)} does not match ${where}: ${differences.join('; ')}. ` +
      'Following a schema change (DDL) is not supported. Name the table in tables.exclude, or write to another ' +
      'warehouse with a new state directory.',
  );
}

function holds(field: Field, column: Column): boolean {
  const type = parseType(field.type);
  return !!type && typeText(type) === typeText(column.type) && (isNullable(field.type) || !column.nullable);
}

function adoptSettings(properties: TableProperties, existing: SchemaFile, where: string): WriteSettings {
  const table = writeSettings(optionsOf(existing), (name) => `In ${where}, the option ${name}`);
  const layout = ({ bucketCount, bucketKey, writesChangelog }: WriteSettings): Record<string, string> => ({
    [BUCKET]: String(bucketCount),
    [BUCKET_KEY]: (bucketKey ?? existing.primaryKeys).join(),
    [CHANGELOG_PRODUCER]: writesChangelog ? 'input' : 'none',
  });
  const wanted = layout(properties.settings);
  for (const [name, actual] of Object.entries(layout(table))) {
    if (!properties.given.has(name) || wanted[name] === actual) continue;
    throw new TailraceError(
      'config',
      `${propertyLabel(name)} is ${wanted[name]}, but it is ${actual} in ${where}. ${ANOTHER_WAREHOUSE}`,
    );
  }
  return properties.applyTo(table);
}
