import path from 'node:path';
import { refusal } from '../base/errors.ts';
import { type CatalogTable, loadExisting } from '../connectors/iceberg/catalog/catalog.ts';
import { HadoopCatalog, HadoopTable } from '../connectors/iceberg/catalog/hadoop.ts';
import { type Metadata } from '../connectors/iceberg/format/metadata.ts';
import { IcebergSink } from '../connectors/iceberg/sink.ts';
import type { SchemaFile, Snapshot } from '../connectors/paimon/format/metadata.ts';
import {
  DATABASE_SUFFIX,
  ifFolder,
  TableFolder,
  tablesIn,
} from '../connectors/paimon/format/table-folder.ts';
import { folderName } from '../lake/folder-names.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { openStore } from '../storage/open-store.ts';
import { displayName, type TableName } from '../table/schema.ts';
import { PIPELINE_FILE } from './load-job.ts';

export interface PaimonLocation {
  readonly format: 'paimon';
  readonly folder: TableFolder;
  /** The one to read the newest snapshot with. */
  readonly schema: SchemaFile;
  readonly snapshot: Snapshot | undefined;
}

export interface IcebergLocation {
  readonly format: 'iceberg';
  readonly name: TableName;
  readonly table: CatalogTable;
  readonly metadata: Metadata;
}

/** The table in a folder or at an `s3://` address, or the one of this name in the sink of a pipeline's file. */
export async function openTable(
  location: string,
  name: string | undefined,
): Promise<PaimonLocation | IcebergLocation> {
  if (PIPELINE_FILE.test(location)) return openInSink(location, name);
  if (name !== undefined)
    throw refusal("--table goes with a pipeline's YAML file. With a table's folder, leave it out.");
  return openFolder(openStore(location), location);
}

async function openInSink(
  file: string,
  wanted: string | undefined,
): Promise<PaimonLocation | IcebergLocation> {
  const { sink } = await (await import('../pipeline/pipeline-file.ts')).readPipeline(file);
  const names = await sink.listTables(() => true);
  const name = names.find((it) => displayName(it) === wanted);
  if (!name)
    throw refusal(
      `Give --table with one of the tables that the sink of ${file} has${names.length > 0 ? `: ${names.map(displayName).sort().join(', ')}` : ', once it has any'}.`,
    );
  if (!(sink instanceof IcebergSink)) return openFolder(sink.table(name).store, file);
  const table = sink.catalog.table(name);
  return { format: 'iceberg', name, table, metadata: (await table.load())!.metadata };
}

async function openFolder(store: ObjectStore, location: string): Promise<PaimonLocation | IcebergLocation> {
  const folder = new TableFolder(store);
  const { schema, snapshot } = (await ifFolder(folder.current())) ?? {};
  if (schema) return { format: 'paimon', folder, schema, snapshot };
  const table = new HadoopTable(folder.store);
  const { metadata } = (await ifFolder(loadExisting(table))) ?? {};
  if (metadata) return { format: 'iceberg', name: folder.name, table, metadata };
  const parent = location.replace(/\/+$/, '');
  const tables = (await tablesUnder(folder.store)).map((table) => `\n  ${parent}/${table}`);
  const remedy =
    tables.length > 0
      ? `Give one of the tables in it:${tables.join('')}`
      : `Give <warehouse>/<database>${DATABASE_SUFFIX}/<table>, or for Iceberg <warehouse>/<database>/<table>. A new table appears with the first checkpoint.`;
  throw refusal(`There is no Paimon or Iceberg table at ${folder.store.locate()}. ${remedy}`);
}

/** The keys of the tables of a warehouse or of one of its databases. */
async function tablesUnder(store: ObjectStore): Promise<string[]> {
  const isDatabase = (key: string): boolean => store.locate(key).replace(/\/$/, '').endsWith(DATABASE_SUFFIX);
  const databases = ['', ...((await ifFolder(store.list(''))) ?? []).sort()].filter(isDatabase);
  const keys: string[] = [];
  for (const database of databases)
    for (const table of (await tablesIn(store.under(database))).sort())
      keys.push(path.posix.join(database, table));
  for (const { database, table } of await new HadoopCatalog(store).listTables(() => true))
    keys.push([database, table].map(folderName).join('/'));
  return keys;
}
