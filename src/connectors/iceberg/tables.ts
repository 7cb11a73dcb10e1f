import { LakeCommitter, type TablePublisher } from '../../lake/committer.ts';
import { KeyCacheBudget } from '../../lake/key-lookup.ts';
import { perAttempt } from '../../lake/per-attempt.ts';
import { Upkeep } from '../../lake/upkeep.ts';
import type { WritableTables } from '../../replication/contracts/table-sink.ts';
import type { SinkContext } from '../../runtime/contracts/sink.ts';
import { tableId, type TableName, type TableSchema } from '../../table/schema.ts';
import type { CatalogTable } from './catalog/catalog.ts';
import { TableCommit } from './commit/table-commit.ts';
import type { StagedFile } from './files/flush.ts';
import type { Properties } from './format/metadata.ts';
import { OpenTable } from './open-table.ts';
import { settingsOf } from './settings.ts';
import { IcebergTable } from './table.ts';
import type { TableShape } from './table-schema.ts';
import { IcebergMaintenance } from './upkeep/maintenance.ts';

/** Where a pipeline or `iceberg.write` writes to, and what the user asks of the tables there. */
interface Destination {
  readonly tableOf: (name: TableName) => CatalogTable;
  readonly properties: Properties;
  /** Undefined leaves a table the partitions that it has. */
  readonly partitionsOf: (name: TableName) => readonly string[] | undefined;
  /** Ends a message: how to go on with a table that is not as the state left it. */
  readonly takeOver: string;
  readonly afterCheckpoint?: (
    context: SinkContext,
  ) => TablePublisher<TableShape, StagedFile>['afterCheckpoint'];
}

/** The tables that a pipeline or `iceberg.write` writes to. */
export class IcebergTables implements WritableTables<TableShape, StagedFile> {
  readonly name = 'Iceberg';
  readonly usesWorkers = true;

  readonly #attempt = perAttempt((context) => {
    const [tables, budget] = [new Map<string, OpenTable>(), new KeyCacheBudget()];
    const open = (name: TableName): OpenTable => {
      if (!tables.has(tableId(name)))
        tables.set(tableId(name), new OpenTable(name, this.destination.tableOf(name), budget));
      return tables.get(tableId(name))!;
    };
    const upkeep = new Upkeep(
      context.log,
      (name) => new IcebergMaintenance(open(name), this.propertiesFor, context),
    );
    return { open, upkeep };
  });

  constructor(protected readonly destination: Destination) {}

  get bufferBytes(): number {
    return settingsOf(this.destination.properties).writeBufferBytes;
  }

  table(name: TableName, source?: TableSchema, context?: SinkContext): IcebergTable {
    const { tableOf, partitionsOf, takeOver } = this.destination;
    const options = { properties: this.propertiesFor(source), partitions: partitionsOf(name), takeOver };
    return new IcebergTable(name, tableOf(name), options, context);
  }

  openCommitter(
    context: SinkContext,
    isAskedFor?: (name: TableName) => Promise<boolean>,
  ): LakeCommitter<TableShape, StagedFile> {
    const { stateId, log } = context;
    const { open, upkeep } = this.#attempt(context);
    return new LakeCommitter(
      {
        publish: (table, mark, receipt) => {
          const properties = this.propertiesFor(table.memory?.source);
          return new TableCommit(
            open(table.name),
            { stateId, log, properties, takeOver: this.destination.takeOver },
            mark,
          ).run(table, receipt);
        },
        afterCheckpoint: this.destination.afterCheckpoint?.(context),
      },
      upkeep,
      isAskedFor,
    );
  }

  upkeep(context: SinkContext): Upkeep {
    return this.#attempt(context).upkeep;
  }

  protected readonly propertiesFor = (source: TableSchema | undefined): Properties => ({
    ...this.destination.properties,
    ...Object.fromEntries(source?.traits?.options ?? []),
  });
}
