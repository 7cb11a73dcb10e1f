import { isTransient, located } from '../../../base/errors.ts';
import { ChangeBatch, INSERT, removesRow } from '../../../cdc/change-batch.ts';
import { displayName, type TableName } from '../../../cdc/schema.ts';
import type { ChangeEvent, TableEvent } from '../../../cdc/table-event.ts';
import type { CapturedTable } from '../catalog/captured-table.ts';
import type { Catalog, CatalogNews } from '../catalog/catalog.ts';
import type { Connection } from '../client/connection.ts';
import { readLogStatus, requireVisible } from '../client/server-status.ts';
import type { ZoneColumns } from '../generated/zone-columns.ts';
import { UnfitValue } from '../values/unfit-value.ts';
import type { GtidSet } from '../wire/gtid-set.ts';
import { isAtOrPast, type LogOffset } from '../wire/log-offset.ts';
import { type ChunkQuery, type ChunkRows, contradictsDefinition, MAX_CHUNK_BYTES } from './chunk-query.ts';
import { isAfter, type Key, keyAt, keyTypesOf, literalsOf } from './key-sql.ts';
import type { Throttle } from './throttle.ts';

export interface SavedSnapshot {
  readonly remaining: readonly SavedCopy[];
  readonly rows: number;
}

export interface SavedCopy extends TableName {
  readonly isResync?: boolean;
  /** The last key that was emitted. */
  readonly after?: Key;
  /** What `keyTypesOf` said of the table then. Not every position of version 1 has it. */
  readonly keyTypes?: string;
  /** How many rows were emitted up to that key, for showing progress. */
  readonly rows?: number;
}

/** A table that is not copied yet. */
interface Copy {
  table: CapturedTable;
  /** It has been emitted up to and including this key. */
  after: Key | undefined;
  /** The sink may have rows of it from before. */
  readonly isResync: boolean;
  /** Emitted so far. */
  rows: number;
  /** Rows in its next chunk, if fewer than usual. */
  limit?: number;
}

/** Rows, or why they could not be read. DDL before the high mark would explain that, and then they are read again. */
type Selected = ChunkRows | { readonly error: unknown };

/** Step 2 of the next chunk, under the low mark of the one before. */
interface EarlySelect {
  readonly after: Key;
  readonly result: Promise<Selected>;
}

interface Chunk {
  readonly copy: Copy;
  readonly result: Selected;
  /** The last key of the range; undefined if it is open-ended. */
  readonly end: Key | undefined;
  readonly high: LogOffset;
  /** Logged changes within the range. */
  readonly changes: ChangeBatch;
}

/** Where a key lies. The numbers count the bounds that it is after. */
const [EMITTED, IN_CHUNK, UNREAD] = ['0', '1', '2'];
const MAX_STATEMENT_CHARS = 500_000;

/**
 * Copies tables chunk by chunk, without locks, while the one binlog reader goes on. For each chunk:
 *
 * 1. Wait until all that the reader has passed is visible. This is the low mark, a GTID set.
 * 2. SELECT the next rows in key order.
 * 3. Note the end of the binlog. This is the high mark, a file and offset: all that step 2 saw is before it.
 * 4. Read the binlog up to there. A change to an emitted key is passed on, one within the chunk is
 *    laid over its rows, and one beyond is left to a later step 2. Those two are passed on as `ahead`.
 * 5. Emit the rows, which are now exactly as of the reader's place, as inserts.
 *
 * The marks must be of these two kinds, because a commit reaches the binlog first, then becomes
 * visible, and enters gtid_executed last.
 *
 * While a table is quiet, the next SELECT begins as soon as the last has ended, so that the server need not wait for us.
 * Its rows are used only if the reader has passed no change to the table since, which keeps the old low mark good.
 */
export class Snapshot {
  /** Emitted since the last time that nothing was left to copy. */
  rows: number;
  /** The next chunk is of the first. */
  #copies: Copy[];
  #chunk: Chunk | undefined;
  #early: EarlySelect | undefined;
  /** Since the last SELECT, the reader has passed nothing that concerns the table of the next chunk. */
  #isQuiet = true;
  readonly #chunkRows: number;

