import { randomUUID } from 'node:crypto';
import { TailraceError } from '../../../base/errors.ts';
import type { Compress } from '../../../base/zstd.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import { tableId, type TableSchema } from '../../../cdc/schema.ts';
import type { SinkWriter, WriterContext } from '../../../runtime/sink.ts';
import { History, tableGone } from '../commit/history.ts';
import { checkVersion, type Receipt, type Staged, type StagedTable } from '../commit/messages.ts';
import type { Snapshot } from '../format/metadata.ts';
import type { TableProperties } from '../options.ts';
import { planTable, type TablePlan } from '../table-plan.ts';
import type { Warehouse } from '../warehouse.ts';
import { TableWriter } from './table-writer.ts';

/** Deals batches out to their tables, and keeps what all of them buffer within one budget. */
export class PaimonWriter implements SinkWriter<ChangeBatch, Staged> {
  readonly #tables = new Map<string, TableWriter>();
  #bufferedBytes = 0;
  /** The one table that keeps its memory after a flush, for as long as no other gets rows: regrowing is costly. */
  #refilling: TableWriter | undefined;

  constructor(
    private readonly warehouse: Warehouse,
    private readonly properties: TableProperties,
    private readonly compress: Compress,
    private readonly context: WriterContext<Receipt>,
  ) {
    checkVersion(context.receipt);
  }

  async write(batches: readonly ChangeBatch[]): Promise<void> {
    for (const batch of batches) {
      const table = this.#tables.get(tableId(batch.schema)) ?? (await this.#open(batch.schema));
      if (table !== this.#refilling) this.#keepMemoryOf(undefined);
      table.append(batch);
      this.#bufferedBytes += batch.byteSize;
      while (this.#bufferedBytes >= this.properties.writeBufferBytes) await this.#flushLargest();
    }
  }

  async prepare(): Promise<Staged | undefined> {
    if (this.#bufferedBytes === 0) this.#keepMemoryOf(undefined);
    // All flushes come first, so that `close` can still discard every file if one of them fails.
    for (const table of this.#tables.values()) {
      if (table.bufferedBytes === 0) continue;
      await table.flush();
      if (table !== this.#refilling) table.shrink();
    }
    this.#bufferedBytes = 0;
    const tables: StagedTable[] = [...this.#tables.values()].flatMap((table) => table.takeStaged() ?? []);
    return tables.length === 0 ? undefined : { version: 1, token: randomUUID(), tables };
  }

  async close(): Promise<void> {
    for (const table of this.#tables.values()) await table.discard();
  }

  async #flushLargest(): Promise<void> {
    const largest = [...this.#tables.values()].reduce((a, b) => (b.bufferedBytes > a.bufferedBytes ? b : a));
    this.#bufferedBytes -= largest.bufferedBytes;
    await largest.flush();
    this.#keepMemoryOf(largest);
  }

  #keepMemoryOf(table: TableWriter | undefined): void {
    if (table !== this.#refilling) this.#refilling?.shrink();
    this.#refilling = table;
  }

  async #open(source: TableSchema): Promise<TableWriter> {
    const { receipt, stateId } = this.context;
    const plan = await planTable(this.warehouse, this.properties, source);
    const remembered = receipt?.tables.get(tableId(source));
    if (remembered && !plan.exists) throw tableGone(plan.folder);
    const history = await History.read(plan.folder, stateId);
    history.requireEndsWith(remembered?.lastCommit);
    const table = new TableWriter(plan, await nextSequence(plan, history.latest), this.compress);
    this.#tables.set(tableId(source), table);
    return table;
  }
}

async function nextSequence({ folder, settings }: TablePlan, latest: Snapshot | undefined): Promise<number> {
  let highest = -1;
  for (const { _FILE, _TOTAL_BUCKETS } of latest ? await folder.liveFiles(latest) : []) {
    if (_TOTAL_BUCKETS !== settings.bucketCount) {
      throw new TailraceError(
        'state',
        `the Paimon table at ${folder.store.locate()} has files for ${_TOTAL_BUCKETS} buckets, but its option ` +
          `bucket says ${settings.bucketCount}. Set it back to ${_TOTAL_BUCKETS}.`,
      );
    }
    highest = Math.max(highest, Number(_FILE._MAX_SEQUENCE_NUMBER));
  }
  return highest + 1;
}
