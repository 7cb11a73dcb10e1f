import { codeOf } from '../../base/errors.ts';
import type { Finding } from '../../replication/contracts/findings.ts';
import type { TableSink } from '../../replication/contracts/table-sink.ts';
import type { SchemaPolicy } from '../../replication/evolution/schema-policy.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import type { S3Options } from '../../storage/open-store.ts';
import type { TableName, TableSchema } from '../../table/schema.ts';
import { checkWarehouse } from './check.ts';
import type { ManifestEntry } from './format/manifests.ts';
import type { SchemaFile } from './format/metadata.ts';
import { DATABASE_SUFFIX } from './format/table-folder.js';
import { TableProperties } from './options.ts';
import type { PartitionKeys } from './partition-key.ts';
import type { PaimonSinkOptions } from './sink-options.ts';
import { PaimonTables } from './tables.ts';
import { Warehouse } from './warehouse.ts';

/** A warehouse, as the sink of a pipeline. */
export class PaimonSink extends PaimonTables implements TableSink<SchemaFile, ManifestEntry> {
  readonly type = 'paimon';
  readonly s3: S3Options | undefined;
  readonly partitionKeys: PartitionKeys;

  constructor(readonly options: PaimonSinkOptions) {
    const { warehouse, s3, tableProperties, commitUserPrefix, partitionKeys = new Map() } = options;
    super(() => ({
      catalog: new Warehouse(warehouse, s3),
      properties: new TableProperties(tableProperties),
      partitionKeys,
      commitUserPrefix,
      takeOver: 'to make it equal to the source again, run with --resync.',
    }));
    this.s3 = s3;
    this.partitionKeys = partitionKeys;
  }

  get store(): ObjectStore {
    return this.destination.catalog.store!;
  }

  async listTables(isWanted: (name: TableName) => boolean): Promise<TableName[]> {
    const list = (folder: string): Promise<string[]> => this.store.list(folder).catch(noneIfFile);
    const names: TableName[] = [];
    for (const folder of (await this.store.list('')).filter((name) => name.endsWith(DATABASE_SUFFIX))) {
      for (const table of await list(folder)) {
        const name = { database: folder.slice(0, -DATABASE_SUFFIX.length), table };
        if (isWanted(name) && (await list(`${folder}/${table}/schema`)).length > 0) names.push(name);
      }
    }
    return names;
  }

  check(schemas: readonly TableSchema[], policy: SchemaPolicy, isFirstRun: boolean): Promise<Finding[]> {
    return checkWarehouse(this.options, schemas, policy, isFirstRun);
  }
}

function noneIfFile(error: unknown): string[] {
  if (codeOf(error) !== 'ENOTDIR') throw error;
  return [];
}
