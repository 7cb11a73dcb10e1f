import { randomUUID } from 'node:crypto';
import { mapConcurrently } from '../../../base/concurrency.ts';
import { TailraceError } from '../../../base/errors.ts';
import { ChangeBatch } from '../../../cdc/change-batch.ts';
import { tableId, tableNameOf } from '../../../cdc/schema.ts';
import { type ChangeEvent, isForced, type TableEvent } from '../../../cdc/table-event.ts';
import type { SinkWriter } from '../../../runtime/contracts/sink.ts';
import { History, type Owner, tableGone } from '../commit/history.ts';
import {
  blockKeysOf,
  checkVersion,
  fileKeysOf,
  NO_MEMORY,
  type Receipt,
  type Staged,
  type StagedTable,
  VERSION,
} from '../commit/messages.ts';
import type { Upkeep } from '../upkeep/upkeep.ts';
import type { Catalog } from '../warehouse.ts';
import { alignTimePrecision } from '../format/time-precision.ts';
import { TableStage } from './table-stage.ts';
import { TableWriter, type WriterTools } from './table-writer.ts';

/** The state as it was restored. */
export interface WriterState extends Owner {
  readonly receipt: Receipt | undefined;
  readonly adoptsTables: boolean;
}

/** Deals rows and events out to their tables, and keeps what all of them buffer within one budget. */
export class PaimonWriter implements SinkWriter<ChangeEvent, Staged> {
  readonly #tables = new Map<string, TableWriter>();
  #bufferedBytes = 0;
  #hasNotedUnfollowed = false;
  /** The events of the current batch that come of `--resync` or a repair, by table. */
  #requests = new Map<string, TableEvent>();
  /** The one table that keeps its memory after a flush, for as long as no other gets rows: regrowing is costly. */
  #refilling: TableWriter | undefined;
  /** The one flush that workers may have in hand while rows are buffered. All else waits for it, which keeps the order. */
  #behind: Promise<void> | undefined;

  constructor(
    private readonly catalog: Catalog,
    private readonly tools: WriterTools,
    private readonly state: WriterState,
    private readonly upkeep: Upkeep,
  ) {
    checkVersion(state.receipt);
    // No event will name these, and their tags have to expire.
    for (const [id, { memory }] of state.receipt?.tables ?? [])
      if (memory?.isDropped)
        upkeep.of(tableNameOf(id)).open({ needs: () => false, isMending: () => true }, memory.source);
  }

