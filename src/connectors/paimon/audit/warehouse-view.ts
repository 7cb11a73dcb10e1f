import { mapConcurrently } from '../../../base/concurrency.ts';
import { codeOf, messageOf } from '../../../base/errors.ts';
import type { Logger } from '../../../base/log.ts';
import { tableId, type TableName, tableNameOf, type TableSchema } from '../../../cdc/schema.ts';
import {
  checkVersion,
  NO_MEMORY,
  type Receipt,
  type Staged,
  stagedTables,
  type Step,
  type TableMemory,
} from '../commit/messages.ts';
import { Lease } from '../format/consumers.ts';
import type { SchemaFile, Snapshot } from '../format/metadata.ts';
import { BadFile, DATABASE_SUFFIX } from '../format/table-folder.ts';
import { TableProperties } from '../options.ts';
import { partitionColumns, withPartitionKey, withStoredLengths } from '../partition-key.ts';
import type { ShardRuns } from '../resync/spool.ts';
import { storedRuns } from '../resync/stored-runs.ts';
import { liveRows } from '../rows/block.ts';
import { mergeRuns } from '../rows/merge.ts';
import type { PaimonSinkOptions } from '../sink.ts';
import { targetOf } from '../table-schema.ts';
import { requireWritableTable, settingsOf } from '../table-settings.ts';
import { Warehouse } from '../warehouse.ts';
import type { AuditedTable } from './table-audit.ts';

/** What a checkpoint holds for the sink. */
export interface SavedSink {
  readonly receipt: Receipt | undefined;
  /** Oldest first. It may be published by now. */
  readonly pending: readonly Staged[];
}

/** What the writer knew of each table at the checkpoint, by `tableId`. */
export function memoriesOf({ receipt, pending }: SavedSink): Map<string, TableMemory> {
  checkVersion(receipt);
  const memories = new Map([...(receipt?.tables ?? [])].map(([id, { memory }]) => [id, memory ?? NO_MEMORY]));
  for (const { name, memory } of pending.flatMap(stagedTables)) {
    if (memory) memories.set(tableId(name), memory);
    else memories.delete(tableId(name));
  }
  return memories;
}

/** The tables that `isWanted` accepts, of those that the state remembers or the warehouse has. */
export async function tablesOf(
  options: PaimonSinkOptions,
  saved: SavedSink,
  isWanted: (name: TableName) => boolean,
): Promise<TableName[]> {
  const { store } = new Warehouse(options.warehouse, options.s3);
  const ids = new Set([...memoriesOf(saved).keys()].filter((id) => isWanted(tableNameOf(id))));
  for (const folder of (await store.list('')).filter((name) => name.endsWith(DATABASE_SUFFIX))) {
    const database = folder.slice(0, -DATABASE_SUFFIX.length);
    for (const table of await store.list(folder).catch(noneIfFile)) {
      const id = tableId({ database, table });
      if (ids.has(id) || !isWanted({ database, table })) continue;
      if ((await store.list(`${folder}/${table}/schema`).catch(noneIfFile)).length > 0) ids.add(id);
    }
  }
  return [...ids].sort().map(tableNameOf);
}

function noneIfFile(error: unknown): string[] {
  if (codeOf(error) !== 'ENOTDIR') throw error;
  return [];
}

/**
 * The tables of a warehouse, each as of some moment between a checkpoint and the opening of the view. It writes nothing
 * but leases.
 */
export class WarehouseView {
  readonly memories: ReadonlyMap<string, TableMemory>;
  readonly #warehouse: Warehouse;
  readonly #properties: TableProperties;
  readonly #leases: Lease[] = [];
  readonly #snapshots = new Map<string, Snapshot | undefined>();

  private constructor(
    options: PaimonSinkOptions,
    private readonly saved: SavedSink,
  ) {
    this.#warehouse = new Warehouse(options.warehouse, options.s3);
    this.#properties = new TableProperties(options.tableProperties);
    this.memories = memoriesOf(saved);
  }

