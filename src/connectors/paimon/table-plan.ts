import { TailraceError, unsupported } from '../../base/errors.ts';
import { evolve, type Evolved } from '../../cdc/evolution.ts';
import { displayName, type TableSchema } from '../../cdc/schema.ts';
import type { Definition } from '../../cdc/table-event.ts';
import { newTarget } from '../../cdc/target-schema.ts';
import type { Verdicts } from '../../cdc/verdicts.ts';
import { optionsOf, sameLayout, type SchemaFile } from './format/metadata.ts';
import type { TableFolder } from './format/table-folder.ts';
import {
  BUCKET,
  BUCKET_KEY,
  CHANGELOG_PRODUCER,
  propertyLabel,
  type TableProperties,
  type WriteSettings,
  writeSettings,
} from './options.ts';
import { firstSchema, nextSchema, targetOf } from './table-schema.ts';

/** What a Paimon table must become to take the rows of a definition. */
export interface TablePlan extends Evolved {
  /** The schema that it has, if that will do. */
  readonly schema: SchemaFile;
}

const ANOTHER_WAREHOUSE = 'Make the two agree, or write to another warehouse with a new state directory.';

/** Throws if the table cannot take them. `before` is the source's schema that the table has followed so far. */
export function planTable(
  existing: SchemaFile | undefined,
  before: TableSchema | undefined,
  definition: Definition,
  properties: TableProperties,
  verdicts: Verdicts,
): TablePlan {
  if (existing) {
    const evolved = evolve(targetOf(definition.table, existing), before, definition, verdicts);
    const next = nextSchema(existing, evolved.target, evolved.rebuilt);
    if (existing.options[BUCKET_KEY] && !next.options[BUCKET_KEY])
      verdicts.require(`do without ${BUCKET_KEY}`);
    return { ...evolved, schema: sameLayout(next, existing) ? existing : next };
  }
  const withholder = verdicts.policy.withholder('create.table');
  if (withholder) {
    throw verdicts.refusal(
      `Paimon has no such table, and ${withholder} withholds create.table`,
      'Create it there, or name it in tables.exclude.',
    );
  }
  const target = newTarget(definition.table);
  return { target, rebuilt: false, unfilled: [], schema: firstSchema(target, properties.forNewTable) };
}

/** Throws if we cannot write to a table with these options, or they are not the ones that the user gave. */
export function requireWritableTable(
  folder: TableFolder,
  properties: TableProperties,
  schema: SchemaFile,
): void {
  const where = placeOf(folder);
  if (schema.partitionKeys.length > 0) {
    throw unsupported(
      `Writing to ${where}, which is partitioned by ${schema.partitionKeys.join(', ')},`,
      'Write to another warehouse.',
    );
  }
  const layout = ({ bucketCount, bucketKey, writesChangelog }: WriteSettings): Record<string, string> => ({
    [BUCKET]: String(bucketCount),
    [BUCKET_KEY]: (bucketKey ?? schema.primaryKeys).join(),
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
      `${propertyLabel(name)} is ${wanted[name]}, but it is ${actual} in ${where}. ${ANOTHER_WAREHOUSE}`,
    );
  }
}

export function settingsOf(
  folder: TableFolder,
  properties: TableProperties,
  schema: SchemaFile,
): WriteSettings {
  return properties.applyTo(
    writeSettings(optionsOf(schema), (name) => `In ${placeOf(folder)}, the option ${name}`),
  );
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
  const options = existing ? optionsOf(existing) : properties.given;
  const unstored = properties.onlyStored.filter((name) => options.get(name) !== properties.given.get(name));
  if (unstored.length > 0) {
    warnings.push(
      `${unstored.map(propertyLabel).join(', ')}: not stored in ${placeOf(folder)}, which exists already.`,
    );
  }
  return warnings;
}

function placeOf(folder: TableFolder): string {
  return `the Paimon table at ${folder.store.locate()}`;
}