  constructor(
    private readonly catalog: Catalog,
    saved: SavedSnapshot | undefined,
    private readonly query: ChunkQuery,
    private readonly zoneColumns: ZoneColumns,
    chunkRows: number,
    private readonly throttle: Throttle,
  ) {
    this.#chunkRows = Math.min(chunkRows, throttle.maxChunkRows);
    this.#copies = (saved?.remaining ?? []).map((copy) => ({
      table: catalog.find(copy)!,
      after: copy.after,
      isResync: copy.isResync ?? false,
      rows: copy.rows ?? 0,
    }));
    this.rows = saved?.rows ?? 0;
  }

  /** Undefined if nothing is left to copy. */
  get current(): TableName | undefined {
    return this.#copies[0]?.table.schema;
  }

  get saved(): SavedSnapshot {
    const remaining = this.#copies.map(({ table, after, isResync, rows }) => ({
      isResync,
      database: table.schema.database,
      table: table.schema.table,
      ...(after && { after, keyTypes: keyTypesOf(table), rows }),
    }));
    return { remaining, rows: this.rows };
  }

  /** Steps 1 to 3, unless a chunk is waiting or it is too soon. The reader must stand between transactions, at `passed`. */
  async fetch(connection: Connection, passed: GtidSet): Promise<void> {
    const [copy] = this.#copies;
    if (!copy || this.#chunk) return;
    const { table, after, limit = this.#chunkRows } = copy;
    const early = await this.#early?.result;
    let result = this.#isQuiet && this.#early?.after === after ? early : undefined;
    this.#early = undefined;
    if (!result) {
      if (!this.throttle.admits()) return;
      await requireVisible(connection, passed);
      result = await this.#select(table, after, limit);
    }
    if ('error' in result && isTransient(result.error)) throw result.error;
    const rows = 'rows' in result && !result.last ? result.rows : undefined;
    const end = rows && keyAt(rows, rows.length - 1);
    if (end) {
      // Wide rows get smaller chunks, which need not be cut short.
      copy.limit = Math.min(this.#chunkRows, Math.ceil((rows.length * MAX_CHUNK_BYTES) / 2 / rows.byteSize));
      if (this.#isQuiet && this.throttle.admits())
        this.#early = { after: end, result: this.#select(table, end, copy.limit) };
    }
    this.#isQuiet = true;
    const changes = new ChangeBatch(table.schema);
    this.#chunk = { copy, result, end, high: await readLogStatus(connection), changes };
  }

  /** Whether a chunk is waiting and the reader, at `place`, has reached its high mark. */
  isReady(place: LogOffset): boolean {
    return this.#chunk !== undefined && isAtOrPast(place, this.#chunk.high);
  }

  /** Step 4: returns the changes to pass on. If it fails, it can be called again with the same batches. */
  async admit(connection: Connection, batches: readonly ChangeBatch[]): Promise<ChangeBatch[]> {
    const chunk = this.#chunk;
    const admitted: ChangeBatch[] = [];
    const inChunk: [ChangeBatch, string][] = [];
    for (const batch of batches) {
      const copy = this.#copies.find(({ table }) => table.schema === batch.schema);
      const places = copy && (await this.#locate(connection, copy, batch));
      if (!places) {
        admitted.push(batch);
        continue;
      }
      if (copy === this.#copies[0]) this.#isQuiet = false;
      if (copy === chunk?.copy) inChunk.push([batch, places]);
      const [emitted, ahead] = [new ChangeBatch(batch.schema), new ChangeBatch(batch.schema)];
      emitted.appendWhere(batch, (row) => places[row] === EMITTED);
      ahead.appendWhere(batch, (row) => places[row] !== EMITTED);
      emitted.loggedAt = batch.loggedAt;
      ahead.role = 'ahead';
      admitted.push(emitted, ahead);
    }
    for (const [batch, places] of inChunk)
      chunk!.changes.appendWhere(batch, (row) => places[row] === IN_CHUNK);
    // Reading the range again later costs less than holding a huge transaction.
    if (chunk && chunk.changes.byteSize > MAX_CHUNK_BYTES) this.#chunk = undefined;
    return admitted;
  }

  /** Call it after `admit`, with what has happened to the catalog since those changes. */
  follow({ events, touched }: CatalogNews): void {
    const { catalog } = this;
    if (events.length > 0 || touched.length > 0) this.#isQuiet = false;
    const chunkId = this.#chunk && catalog.idOf(this.#chunk.copy.table.schema);
    if ([...touched, ...events.map(({ table }) => table)].some((name) => catalog.idOf(name) === chunkId))
      this.#chunk = undefined;
    for (const event of events) {
      const table = catalog.find(event.table);
      const at = this.#placeOf(event.table);
      if (event.kind === 'define' && !event.copy) {
        if (at >= 0) this.#copies[at]!.table = table!;
        continue;
      }
      if (at >= 0) this.#copies.splice(at, 1);
      if (event.kind !== 'define') continue;
      // A table that was up to date does not wait for the first copy of others.
      const isResync = event.copy!.reason !== undefined;
      this.#copies[isResync && (event.statement || event.widenedBy) ? 'unshift' : 'push']({
        table: table!,
        after: undefined,
        isResync,
        rows: 0,
      });
    }
  }

  /** A resync starts over when the columns change, so that the sink compares rows of one schema. */
  withRestart(event: TableEvent): TableEvent {
    if (event.kind !== 'define' || event.copy || !this.#copies[this.#placeOf(event.table)]?.isResync)
      return event;
    const reason = event.widenedBy
      ? 'a column was widened during its resync'
      : `DDL came during its resync: ${event.statement}`;
    return { ...event, copy: { reason, changedColumns: [] } };
  }

  /** Step 5, once `isReady`, between transactions. */
  release(): ChangeEvent[] {
    const { copy, result, end, changes } = this.#chunk!;
    if ('error' in result) {
      // The news of either makes `follow` drop the chunk, which is then read again.
      if (result.error instanceof UnfitValue) this.catalog.widen(copy.table, result.error, 'copy');
      else if (contradictsDefinition(result.error)) this.catalog.unlogged.altered(copy.table.schema);
      else throw result.error;
      return [];
    }
    const rows = changes.length > 0 ? overlay(result.rows, changes) : result.rows;
    rows.role = 'copied';
    this.rows += rows.length;
    this.#chunk = undefined;
    if (!end) {
      this.#copies = this.#copies.filter((other) => other !== copy);
      return [rows, { kind: 'copied', table: rows.schema }];
    }
    copy.after = end;
    copy.rows += rows.length;
    return [rows];
  }

  /** Forgets the waiting chunk, whose high mark means nothing on another server. */
  disconnect(): void {
    this.#chunk = undefined;
    this.#isQuiet = false;
    this.query.close();
  }

  #select(table: CapturedTable, after: Key | undefined, limit: number): Promise<Selected> {
    const selected = this.throttle.charge(async () => {
      const chunk = await this.query.select(table, after, limit);
      await this.zoneColumns.compute(chunk.rows);
      return chunk;
    });
    return selected.catch((error: unknown) => ({
      error:
        isTransient(error) || error instanceof UnfitValue || contradictsDefinition(error)
          ? error
          : located(`Reading ${displayName(table.schema)}`, error),
    }));
  }

  #placeOf(name: TableName): number {
    return this.#copies.findIndex(({ table }) => this.catalog.idOf(table.schema) === this.catalog.idOf(name));
  }

  /** One of EMITTED, IN_CHUNK and UNREAD for each row. */
  async #locate(connection: Connection, copy: Copy, batch: ChangeBatch): Promise<string> {
    const { table } = copy;
    const chunk = this.#chunk?.copy === copy ? this.#chunk : undefined;
    const [start, end] = [copy.after, chunk?.end].map((key) => key && literalsOf(table, key));
    if (!start && !end) return (chunk ? IN_CHUNK : UNREAD).repeat(batch.length);
    let places = '';
    for (let row = 0; row < batch.length;) {
      let list = "''";
      for (; row < batch.length && list.length < MAX_STATEMENT_CHARS; row++) {
        const key = literalsOf(table, keyAt(batch, row));
        const pastStart = start ? isAfter(table, start, key) : '1';
        list += `,${pastStart}+${end ? isAfter(table, end, key) : chunk ? '0' : pastStart}`;
      }
      const [answer] = await connection.query<{ places: string }>(`SELECT CONCAT(${list}) AS places`);
      places += answer!.places;
    }
    if (places.length !== batch.length)
      throw new Error(`The server placed ${places.length} of ${batch.length} keys`);
    return places;
  }
}

/** The rows after the changes. A change that the SELECT had already seen does no harm, since the last one wins. */
function overlay(rows: ChangeBatch, changes: ChangeBatch): ChangeBatch {
  const lastChange = new Map<string, number>();
  for (let row = 0; row < changes.length; row++) lastChange.set(changes.keyOf(row), row);
  const winners = new Set(lastChange.values());
  const merged = new ChangeBatch(rows.schema, rows.length);
  merged.appendWhere(rows, (row) => !lastChange.has(rows.keyOf(row)));
  merged.appendWhere(changes, (row) => winners.has(row) && !removesRow(changes.kinds.words[row]!));
  merged.kinds.words.fill(INSERT);
  merged.origins.length = 0;
  return merged;
}
