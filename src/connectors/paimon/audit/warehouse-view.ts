import { tableId, type TableName, tableNameOf } from '../../../cdc/schema.ts';
import {
  checkVersion,
  NO_MEMORY,
  type Receipt,
  type Staged,
  stagedTables,
  type Step,
  type TableMemory,
} from '../commit/messages.ts';
import type { Snapshot } from '../format/metadata.ts';
import { TableProperties } from '../options.ts';
import { storedRuns } from '../resync/stored-runs.ts';
import type { PaimonSinkOptions } from '../sink.ts';
import { requireWritableTable, settingsOf } from '../table-plan.ts';
import { targetOf } from '../table-schema.ts';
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

/** The tables of a warehouse, each as of some moment between a checkpoint and the opening of the view. It only reads. */
export class WarehouseView {
  readonly memories: ReadonlyMap<string, TableMemory>;
  readonly #warehouse: Warehouse;
  readonly #properties: TableProperties;
  readonly #snapshots = new Map<string, Snapshot | undefined>();

  private constructor(
    options: PaimonSinkOptions,
    private readonly saved: SavedSink,
  ) {
    this.#warehouse = new Warehouse(options.warehouse, options.s3);
    this.#properties = new TableProperties(options.tableProperties);
    this.memories = memoriesOf(saved);
  }

  static async open(options: PaimonSinkOptions, saved: SavedSink): Promise<WarehouseView> {
    const view = new WarehouseView(options, saved);
    for (const id of view.memories.keys())
      view.#snapshots.set(id, await view.#warehouse.folderOf(tableNameOf(id)).latestSnapshot());
    return view;
  }

  /** Undefined if there is no such table. */
  async table(name: TableName): Promise<AuditedTable | undefined> {
    const id = tableId(name);
    const folder = this.#warehouse.folderOf(name);
    const staged = this.saved.pending.flatMap(stagedTables).filter((table) => tableId(table.name) === id);
    const steps: Step[] = staged.flatMap((table) => table.steps);
    const schema = steps.findLast((step) => step.kind === 'write')?.schema ?? (await folder.latestSchema());
    if (!schema) return undefined;
    requireWritableTable(folder, this.#properties, schema);
    const target = targetOf(name, schema);
    const snapshot = async (): Promise<Snapshot | undefined> =>
      this.#snapshots.has(id) ? this.#snapshots.get(id) : folder.latestSnapshot();
    return {
      target,
      settings: settingsOf(folder, this.#properties, schema),
      memory: this.memories.get(id) ?? NO_MEMORY,
      storedRuns: () => storedRuns(folder, target, snapshot, steps),
    };
  }
}