  /** It holds on to the snapshots of `tables`. */
  static async open(
    options: PaimonSinkOptions,
    saved: SavedSink,
    tables: readonly TableName[],
    log: Logger,
  ): Promise<WarehouseView> {
    const view = new WarehouseView(options, saved);
    const refusals: unknown[] = [];
    await mapConcurrently(
      tables.map(tableId).filter((id) => view.memories.has(id)),
      async (id) => {
        const folder = view.#warehouse.folderOf(tableNameOf(id));
        const lease = new Lease(folder);
        view.#leases.push(lease);
        if (await folder.latestSnapshot()) await lease.take().catch((error: unknown) => refusals.push(error));
        view.#snapshots.set(id, await folder.latestSnapshot());
      },
    );
    if (refusals.length > 0)
      log.warn(
        `Snapshots cannot be kept from expiring (${messageOf(refusals[0])}), so this must end within snapshot.time-retained.`,
      );
    return view;
  }

  async close(): Promise<void> {
    await mapConcurrently(this.#leases, (lease) => lease.release());
  }

  locate(name: TableName): string {
    return this.#warehouse.folderOf(name).store.locate();
  }

  async hasRows(name: TableName): Promise<boolean> {
    const schema = await this.#schemaOf(name);
    if (!schema) return false;
    if (schema.primaryKeys.length === 0) return ((await this.#snapshotOf(name))?.totalRecordCount ?? 0) > 0;
    for (const runs of (await this.#storedRuns(name, schema)).values()) {
      const blocks = liveRows(mergeRuns(runs, targetOf(name, schema)));
      const { done } = await blocks.next();
      await blocks.return();
      if (!done) return true;
    }
    return false;
  }

  /** Reads every file of the table. */
  async findDamage(name: TableName): Promise<BadFile | undefined> {
    try {
      const schema = await this.#schemaOf(name);
      const runs = schema ? [...(await this.#storedRuns(name, schema)).values()].flat() : [];
      for (const run of runs) for await (const block of run.blocks()) void block;
      return undefined;
    } catch (error) {
      if (error instanceof BadFile && error.isRepairable) return error;
      throw error;
    }
  }

  /** Undefined if there is no such table. */
  async table(source: TableSchema): Promise<AuditedTable | undefined> {
    const id = tableId(source);
    const folder = this.#warehouse.folderOf(source);
    const schema = await this.#schemaOf(source);
    if (!schema) return undefined;
    const properties = this.#properties.for(source);
    requireWritableTable(folder, properties, schema);
    return {
      source: withStoredLengths(
        withPartitionKey(
          source,
          partitionColumns({ ...source, traits: undefined }, new Map(), schema),
          schema,
        ),
        schema,
        () => undefined,
      ),
      target: targetOf(source, schema),
      settings: settingsOf(folder, properties, schema),
      memory: this.memories.get(id) ?? NO_MEMORY,
      storedRuns: () => this.#storedRuns(source, schema),
    };
  }

  #storedRuns(name: TableName, schema: SchemaFile): Promise<ShardRuns> {
    const folder = this.#warehouse.folderOf(name);
    return storedRuns(folder, schema, () => this.#snapshotOf(name), this.#pendingSteps(name));
  }

  async #snapshotOf(name: TableName): Promise<Snapshot | undefined> {
    const id = tableId(name);
    return this.#snapshots.has(id)
      ? this.#snapshots.get(id)
      : this.#warehouse.folderOf(name).latestSnapshot();
  }

  async #schemaOf(name: TableName): Promise<SchemaFile | undefined> {
    const staged = this.#pendingSteps(name).findLast((step) => step.kind === 'write')?.schema;
    return staged ?? this.#warehouse.folderOf(name).latestSchema();
  }

  #pendingSteps(name: TableName): Step[] {
    const staged = this.saved.pending.flatMap(stagedTables);
    return staged.filter((table) => tableId(table.name) === tableId(name)).flatMap(({ steps }) => steps);
  }
}
