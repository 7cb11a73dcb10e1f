import { isTransient, located, refusal } from '../../base/errors.ts';
import { ChangeBatch } from '../../table/change-batch.ts';
import { keyAt, keyVectors } from '../../table/runs/block.ts';
import { compareKeys } from '../../table/runs/row-order.ts';
import { displayName, type TableName, type TableSchema } from '../../table/schema.ts';
import type { Chunk, ChunkReader, Key } from '../contracts/change-source.ts';
import type { ChangeEvent, TableEvent } from '../contracts/table-event.ts';
import type { CopyProgress } from '../stored/cascades.ts';
import { overlay } from './overlay.ts';
import type { SavedCopy, SavedSnapshot } from './position.ts';
import { TableScan } from './table-scan.ts';
import type { Throttle } from './throttle.ts';

/** A chunk of wide rows should be cut short at this size. */
export const MAX_CHUNK_BYTES = 32 * 2 ** 20;

/** A chunk is not checked against more cascades than this, but selected again. */
const MAX_CASCADES = 2 ** 20;

/** A table that is not copied yet. */
interface Copy {
  table: TableSchema;
  /** It has been emitted up to and including this key. */
  after: Key | undefined;
  /** The keys beyond this one count as emitted too. */
  until: Key | undefined;
  /** Whether the log has changed rows that were not read yet. */
  isWrittenAhead?: boolean;
  /** The sink may have rows of it from before. */
  readonly isResync: boolean;
  /** Emitted so far. */
  rows: number;
  /** Rows in its next chunk, if fewer than usual. */
  limit?: number;
  /** For a table without a key. */
  readonly scan: TableScan | undefined;
}

/** Rows, or why they could not be read. DDL before the high mark would explain that, and then they are read again. */
type Selected = Chunk | { readonly error: unknown };

/** Step 2 of the next chunk, under the low mark of the one before. */
interface EarlySelect {
  readonly copy: Copy;
  readonly after: Key | undefined;
  readonly result: Promise<Selected>;
}

/** A chunk that waits for the log to reach its high mark. */
interface WaitingChunk {
  readonly copy: Copy;
  readonly result: Selected;
  /** The last key of the range; undefined if it reaches as far as the copy does. */
  readonly end: Key | undefined;
  /** Present if the range is that after the table's last key, which is this one. */
  readonly tailAfter?: Key;
  readonly high: unknown;
  /** Logged changes within the range. */
  readonly changes: ChangeBatch;
  /** The hashes of the foreign keys whose rows have changed without being logged. */
  readonly cascades: Set<number>;
}

/** The tables that the reader has passed a change to since the last low mark. */
type Changed = Set<TableSchema> | 'all';

/** Where a key lies. */
type Place = 'emitted' | 'in-chunk' | 'unread';

/**
 * Copies tables chunk by chunk, without locks, while the one reader of the log goes on. For each chunk:
 *
 * 1. Wait until all that the reader has passed is visible to queries. This is the low mark.
 * 2. Select the next rows in key order.
 * 3. Note the end of the log. This is the high mark: all that step 2 saw is before it.
 * 4. Read the log up to there. A change to an emitted key is passed on, one within the chunk is
 *    laid over its rows, and one beyond is left to a later step 2. Those two are passed on as `ahead`.
 * 5. Emit the rows, which are now exactly as of the reader's place, as inserts.
 *
 * The next select, of the same table or the next, begins as soon as the last has ended, so that the server need not wait
 * for us. Its rows are used only if the reader has passed no change to their table since, which keeps the old low mark good.
 *
 * New rows at the end of the key could outrun the chunks. So once a table is written ahead of its copy, the range after
 * its last key is taken as the next chunk, which has no rows. From then on the log alone fills that range.
 *
 * A cascade names no rows, so it cannot be laid over a chunk. A chunk that has one of its rows is selected again.
 */
