import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, isTransient, messageOf, TailraceError } from '../../base/errors.ts';
import { displayName, type Finding, tableId, type TableName, type TableSchema } from '../../cdc/schema.ts';
import { SchemaPolicy } from '../../cdc/schema-policy.ts';
import { Verdicts } from '../../cdc/verdicts.ts';
import { ifPresent } from '../../storage/disk.ts';
import { isOnS3 } from '../../storage/open-store.ts';
import type { SavedSink } from './audit/warehouse-view.ts';
import { tableGone } from './commit/history.ts';
import { stagedTables } from './commit/messages.ts';
import { TableProperties } from './options.ts';
import { partitionColumns } from './partition-key.ts';
import { type PaimonSinkOptions, TAKE_OVER } from './sink.ts';
import { planTable } from './table-plan.ts';
import { requireWritableTable, tableWarnings } from './table-settings.ts';
import { Warehouse } from './warehouse.ts';

/**
 * What the sink would refuse or warn of, apart from what depends on its state. Writes nothing. Columns are
 * compared only for a first run: later ones may have DDL ahead of them.
 */
export function checkWarehouse(
  options: PaimonSinkOptions,
  schemas: readonly TableSchema[],
  isFirstRun = true,
): Promise<Finding[]> {
  return findingsOf(async () => {
    const warehouse = new Warehouse(options.warehouse, options.s3);
    const properties = new TableProperties(options.tableProperties);
    const isLocal = !isOnS3(options.warehouse);
    // On S3 only a write shows whether one is allowed. A listing tries the endpoint, the bucket and the credentials.
    await (isLocal ? requireWritable(warehouse.store.locate()) : warehouse.store.list(''));
    const { partitionKeys = new Map<string, string[]>() } = options;
    const unknown = [...partitionKeys.keys()].filter(
      (table) => !schemas.some((it) => displayName(it) === table),
    );
    const notices = unknown.map((table) => `partition.key names ${table}, and no such table is written yet.`);
    const findings = [...properties.notices, ...notices].map(warning);
    for (const schema of schemas) {
      const ofTable = await findingsOf(async () => {
        const folder = warehouse.folderOf(schema);
        const existing = await folder.latestSchema();
        const own = properties.for(schema);
        if (existing) requireWritableTable(folder, own, existing);
        const definition = { kind: 'define', table: schema } as const;
        const verdicts = new Verdicts(options.schemaPolicy ?? new SchemaPolicy(), definition);
        if (isFirstRun) planTable(existing, undefined, definition, { properties, partitionKeys }, verdicts);
        const partition = partitionColumns(schema, partitionKeys, existing);
        if (isLocal) await requireWritable(folder.store.locate());
        return [
          ...own.notices.filter((notice) => !findings.some(({ message }) => message === notice)),
          ...tableWarnings(schema, folder, own, existing),
          ...nullWarnings(schema, partition),
        ].map(warning);
      });
      findings.push(...ofTable);
    }
    return findings;
  });
}

/** Names the first of these tables that the state has written and the warehouse has lost. A run finds that by itself. */
export function checkLostTables(
  options: PaimonSinkOptions,
  tables: readonly TableName[],
  { receipt, pending }: SavedSink,
): Promise<Finding[]> {
  const warehouse = new Warehouse(options.warehouse, options.s3);
  const drops = pending
    .flatMap(stagedTables)
    .filter(({ steps }) => steps.some(({ kind }) => kind === 'drop'));
  return findingsOf(async () => {
    for (const table of tables) {
      const remembered = receipt?.tables.get(tableId(table));
      if (!remembered || remembered.memory?.followed === false) continue;
      if (drops.some(({ name }) => tableId(name) === tableId(table))) continue;
      const folder = warehouse.folderOf(table);
      if (!(await folder.latestSchema())) throw tableGone(folder, { takeOver: TAKE_OVER });
    }
    return [];
  });
}

/** Every DATE counts as nullable, because a zero date becomes NULL, so of those nothing is known. */
function nullWarnings(schema: TableSchema, partition: readonly string[]): string[] {
  return schema.columns
    .filter(({ name, type, nullable }) => nullable && type.name !== 'DATE' && partition.includes(name))
    .map(
      ({ name }) =>
        `${displayName(schema)} is partitioned by ${name}, and a NULL in it would stop the pipeline. Make it NOT NULL.`,
    );
}

function warning(message: string): Finding {
  return { severity: 'warning', message };
}

async function findingsOf(check: () => Promise<Finding[]>): Promise<Finding[]> {
  try {
    return await check();
  } catch (error) {
    if (!(error instanceof TailraceError) && !codeOf(error)) throw error;
    return [
      { severity: 'error', message: messageOf(error), ...(isTransient(error) && { interruption: error }) },
    ];
  }
}

/** A folder that is absent will be created, so then its nearest parent decides. */
async function requireWritable(folder: string): Promise<void> {
  try {
    let nearest = folder;
    while (!(await ifPresent(fs.stat(nearest))) && nearest !== path.dirname(nearest)) {
      nearest = path.dirname(nearest);
    }
    if (!(await fs.stat(nearest)).isDirectory()) throw new Error(`${nearest} is a file`);
    await fs.access(nearest, fs.constants.W_OK | fs.constants.X_OK);
  } catch (error) {
    throw new TailraceError(
      'config',
      `${folder} is not a writable folder (${messageOf(error)}). Mend its permissions, or choose another warehouse.`,
    );
  }
}
