import { refusal } from '../../base/errors.ts';
import { folderName, nameOfFolder } from '../../lake/folder-names.ts';
import type { Lake } from '../../lake/lake.ts';
import { type PartitionKeys } from '../../lake/partition-keys.ts';
import type { TablePurge } from '../../lake/table-purge.ts';
import type { ScanChoice, TableScan } from '../../lake/table-scan.ts';
import { type Finding, findingsOf } from '../../replication/contracts/findings.ts';
import { onSinkTable } from '../../replication/contracts/table-fault.ts';
import { type SchemaPolicy, SchemaDecisions } from '../../replication/evolution/schema-policy.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { isOnS3, openStore, type S3Options } from '../../storage/open-store.ts';
import { requireWritableFolder } from '../../storage/writable.ts';
import { displayName, type TableName, type TableSchema } from '../../table/schema.ts';
import { DATABASE_SUFFIX, TableFolder, tablesIn } from './format/table-folder.ts';
import { TableProperties } from './options.ts';
import { partitionColumns } from './partition-key.ts';
import { scanTable } from './read/scan.ts';
import { withStoredNames } from './stored-names.ts';
import { tableWarnings } from './table-settings.ts';
import { PaimonTables } from './tables.ts';
import { PaimonPurge } from './upkeep/purge.ts';

const MAX_NAME_BYTES = 255 - DATABASE_SUFFIX.length;

export interface PaimonSinkOptions {
  /** The folder of a filesystem catalog. */
  readonly warehouse: string;
  /** How to reach a warehouse at `s3://`. */
  readonly s3?: S3Options;
  /** Paimon's table options, for every table. */
  readonly tableProperties: ReadonlyMap<string, string>;
  /** What `commitUser` starts with. The id of the state follows. */
  readonly commitUserPrefix?: string;
  readonly partitionKeys?: PartitionKeys;
}

/** The sink of a pipeline. It is Paimon's filesystem catalog: a folder for each database, and in it one for each table. */
export class PaimonSink extends PaimonTables implements Lake {
  readonly type = 'paimon';
  readonly s3: S3Options | undefined;
  readonly partitionKeys: PartitionKeys;

  constructor(readonly options: PaimonSinkOptions) {
    const { warehouse, s3, tableProperties, commitUserPrefix, partitionKeys = new Map() } = options;
    super(() => {
      const store = openStore(warehouse, s3);
      return {
        store,
        folderOf: (name) => new TableFolder(store.under(tableKey(name))),
        properties: new TableProperties(tableProperties),
        partitionKeys,
        commitUserPrefix,
        takeOver: 'to make it equal to the source again, run with --resync.',
      };
    });
    this.s3 = s3;
    this.partitionKeys = partitionKeys;
  }

  get warehouse(): ObjectStore {
    return this.store;
  }

  get store(): ObjectStore {
    return this.destination.store!;
  }

  async listTables(isWanted: (name: TableName) => boolean): Promise<TableName[]> {
    const names: TableName[] = [];
    for (const folder of (await this.store.list('')).filter((name) => name.endsWith(DATABASE_SUFFIX))) {
      const database = nameOfFolder(folder.slice(0, -DATABASE_SUFFIX.length));
      const nameOf = (table: string): TableName => ({ database, table: nameOfFolder(table) });
      names.push(
        ...(await tablesIn(this.store.under(folder), (table) => isWanted(nameOf(table)))).map(nameOf),
      );
    }
    return names;
  }

  scan(name: TableName, choice: ScanChoice): Promise<TableScan | undefined> {
    return scanTable(this.destination.folderOf(name), name, choice);
  }

  purgeOf(name: TableName): TablePurge {
    return new PaimonPurge(this.destination.folderOf(name));
  }

  check(schemas: readonly TableSchema[], policy: SchemaPolicy, isFirstRun: boolean): Promise<Finding[]> {
    return findingsOf(async () => {
      const { store, partitionKeys } = this;
      // On S3 only a write shows whether one is allowed. A listing tries the endpoint, the bucket and the credentials.
      await (isOnS3(store.locate()) ? store.list('') : requireWritableFolder(store.locate(), 'warehouse'));
      const unknown = [...partitionKeys.keys()].filter(
        (table) => !schemas.some((it) => displayName(it) === table),
      );
      const notices = unknown.map(
        (table) => `partition.key names ${table}, and no such table is written yet.`,
      );
      const findings = [...this.destination.properties.notices, ...notices].map(warning);
      for (const schema of schemas)
        findings.push(
          ...(await findingsOf(() =>
            onSinkTable(schema, this.#checkTable(schema, isFirstRun ? policy : undefined, findings)),
          )),
        );
      return findings;
    });
  }

  /** Columns are compared only in a first run, which gives its `policy`. A later run may have DDL ahead of it. */
  async #checkTable(
    schema: TableSchema,
    policy: SchemaPolicy | undefined,
    earlier: Finding[],
  ): Promise<Finding[]> {
    const table = this.table(schema, schema);
    const existing = await table.latestSchema();
    if (existing) table.requireWritable(existing);
    const definition = { kind: 'define', table: schema } as const;
    if (policy)
      table.plan(existing, undefined, definition, new SchemaDecisions(policy, definition, this.name));
    // This refuses a partition that the table cannot have.
    partitionColumns(withStoredNames(schema), this.partitionKeys, existing);
    if (!isOnS3(table.store.locate())) await requireWritableFolder(table.store.locate(), 'warehouse');
    const notices = table.properties.notices.filter(
      (notice) => !earlier.some(({ message }) => message === notice),
    );
    return [
      ...notices.map(warning),
      ...tableWarnings(schema, table, table.properties, existing),
      ...nameNotices(schema, table.name),
    ];
  }
}

function tableKey(name: TableName): string {
  const [database, table] = [folderName(name.database), folderName(name.table)];
  const unfit = [database, table].find((part) => part === '' || Buffer.byteLength(part) > MAX_NAME_BYTES);
  if (unfit === undefined) return `${database}${DATABASE_SUFFIX}/${table}`;
  throw refusal(
    `${displayName(name)} cannot be a Paimon table, because "${unfit}" cannot be the name of a folder ` +
      'in the warehouse. Route it to another name, or leave it out of the pipeline.',
  );
}

/** The source's tables and columns that have other names in Paimon. */
function nameNotices(schema: TableSchema, stored: TableName): Finding[] {
  const columns = withStoredNames(schema).columns.flatMap(({ name }, index) =>
    name === schema.columns[index]!.name
      ? []
      : [`Its column ${schema.columns[index]!.name} is ${name} in Paimon.`],
  );
  const table =
    displayName(stored) === displayName(schema) ? [] : [`It is ${displayName(stored)} in Paimon.`];
  const message = `${displayName(schema)} has ${table.length > 0 ? 'a name' : 'a column name'} that Paimon cannot take. ${[...table, ...columns].join(' ')}`;
  return table.length + columns.length > 0 ? [{ severity: 'notice', message }] : [];
}

function warning(message: string): Finding {
  return { severity: 'warning', message };
}