export class Snapshot implements CopyProgress {
  /** Emitted since the last time that nothing was left to copy. */
  rows: number;
  /** The next chunk is of the first. */
  #copies: Copy[];
  #chunk: WaitingChunk | undefined;
  #early: EarlySelect | undefined;
  #changed: Changed = new Set();
  /** Where the rows of the last admitted batches lie. */
  readonly #places = new WeakMap<ChangeBatch, Place[]>();

  /** Of the `saved` copies, those of `tables` go on. */
  constructor(
    private readonly chunks: ChunkReader,
    private readonly idOf: (name: TableName) => string,
    private readonly limits: { readonly chunkRows: number; readonly throttle: Throttle },
    saved: SavedSnapshot | undefined,
    tables: readonly TableSchema[],
  ) {
    const schemas = new Map(tables.map((table) => [idOf(table), table]));
    this.#copies = (saved?.remaining ?? []).flatMap((copy) => {
      const table = schemas.get(idOf(copy));
      return table ? [restoredCopy(copy, table)] : [];
    });
    this.rows = saved?.rows ?? 0;
  }

  /** Undefined if nothing is left to copy. */
  get current(): TableName | undefined {
    return this.#copies[0]?.table;
  }

  get saved(): SavedSnapshot {
    const remaining = this.#copies.map(({ table, after, until, isResync, rows }) => ({
      isResync,
      database: table.database,
      table: table.table,
      ...(after && { after, keyTypes: keyTypesOf(table), rows }),
      ...(until && { until }),
    }));
    return { remaining, rows: this.rows };
  }

  /** Whether a chunk is waiting and the log has reached its high mark. */
  get isReady(): boolean {
    return this.#chunk !== undefined && this.chunks.hasReached(this.#chunk.high);
  }

  /** The tables without a key whose copy has to start over. */
  get interrupted(): TableName[] {
    return this.#copies.flatMap(({ table, scan }) => (scan?.isInterrupted ? [table] : []));
  }

  /** Once `isReady`: the chunk's rows, if cascades may have changed some of them. */
  get cascaded(): { readonly rows: ChangeBatch; readonly hashes: ReadonlySet<number> } | undefined {
    const { result, changes, cascades } = this.#chunk!;
    return 'rows' in result && cascades.size > 0
      ? { rows: overlay(result.rows, changes), hashes: cascades }
      : undefined;
  }

  isCopying(table: TableName): boolean {
    return this.#copyOf(table) !== undefined;
  }

  scanOf(table: TableName): TableScan | undefined {
    return this.#copyOf(table)?.scan;
  }

  hasBegun(table: TableName): boolean {
    const copy = this.#copyOf(table);
    return (
      copy !== undefined && (copy.after !== undefined || copy === this.#chunk?.copy || !!copy.scan?.hasBegun)
    );
  }

  isAhead(batch: ChangeBatch, row: number): boolean {
    return (this.#places.get(batch)?.[row] ?? 'emitted') !== 'emitted';
  }

  noteCascade(table: TableSchema, hash: number): void {
    this.#noteChange(table);
    const chunk = this.#chunk;
    if (table !== chunk?.copy.table || chunk.copy.scan) return;
    if (chunk.cascades.add(hash).size > MAX_CASCADES) this.retryChunk();
  }

  /** The next try is of half the rows, so that steady cascades cannot hold the copy up for good. */
  retryChunk(): void {
    const { copy, result } = this.#chunk!;
    if ('rows' in result) copy.limit = Math.ceil(result.rows.length / 2) || 1;
    [this.#chunk, this.#changed] = [undefined, 'all'];
  }

  /**
   * Steps 1 to 3, unless a chunk is waiting or it is too soon. The log must stand between transactions. Parents are copied
   * before their children, so that the cascades through them are known.
   */
  async fetch(parentsOf: (table: TableName) => readonly TableName[]): Promise<void> {
    if (this.#copies.length === 0) return this.limits.throttle.stop();
    if (this.#chunk || this.chunks.isBusy) return;
    const copy = this.#turnToAncestor(parentsOf);
    const { chunkRows, throttle } = this.limits;
    const { after, limit = chunkRows, scan } = copy;
    if (scan?.isInterrupted) return;
    const early = await this.#early?.result;
    const isUsable =
      this.#early?.copy === copy && this.#early.after === after && isQuiet(copy, after, this.#changed);
    let result = isUsable ? early : undefined;
    this.#early = undefined;
    if (!result && (await this.#fetchTail(copy))) return;
    const changedBefore = this.#changed;
    if (!result) {
      if (!throttle.admits()) return;
      if (!scan?.isOpen) {
        await this.chunks.waitUntilVisible?.();
        this.#changed = new Set();
      }
      result = await this.#select(copy, after, limit);
    }
    if ('error' in result && isTransient(result.error)) throw result.error;
    const rows = 'rows' in result && !result.last && !scan ? result.rows : undefined;
    const end = rows && keyAt(rows, rows.length - 1);
    // Wide rows get smaller chunks, which need not be cut short.
    if (end) copy.limit = Math.min(chunkRows, Math.ceil((rows.length * MAX_CHUNK_BYTES) / 2 / rows.byteSize));
    const next = end ? copy : this.#copies[1];
    const mayBeUsed = next && !next.scan && !scan && 'rows' in result && isQuiet(next, end, changedBefore);
    if (mayBeUsed && throttle.admits()) {
      const from = end ?? next.after;
      this.#early = { copy: next, after: from, result: this.#select(next, from, next.limit ?? chunkRows) };
    }
    await this.#awaitLog({ copy, result, end });
  }

  /** Step 4: returns the changes to pass on. If it fails, it can be called again with the same batches. */
  async admit(batches: readonly ChangeBatch[]): Promise<ChangeBatch[]> {
    const chunk = this.#chunk;
    const admitted: ChangeBatch[] = [];
    const inChunk: [ChangeBatch, Place[]][] = [];
    for (const batch of batches) {
      this.#noteChange(batch.schema);
      const copy = this.#copies.find(({ table }) => table === batch.schema);
      const places = copy && !copy.scan && (await this.#locate(copy, batch));
      if (!places) {
        admitted.push(batch);
        continue;
      }
      this.#places.set(batch, places);
      if (copy.after && places.includes('unread')) copy.isWrittenAhead = true;
      if (copy === chunk?.copy) inChunk.push([batch, places]);
      const [emitted, ahead] = [new ChangeBatch(batch.schema), new ChangeBatch(batch.schema)];
      emitted.appendWhere(batch, (row) => places[row] === 'emitted');
      ahead.appendWhere(batch, (row) => places[row] !== 'emitted');
      emitted.loggedAt = batch.loggedAt;
      ahead.role = 'ahead';
      admitted.push(emitted, ahead);
    }
    for (const [batch, places] of inChunk)
      chunk!.changes.appendWhere(batch, (row) => places[row] === 'in-chunk');
    // Reading the range again later costs less than holding a huge transaction.
    if (chunk && (chunk.changes.byteSize > MAX_CHUNK_BYTES || chunk.copy.scan?.shouldRestartPass))
      this.#discardChunk();
    return admitted;
  }

  /** Call it after `admit`, with what has happened to the tables since those changes. Returns the events to pass on. */
  follow(events: readonly TableEvent[], touched: readonly TableName[] = []): TableEvent[] {
    const named = [...touched, ...events.map(({ table }) => table)];
    if (named.length > 0) this.#changed = 'all';
    // A query that is under way has a lock on its table's definition, so its rows are older than any DDL that is logged.
    const isNamed = named.some(
      (name) => this.#chunk && this.idOf(name) === this.idOf(this.#chunk.copy.table),
    );
    if (isNamed && !this.#chunk!.copy.scan?.isCounting) this.#discardChunk();
    return events.map((event) => this.#follow(event));
  }

  /** Step 5, once `isReady`, between transactions. */
  emitChunk(): ChangeEvent[] {
    const { copy, result, end, tailAfter, changes } = this.#chunk!;
    this.#chunk = undefined;
    if ('error' in result || copy.scan?.shouldRestartPass) copy.scan?.close();
    if ('error' in result) {
      if (this.chunks.redefineAfter?.(result.error, copy.table)) return [];
      throw located(`Reading ${displayName(copy.table)}`, result.error);
    }
    if (copy.scan && !copy.scan.isOpen) return [];
    const rows = overlay(result.rows, changes);
    rows.role = 'copied';
    this.rows += rows.length;
    if (tailAfter) {
      copy.until = tailAfter;
      return [rows];
    }
    if (copy.scan ? copy.scan.emitted(result.last) : !end) {
      this.#copies = this.#copies.filter((other) => other !== copy);
      return [rows, { kind: 'copied', table: rows.schema }];
    }
    copy.after = end;
    copy.rows += rows.length;
    return [rows];
  }

  /** Forgets the waiting chunk, whose high mark means nothing on another server. */
  disconnect(): void {
    for (const { scan } of this.#copies) scan?.close();
    this.#chunk = undefined;
    this.#changed = 'all';
    this.limits.throttle.stop();
    this.chunks.disconnect?.();
  }

  #follow(event: TableEvent): TableEvent {
    const at = this.#copies.findIndex(({ table }) => this.idOf(table) === this.idOf(event.table));
    if (event.kind === 'define' && !event.copy) {
      // A resync starts over when the columns change, so that the sink compares rows of one schema.
      const reason = { kind: 'restart', statement: event.widenedBy ? undefined : event.statement } as const;
      if (this.#copies[at]?.scan?.hasBegun) return this.#follow({ ...event, copy: { reason } });
      if (this.#copies[at]?.isResync) return this.#follow({ ...event, copy: { reason, changedColumns: [] } });
      if (at >= 0) this.#copies[at]!.table = event.table;
      return event;
    }
    if (at >= 0 && this.#copies[at] === this.#chunk?.copy) this.#chunk = undefined;
    if (at >= 0) this.#copies.splice(at, 1)[0]!.scan?.close();
    if (event.kind !== 'define') return event;
    const copy = {
      table: event.table,
      after: undefined,
      until: undefined,
      isResync: event.copy!.reason !== undefined,
      rows: 0,
      scan: scanFor(event.table),
    };
    // A table that was up to date does not wait for the first copy of others.
    if (copy.isResync && (event.statement || event.widenedBy)) this.#copies.unshift(copy);
    else this.#copies.push(copy);
    return event;
  }

  /** Steps 1 to 3 for the range after the table's last key. False if that is not the next chunk. */
  async #fetchTail(copy: Copy): Promise<boolean> {
    const { chunks } = this;
    if (!copy.isWrittenAhead || copy.until || !chunks.lastKey) return false;
    await chunks.waitUntilVisible?.();
    // Any lasting error comes again with the next chunk, which explains it.
    const tailAfter = await chunks.lastKey(copy.table, copy.after!).catch((error: unknown) => {
      if (isTransient(error)) throw error;
    });
    if (!tailAfter) return false;
    const result = { rows: new ChangeBatch(copy.table), last: false };
    await this.#awaitLog({ copy, result, end: undefined, tailAfter });
    return true;
  }

  async #awaitLog(chunk: Pick<WaitingChunk, 'copy' | 'result' | 'end' | 'tailAfter'>): Promise<void> {
    const high = await this.chunks.highMark();
    this.#chunk = { ...chunk, high, changes: new ChangeBatch(chunk.copy.table), cascades: new Set() };
  }

  #noteChange(table: TableSchema): void {
    if (this.#changed !== 'all') this.#changed.add(table);
  }

  #select({ table, until, scan }: Copy, after: Key | undefined, limit: number): Promise<Selected> {
    const { chunks } = this;
    return this.limits.throttle
      .charge(() =>
        scan ? scan.next(() => chunks.scan!(table), limit) : chunks.readChunk(table, { after, until }, limit),
      )
      .catch((error: unknown) => ({ error }));
  }

  #discardChunk(): void {
    this.#chunk?.copy.scan?.close();
    this.#chunk = undefined;
  }

  #copyOf(name: TableName): Copy | undefined {
    const id = this.idOf(name);
    return this.#copies.find(({ table }) => this.idOf(table) === id);
  }

  /** Puts the first copy's remotest ancestor that is still to be copied in front, unless the first has begun. */
  #turnToAncestor(parentsOf: (table: TableName) => readonly TableName[]): Copy {
    const chain = [this.#copies[0]!];
    for (const { table } of this.hasBegun(chain[0]!.table) ? [] : chain) {
      const parent = parentsOf(table)
        .map((name) => this.#copyOf(name))
        .find((copy) => copy && !chain.includes(copy));
      if (parent) chain.push(parent);
    }
    const first = chain.at(-1)!;
    if (chain.length > 1) this.#copies = [first, ...this.#copies.filter((copy) => copy !== first)];
    return first;
  }

  async #locate(copy: Copy, batch: ChangeBatch): Promise<Place[]> {
    const chunk = this.#chunk?.copy === copy ? this.#chunk : undefined;
    // Each range is given with its last key, and the last one has none.
    const ends: [Place, Key | undefined][] = copy.after ? [['emitted', copy.after]] : [];
    if (chunk?.tailAfter) ends.push(['unread', chunk.tailAfter], ['in-chunk', undefined]);
    else if (chunk?.end) ends.push(['in-chunk', chunk.end], ['unread', copy.until]);
    else ends.push([chunk ? 'in-chunk' : 'unread', copy.until]);
    if (copy.until) ends.push(['emitted', undefined]);
    const [ranges, bounds] = [ends.map(([place]) => place), ends.flatMap(([, end]) => (end ? [end] : []))];
    if (bounds.length === 0) return new Array<Place>(batch.length).fill(ranges[0]!);
    const counts = (await this.chunks.locate?.(batch, bounds)) ?? locateByBytes(batch, bounds);
    return Array.from(counts, (count) => ranges[count]!);
  }
}

/** A cascade may reach a table unnoticed until its copy has begun, so before that a change to any table counts. */
function isQuiet({ table }: Copy, after: Key | undefined, changed: Changed): boolean {
  return changed !== 'all' && (after ? !changed.has(table) : changed.size === 0);
}

function restoredCopy(
  { after, until, keyTypes, isResync = false, rows = 0 }: SavedCopy,
  table: TableSchema,
): Copy {
  const scan = scanFor(table, true);
  if (!after || keyTypes === keyTypesOf(table)) return { table, after, until, isResync, rows, scan };
  throw refusal(
    `An option of the source has changed the type of the key of ${displayName(table)} in the middle of its snapshot, from ${keyTypes} to ${keyTypesOf(table)}. ` +
      'Undo that change until the table is copied.',
  );
}

function scanFor({ primaryKey }: TableSchema, wasBegun = false): TableScan | undefined {
  return primaryKey.length === 0 ? new TableScan(wasBegun) : undefined;
}

function keyTypesOf({ primaryKey, columns }: TableSchema): string {
  return primaryKey.map((index) => columns[index]!.type.name).join();
}

function locateByBytes(batch: ChangeBatch, bounds: readonly Key[]): number[] {
  const key = batch.keyColumns;
  const places = bounds.map((bound) => ({ key: keyVectors(batch.schema, bound), index: 0 }));
  return Array.from(
    { length: batch.length },
    (_, index) => places.filter((bound) => compareKeys({ key, index }, bound) > 0).length,
  );
}