  async write(events: readonly ChangeEvent[]): Promise<void> {
    // A source names its tables before it says which of them it reads again.
    const requests = events.filter(
      (event) => !(event instanceof ChangeBatch) && (isForced(event) || isRepair(event)),
    );
    this.#requests = new Map((requests as TableEvent[]).map((event) => [tableId(event.table), event]));
    for (const event of events) {
      if (!(event instanceof ChangeBatch)) {
        await this.#handle(event);
        continue;
      }
      let table = this.#tables.get(tableId(event.schema));
      if (!table?.expects(event)) table = (await this.#handle({ kind: 'define', table: event.schema }))!;
      if (table !== this.#refilling) this.#keepMemoryOf(undefined);
      this.#bufferedBytes -= table.bufferedBytes;
      table.append(event);
      this.#bufferedBytes += table.bufferedBytes;
      while (this.#bufferedBytes >= this.tools.properties.writeBufferBytes) await this.#flushLargest();
    }
  }

  catchUp(): Promise<void> | undefined {
    return this.upkeep.catchUp();
  }

  async prepare(checkpointId: number): Promise<Staged | undefined> {
    await this.#behind;
    if (this.#bufferedBytes === 0) this.#keepMemoryOf(undefined);
    // All flushes come first, so that `close` can still discard every file if one of them fails.
    await mapConcurrently(this.#tables.values(), async (table) => {
      const hadRows = table.bufferedBytes > 0;
      await table.flush();
      if (hadRows && table !== this.#refilling) table.shrink();
    });
    this.#bufferedBytes = 0;
    const tables = [...this.#tables.values()].flatMap((table) => table.takeStaged(checkpointId) ?? []);
    tables.push(...this.#noteUnfollowed());
    return tables.length === 0 ? undefined : { version: VERSION, token: randomUUID(), tables };
  }

  async settle(): Promise<void> {
    for (const table of this.#tables.values()) await table.settle();
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.#behind]);
    await this.upkeep.stop();
    for (const table of this.#tables.values()) await table.close();
  }

  /** A source names all its tables in its first batch. One that it waits to copy is incomplete, and stays so. */
  #noteUnfollowed(): StagedTable[] {
    if (this.#hasNotedUnfollowed || this.#tables.size === 0) return [];
    this.#hasNotedUnfollowed = true;
    return [...(this.state.receipt?.tables ?? [])]
      .map(([id, { memory = NO_MEMORY }]) => ({ id, memory }))
      .filter(({ id, memory }) => !this.#tables.has(id) && memory.followed && memory.complete)
      .map(({ id, memory }) => ({
        name: tableNameOf(id),
        steps: [],
        memory: { ...memory, followed: false },
        obsolete: [],
      }));
  }

  /** Undefined for news of a table that this state has never written. */
  async #handle(event: TableEvent): Promise<TableWriter | undefined> {
    await this.#behind;
    const id = tableId(event.table);
    let table = this.#tables.get(id);
    if (!table && event.kind !== 'define' && !this.state.receipt?.tables.has(id)) return undefined;
    table ??= await this.#open(event);
    this.#tables.set(id, table);
    this.#bufferedBytes -= table.bufferedBytes;
    await table.handle(event);
    // An event flushes, and an empty buffer that kept its memory would lie outside the budget.
    table.shrink();
    return table;
  }

  async #flushLargest(): Promise<void> {
    await this.#behind;
    const largest = [...this.#tables.values()].reduce((a, b) => (b.bufferedBytes > a.bufferedBytes ? b : a));
    this.#bufferedBytes -= largest.bufferedBytes;
    this.#behind = this.tools.threads.hasWorkers ? largest.flushBehind() : undefined;
    // Whoever waits for it next gets its failure.
    if (this.#behind) this.#behind.catch(() => undefined);
    else await largest.flush();
    this.#keepMemoryOf(largest);
  }

  #keepMemoryOf(table: TableWriter | undefined): void {
    if (table !== this.#refilling) this.#refilling?.shrink();
    this.#refilling = table;
  }

  async #open(event: TableEvent): Promise<TableWriter> {
    const name = { database: event.table.database, table: event.table.table };
    const folder = this.catalog.folderOf(name);
    const remembered = this.state.receipt?.tables.get(tableId(name));
    const schema = await folder.latestSchema();
    const history = await History.read(folder, this.state, remembered?.adopted);
    // An empty table may be written by any state, but it has an earlier writer's pin to clear.
    const isAsRemembered =
      (remembered ? schema && !remembered.needsResync : !history.latest) &&
      history.endsWith(remembered?.lastCommit);
    const request = this.#requests.get(tableId(name));
    const isLost = remembered && (!schema || remembered.needsResync);
    const isAdopted = request ? isForced(request) || isLost : this.state.adoptsTables && !remembered;
    // The folder of a table that is no longer followed may be deleted.
    if (!isAdopted && (schema || remembered?.memory?.followed !== false)) {
      if (remembered && !schema) throw tableGone(folder, this.state);
      if (remembered?.needsResync)
        throw new TailraceError(
          'state',
          `${folder.label} lacks a commit that was given up; ${this.state.takeOver}`,
        );
      history.requireEndsWith(remembered?.lastCommit);
    }
    const source = event.kind === 'define' ? event.table : remembered?.memory?.source;
    const memory = isAsRemembered ? remembered?.memory : undefined;
    const stage = new TableStage(folder, { ...this.tools, properties: this.tools.properties.for(source) });
    if (schema) {
      await stage.open(schema, history.latest, memory?.held);
      await alignTimePrecision(folder, schema);
    }
    const table = new TableWriter(
      name,
      stage,
      this.tools,
      memory,
      isAsRemembered ? undefined : (history.latest?.id ?? 0),
    );
    const restored = new Set([...blockKeysOf(memory?.resync), ...(memory?.held ?? []).flatMap(fileKeysOf)]);
    const needs = (key: string): boolean => restored.has(key) || stage.hasWritten(key);
    this.upkeep.of(name).open({ needs, isMending: () => table.isMending }, source);
    return table;
  }
}

function isRepair(event: TableEvent): boolean {
  return event.kind === 'define' && event.copy?.isRepair === true;
}
