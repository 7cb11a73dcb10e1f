import { TailraceError, unsupported } from '../../base/errors.ts';
import { evolve, type Evolved } from '../../cdc/evolution.ts';
import { displayName, type TableSchema } from '../../cdc/schema.ts';
import type { Definition } from '../../cdc/table-event.ts';
import { newTarget } from '../../cdc/target-schema.ts';
import type { Verdicts } from '../../cdc/verdicts.ts';
import { optionsOf, type SchemaFile, standsFor, trimmedKey } from './format/metadata.ts';
import type { TableFolder } from './format/table-folder.ts';
import {
  BUCKET,
  BUCKET_KEY,
  CHANGELOG_PRODUCER,
  floatingBuckets,
  type TableProperties,
  type WriteSettings,
  writeSettings,
} from './options.ts';
import {
  partitionColumns,
  type PartitionKeys,
  withPartitionKey,
  withStoredLengths,
} from './partition-key.ts';
import { claimComments, firstSchema, nextSchema, targetOf } from './table-schema.ts';
import { type UpkeepSettings, upkeepSettings } from './upkeep/settings.ts';

/** What a Paimon table must become to take the rows of a definition. */
export interface TablePlan extends Evolved {
  /** The schema that it has, if that will do. */
  readonly schema: SchemaFile;
  /** The source's schema, with the partition columns in its key. */
  readonly source: TableSchema;
}

/** What the user asks of the tables. */
export interface TableWishes {
  readonly properties: TableProperties;
  readonly partitionKeys: PartitionKeys;
}

const ANOTHER_WAREHOUSE = 'Make the two agree, or write to another warehouse with a new state directory.';
const TO_FIXED_BUCKETS = `Paimon cannot change that in place, so migrate it:
  1. Stop its writer.
  2. In Flink or Spark, create a table with the same columns, 'bucket' = '4', and any partition columns in its key.
  3. Copy the rows with INSERT INTO, drop the old table, and rename the new one.
If the source still has every row, it is enough to move the table's folder out of the warehouse.`;

/** Options by which a table asks work of its writer that we do not do. */
const UNSERVED =
  /^(tag\.automatic-creation|partition\.expiration-time|full-compaction\.delta-commits|compaction\.optimization-interval|metadata\.iceberg\.storage)$/;

/** Throws if the table cannot take them. `before` is the source's schema that the table has followed so far. */
export function planTable(
  existing: SchemaFile | undefined,
  before: TableSchema | undefined,
  definition: Definition,
  { properties, partitionKeys }: TableWishes,
  verdicts: Verdicts,
): TablePlan {
  const partition = partitionColumns(definition.table, partitionKeys, existing);
  const keyed = withPartitionKey(definition.table, partition, existing);
  // With a copy on its way, the table can be emptied and get the new type.
  const source =
    existing && !definition.copy
      ? withStoredLengths(keyed, existing, (it) => verdicts.withheld.push(it))
      : keyed;
  if (existing) {
    const evolved = evolve(targetOf(source, existing), before, { ...definition, table: source }, verdicts);
    const next = claimComments(nextSchema(existing, evolved.target, evolved.rebuilt), source);
    if (existing.options[BUCKET_KEY] && !next.options[BUCKET_KEY])
      verdicts.require(`do without ${BUCKET_KEY}`);
    return { ...evolved, source, schema: standsFor(existing, next) ? existing : next };
  }
  const withholder = verdicts.policy.withholder('create.table');
  if (withholder) {
    throw verdicts.refusal(
      `Paimon has no such table, and ${withholder} withholds create.table`,
      'Create it there, or name it in tables.exclude.',
    );
  }
  const target = newTarget(source);
  return {
    target,
    rebuilt: false,
    unfilled: [],
    source,
    schema: claimComments(firstSchema(target, partition, properties.for(source).forNewTable), source),
  };
}

/** Throws if we cannot write to a table with these options, or they are not the ones that the user gave. */
export function requireWritableTable(
  folder: TableFolder,
  properties: TableProperties,
  schema: SchemaFile,
): void {
  const where = placeOf(folder);
  const outside = schema.partitionKeys.filter((name) => !schema.primaryKeys.includes(name));
  if (schema.primaryKeys.length > 0 && outside.length > 0) {
    throw unsupported(
      `Writing to ${where}, which is partitioned by ${outside.join(', ')} outside its primary key,`,
      `It needs the partition columns in its key. ${TO_FIXED_BUCKETS}`,
    );
  }
  const layout = ({ bucketCount, bucketKey, writesChangelog }: WriteSettings): Record<string, string> => ({
    [BUCKET]: String(bucketCount),
    [BUCKET_KEY]: (bucketKey ?? trimmedKey(schema)).join(),
    [CHANGELOG_PRODUCER]: writesChangelog ? 'input' : 'none',
  });
  const wanted = layout(properties.settings);
  for (const [name, actual] of Object.entries(layout(settingsOf(folder, properties, schema)))) {
    if (!properties.given.has(name) || wanted[name] === actual) continue;
    // The option is for all tables, and DDL may have taken its columns from the key of this one.
    const isOutdated =
      schema.id > 0 && properties.settings.bucketKey?.some((column) => !schema.primaryKeys.includes(column));
    if (name === BUCKET_KEY && isOutdated) continue;
    throw new TailraceError(
      'config',
      `${properties.label(name)} is ${wanted[name]}, but it is ${actual} in ${where}. ${ANOTHER_WAREHOUSE}`,
    );
  }
}

export function settingsOf(
  folder: TableFolder,
  properties: TableProperties,
  schema: SchemaFile,
): WriteSettings & UpkeepSettings {
  const { tuning } = properties;
  const options = new Map([...optionsOf(schema), ...tuning]);
  const label = (name: string): string =>
    tuning.has(name) ? properties.label(name) : `In ${placeOf(folder)}, the option ${name}`;
  const hasKey = schema.primaryKeys.length > 0;
  const mode = hasKey && floatingBuckets(options.get(BUCKET));
  if (mode) throw unsupported(`Writing to ${placeOf(folder)}, which has ${mode} buckets,`, TO_FIXED_BUCKETS);
  return {
    ...writeSettings(options, label, hasKey, true),
    ...upkeepSettings((name) => options.get(name), label, hasKey),
    partitionKeys: schema.partitionKeys,
  };
}

export function tableWarnings(
  source: TableSchema,
  folder: TableFolder,
  properties: TableProperties,
  existing: SchemaFile | undefined,
): string[] {
  const warnings = [];
  if (source.table.includes('$')) {
    warnings.push(
      `${displayName(source)}: Flink and Spark take what follows a $ for a system table, so they will not find it.`,
    );
  }
  const unserved = Object.keys(existing?.options ?? {}).filter(
    (name) => UNSERVED.test(name) && !properties.given.has(name),
  );
  if (unserved.length > 0)
    warnings.push(`${placeOf(folder)} has ${unserved.join(', ')}. Tailrace does not act on that.`);
  const options = existing ? optionsOf(existing) : properties.given;
  const unstored = properties.onlyStored.filter((name) => options.get(name) !== properties.given.get(name));
  if (unstored.length > 0) {
    warnings.push(
      `${unstored.map(properties.label).join(', ')}: not stored in ${placeOf(folder)}, which exists already.`,
    );
  }
  return warnings;
}

function placeOf(folder: TableFolder): string {
  return `the Paimon table at ${folder.store.locate()}`;
}
