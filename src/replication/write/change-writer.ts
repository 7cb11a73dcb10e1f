import { randomUUID } from 'node:crypto';
import { mapConcurrently } from '../../base/concurrency.ts';
import { ChangeBatch } from '../../table/change-batch.ts';
import { tableId, tableNameOf, type TableName } from '../../table/schema.ts';
import { type ChangeEvent, takesOver, type TableEvent, countRows } from '../contracts/table-event.ts';
import type { Sink, SinkWriter, WriterContext } from '../../runtime/contracts/sink.ts';
import {
  blockKeysOf,
  checkVersion,
  NO_MEMORY,
  type Receipt,
  type Staged,
  type StagedTable,
  VERSION,
} from '../contracts/staged.ts';
import { TableStage } from './table-stage.ts';
import { TableWriter } from './table-writer.ts';
import type { Names } from '../contracts/names.ts';
import type { WritableTables, SinkUpkeep } from '../contracts/table-sink.ts';
import type { SchemaPolicy } from '../evolution/schema-policy.ts';

export interface WriteOptions {
  readonly policy: SchemaPolicy;
  readonly names: Names;
  /** Whether a table that the state has not written yet is taken as it is, whoever wrote it. */
  readonly adoptsTables?: boolean;
  /** Whether the user has asked for a table to be read again, by a resync or a repair. */
  readonly isAskedFor?: (name: TableName) => Promise<boolean>;
}

/** The engine's sink for a change stream. It writes each table to the one of the same name. */
export function changeSink(
  tables: WritableTables,
  options: WriteOptions,
): Sink<ChangeEvent, Staged, Receipt> {
  return {
    usesWorkers: tables.usesWorkers,
    countOf: countRows,
    openCommitter: (context) => tables.openCommitter(context, options.isAskedFor),
    openWriter: (context) => new ChangeWriter(tables, options, context),
  };
}

/** Deals rows and events out to their tables, and keeps what all of them buffer within one budget. */
class ChangeWriter implements SinkWriter<ChangeEvent, Staged> {
  readonly #upkeep: SinkUpkeep | undefined;
  readonly #bufferBytes: number;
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
    private readonly sink: WritableTables,
    private readonly options: WriteOptions,
    private readonly context: WriterContext<Receipt>,
  ) {
    checkVersion(context.receipt);
    this.#bufferBytes = sink.bufferBytes;
    this.#upkeep = sink.upkeep?.(context);
    // No event will name these, and their tags have to expire.
    for (const [id, { memory }] of context.receipt?.tables ?? [])
      if (memory?.isDropped)
        this.#upkeep?.open(tableNameOf(id), { needs: () => false, isResyncing: () => true }, memory.source);
  }

  async write(events: readonly ChangeEvent[]): Promise<void> {
    // A source names its tables before it says which of them it reads again.
    const requests = events.filter(
      (event) => !(event instanceof ChangeBatch) && (takesOver(event) || isRepair(event)),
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
      while (this.#bufferedBytes >= this.#bufferBytes) await this.#flushLargest();
    }
  }

  catchUp(): Promise<void> | undefined {
    return this.#upkeep?.catchUp();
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
    await this.#upkeep?.stop();
    for (const table of this.#tables.values()) await table.close();
  }

  /** A source names all its tables in its first batch. One that it waits to copy is incomplete, and stays so. */
  #noteUnfollowed(): StagedTable[] {
    if (this.#hasNotedUnfollowed || this.#tables.size === 0) return [];
    this.#hasNotedUnfollowed = true;
    return [...(this.context.receipt?.tables ?? [])]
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
    if (!table && event.kind !== 'define' && !this.context.receipt?.tables.has(id)) return undefined;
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
    this.#behind = this.sink.usesWorkers && this.context.workerPool ? largest.flushBehind() : undefined;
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
    const { stateId, log, published, receipt } = this.context;
    const remembered = receipt?.tables.get(tableId(name));
    const source = event.kind === 'define' ? event.table : remembered?.memory?.source;
    const stored = this.sink.table(name, source, this.context);
    const schema = await stored.latestSchema();
    const conflict = await stored.findConflict({ stateId, receipt: remembered, pending: [] }, schema);
    const request = this.#requests.get(tableId(name));
    const isLost = remembered && (!schema || remembered.needsResync);
    const isAdopted = request ? takesOver(request) || isLost : this.options.adoptsTables && !remembered;
    // The folder of a table that is no longer followed may be deleted.
    if (conflict && !isAdopted && (schema || remembered?.memory?.followed !== false)) throw conflict;
    // An empty table may be written by any state, but its snapshots are an earlier writer's.
    const latest = conflict || !remembered ? await stored.latestSnapshot() : undefined;
    const isAsRemembered = !conflict && !latest;
    const memory = isAsRemembered ? remembered?.memory : undefined;
    const stage = new TableStage(stored, published);
    if (schema) {
      await stage.open(schema, memory?.held);
      await stored.migrate?.(schema);
    }
    const adopts = isAsRemembered ? undefined : (latest?.id ?? 0);
    const table = new TableWriter(name, stage, { ...this.options, log }, memory, adopts);
    const restored = new Set([
      ...blockKeysOf(memory?.resync),
      ...(memory?.held ?? []).flatMap(stage.fileKeysOf),
    ]);
    const needs = (key: string): boolean => restored.has(key) || stage.hasWritten(key);
    this.#upkeep?.open(name, { needs, isResyncing: () => table.isResyncing }, source);
    return table;
  }
}

function isRepair(event: TableEvent): boolean {
  return event.kind === 'define' && event.copy?.isRepair === true;
}
