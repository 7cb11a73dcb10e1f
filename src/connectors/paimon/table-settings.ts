import { refusal, unsupported } from '../../base/errors.ts';
import type { Finding, FindingKind } from '../../replication/contracts/findings.ts';
import { displayName, type TableSchema } from '../../table/schema.ts';
import { optionsOf, type SchemaFile, trimmedKey } from './format/metadata.ts';
import type { TableFolder } from './format/table-folder.ts';
import {
  BUCKET,
  BUCKET_KEY,
  CHANGELOG_PRODUCER,
  DELETION_VECTORS,
  POSTPONED,
  type TableProperties,
  type WriteSettings,
  writeSettings,
} from './options.ts';
import { type UpkeepSettings, upkeepSettings } from './upkeep-settings.ts';

// Compares the options that a table has stored with those that the user gave.

const ANOTHER_WAREHOUSE = 'Make the two agree, or write to another folder with a new state directory.';
const TO_FIXED_BUCKETS = `Paimon cannot change that in place, so migrate it:
  1. Stop its writer.
  2. In Flink or Spark, create a table with the same columns, 'bucket' = '4', and any partition columns in its key.
  3. Copy the rows with INSERT INTO, drop the old table, and rename the new one.
If the source still has every row, it is enough to move the table's folder away.`;

/** Options by which a table asks work of its writer that we do not do. */
const UNSERVED =
  /^(tag\.automatic-creation|partition\.expiration-time|full-compaction\.delta-commits|compaction\.optimization-interval|metadata\.iceberg\.storage)$/;

/** Throws if we cannot write to a table with these options, or they are not the ones that the user gave. */
export function requireWritableTable(
  folder: TableFolder,
  properties: TableProperties,
  schema: SchemaFile,
): void {
  const outside = schema.partitionKeys.filter((name) => !schema.primaryKeys.includes(name));
  if (schema.primaryKeys.length > 0 && outside.length > 0) {
    throw unsupported(
      `Writing to ${folder.label}, which is partitioned by ${outside.join(', ')} outside its primary key,`,
      `It needs the partition columns in its key. ${TO_FIXED_BUCKETS}`,
    );
  }
  const layout = (settings: WriteSettings): Record<string, string> => ({
    [BUCKET]: String(settings.bucketCount),
    [BUCKET_KEY]: (settings.bucketKey ?? trimmedKey(schema)).join(),
    [CHANGELOG_PRODUCER]: settings.changelogProducer,
    [DELETION_VECTORS]: String(settings.hasDeletionVectors),
  });
  const wanted = layout(properties.settings);
  for (const [name, actual] of Object.entries(layout(settingsOf(folder, properties, schema)))) {
    if (!properties.given.has(name) || wanted[name] === actual) continue;
    // The option is for all tables, and DDL may have taken its columns from the key of this one.
    const isOutdated =
      schema.id > 0 && properties.settings.bucketKey?.some((column) => !schema.primaryKeys.includes(column));
    if (name === BUCKET_KEY && isOutdated) continue;
    throw refusal(
      `${properties.label(name)} is ${wanted[name]}, but it is ${actual} in ${folder.label}. ${ANOTHER_WAREHOUSE}`,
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
    tuning.has(name) ? properties.label(name) : `In ${folder.label}, the option ${name}`;
  const hasKey = schema.primaryKeys.length > 0;
  if (options.get(BUCKET) === POSTPONED)
    throw unsupported(`Writing to ${folder.label}, which has postponed buckets,`, TO_FIXED_BUCKETS);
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
): Finding[] {
  const warnings: Finding[] = [];
  const warn = (kind: FindingKind, message: string): void =>
    void warnings.push({ severity: 'warning', kind, subject: displayName(source), message });
  if (source.table.includes('$')) {
    warn(
      'system-table-name',
      `${displayName(source)}: Flink and Spark take what follows a $ for a system table, so they will not find it.`,
    );
  }
  const unserved = Object.keys(existing?.options ?? {}).filter(
    (name) => UNSERVED.test(name) && !properties.given.has(name),
  );
  if (unserved.length > 0)
    warn('unserved-options', `${folder.label} has ${unserved.join(', ')}. Tailrace does not act on that.`);
  const options = existing ? optionsOf(existing) : properties.given;
  const unstored = properties.onlyStored.filter((name) => options.get(name) !== properties.given.get(name));
  if (unstored.length > 0) {
    warn(
      'unstored-options',
      `${unstored.map(properties.label).join(', ')}: not stored in ${folder.label}, which exists already.`,
    );
  }
  return warnings;
}
