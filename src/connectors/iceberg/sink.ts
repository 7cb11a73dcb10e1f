import { mapConcurrently } from '../../base/concurrency.ts';
import { isTransient, messageOf } from '../../base/errors.ts';
import { writeCheckpointRecord } from '../../lake/checkpoint-record.ts';
import { KeyCacheBudget } from '../../lake/key-lookup.ts';
import type { Lake } from '../../lake/lake.ts';
import type { PartitionKeys } from '../../lake/partition-keys.ts';
import type { TablePurge } from '../../lake/table-purge.ts';
import type { ScanChoice, TableScan } from '../../lake/table-scan.ts';
import { type Finding, findingsOf } from '../../replication/contracts/findings.ts';
import type { Receipt } from '../../replication/contracts/staged.ts';
import { onSinkTable } from '../../replication/contracts/table-fault.ts';
import { type SinkFiles, unlessDamaged } from '../../replication/contracts/table-sink.ts';
import { SchemaDecisions, type SchemaPolicy } from '../../replication/evolution/schema-policy.ts';
import type { SinkContext } from '../../runtime/contracts/sink.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { S3Options } from '../../storage/open-store.ts';
import { displayName, type TableName, type TableSchema } from '../../table/schema.ts';
import { indexOfName } from '../../table/target-schema.ts';
import { type Catalog, isPlaceholder } from './catalog/catalog.ts';
import type { Properties } from './format/metadata.ts';
import { OpenTable } from './open-table.ts';
import { parsePartition } from './partition-spec.ts';
import { scanTable } from './scan.ts';
import { propertiesForNewTable } from './settings.ts';
import { IcebergTables } from './tables.ts';
import { IcebergPurge } from './upkeep/purge.ts';

export interface IcebergSinkOptions {
  readonly catalog: Catalog;
  readonly s3?: S3Options;
  /** Iceberg's table properties, for every table. */
  readonly properties?: Properties;
  /** Columns, or transforms of them such as `day(created)`. */
  readonly partitions?: PartitionKeys;
}

/** The sink of a pipeline: the tables of one Iceberg catalog. */
export class IcebergSink extends IcebergTables implements Lake {
  readonly type = 'iceberg';
  readonly catalog: Catalog;
  readonly s3: S3Options | undefined;
  readonly partitionKeys: PartitionKeys;

  constructor({ catalog, s3, properties = {}, partitions = new Map() }: IcebergSinkOptions) {
    super({
      tableOf: (name) => catalog.table(name),
      properties,
      takeOver: 'to make it equal to the source again, run with --resync.',
      partitionsOf: (name) => partitions.get(displayName(name)),
      afterCheckpoint: (context) => checkpointRecorder(catalog, context),
    });
    [this.catalog, this.s3] = [catalog, s3];
    this.partitionKeys = new Map(
      Array.from(partitions, ([table, texts]) => [table, texts.map((text) => parsePartition(text).column)]),
    );
  }

  get warehouse(): ObjectStore | undefined {
    return this.catalog.warehouse;
  }

  get store(): SinkFiles {
    return this.catalog.store;
  }

  async listTables(isWanted: (name: TableName) => boolean): Promise<TableName[]> {
    const names = await this.catalog.listTables(isWanted);
    const loaded = await mapConcurrently(names, (name) => unlessDamaged(this.catalog.table(name).load()));
    return names.filter((_, index) => !loaded[index] || !isPlaceholder(loaded[index].metadata));
  }

  scan(name: TableName, choice: ScanChoice): Promise<TableScan | undefined> {
    return scanTable(this.catalog.table(name), name, choice);
  }

  purgeOf(name: TableName): TablePurge {
    return new IcebergPurge(
      new OpenTable(name, this.catalog.table(name), new KeyCacheBudget()),
      this.destination.properties,
    );
  }

  check(schemas: readonly TableSchema[], policy: SchemaPolicy, isFirstRun: boolean): Promise<Finding[]> {
    return findingsOf(async () => {
      propertiesForNewTable(this.destination.properties);
      await this.catalog.check();
      const findings = [...this.partitionKeys.keys()]
        .filter((table) => !schemas.some((it) => displayName(it) === table))
        .map((table): Finding => ({
          severity: 'warning',
          message: `partition.key names ${table}, and no such table is written yet.`,
        }));
      const ofTables = await mapConcurrently(schemas, (schema) =>
        findingsOf(() => onSinkTable(schema, this.#checkTable(schema, policy, isFirstRun))),
      );
      const missing = schemas.flatMap((schema) =>
        (this.partitionKeys.get(displayName(schema)) ?? [])
          .filter((column) => indexOfName(schema.columns, column) < 0)
          .map((column): Finding => ({
            severity: 'warning',
            message: `partition.key names ${column}, and ${displayName(schema)} has no such column now.`,
          })),
      );
      return [...findings, ...missing, ...ofTables.flat()];
    });
  }

  /** The stored columns are compared only in a first run. A later run may have DDL ahead of it. */
  async #checkTable(schema: TableSchema, policy: SchemaPolicy, isFirstRun: boolean): Promise<void> {
    const table = this.table(schema, schema);
    const existing = await table.latestSchema();
    const definition = { kind: 'define', table: schema } as const;
    propertiesForNewTable(this.propertiesFor(schema));
    if (existing) table.targetOf(existing);
    if (isFirstRun)
      table.plan(existing, undefined, definition, new SchemaDecisions(policy, definition, this.name));
  }
}

/** The tables are right without that record, so a catalog that has no place for it stops nothing. */
function checkpointRecorder(
  { store, warehouse }: Catalog,
  context: SinkContext,
): (checkpoint: number, receipts: Receipt['tables']) => Promise<void> {
  let isRefused = false;
  return async (checkpoint, receipts) => {
    try {
      if (!isRefused) await writeCheckpointRecord(store, context, checkpoint, receipts);
    } catch (error) {
      if (warehouse || isTransient(error)) throw error;
      isRefused = true;
      context.log.warn(
        `tailrace query cannot read the tables as of one moment, since the table tailrace.pipelines cannot be written. ${messageOf(error)}`,
      );
    }
  };
}
