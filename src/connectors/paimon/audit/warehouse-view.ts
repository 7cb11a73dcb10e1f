import { mapConcurrently } from '../../../base/concurrency.ts';
import { messageOf } from '../../../base/errors.ts';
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
import { TableProperties } from '../options.ts';
import { partitionColumns, withPartitionKey, withStoredLengths } from '../partition-key.ts';
import { storedRuns } from '../resync/stored-runs.ts';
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

  static async open(options: PaimonSinkOptions, saved: SavedSink, log: Logger): Promise<WarehouseView> {
    const view = new WarehouseView(options, saved);
    const refusals: unknown[] = [];
    await mapConcurrently(view.memories.keys(), async (id) => {
      const folder = view.#warehouse.folderOf(tableNameOf(id));
      const lease = new Lease(folder);
      view.#leases.push(lease);
      if (await folder.latestSnapshot()) await lease.take().catch((error: unknown) => refusals.push(error));
      view.#snapshots.set(id, await folder.latestSnapshot());
    });
    if (refusals.length > 0)
      log.warn(
        `Snapshots cannot be kept from expiring (${messageOf(refusals[0])}), so this must end within snapshot.time-retained.`,
      );
    return view;
  }

  async close(): Promise<void> {
    await mapConcurrently(this.#leases, (lease) => lease.release());
  }

  async has(name: TableName): Promise<boolean> {
    return (await this.#schemaOf(name)) !== undefined;
  }

  /** Undefined if there is no such table. */
  async table(source: TableSchema): Promise<AuditedTable | undefined> {
    const id = tableId(source);
    const folder = this.#warehouse.folderOf(source);
    const schema = await this.#schemaOf(source);
    if (!schema) return undefined;
    const properties = this.#properties.for(source);
    requireWritableTable(folder, properties, schema);
    const snapshot = async (): Promise<Snapshot | undefined> =>
      this.#snapshots.has(id) ? this.#snapshots.get(id) : folder.latestSnapshot();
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
      storedRuns: () => storedRuns(folder, schema, snapshot, this.#pendingSteps(source)),
    };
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
