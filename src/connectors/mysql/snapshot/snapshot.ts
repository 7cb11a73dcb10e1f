import { isTransient, located, TailraceError } from '../../../base/errors.ts';
import { ChangeBatch, INSERT, removesRow } from '../../../cdc/change-batch.ts';
import { displayName } from '../../../cdc/schema.ts';
import type { CapturedTable } from '../catalog/captured-table.ts';
import type { Connection } from '../client/connection.ts';
import { awaitVisible, isAtOrPast, type LogOffset, readLogStatus } from '../client/server-status.ts';
import type { GtidSet } from '../gtid-set.ts';
import { type ChunkQuery, type ChunkRows, MAX_CHUNK_BYTES } from './chunk-query.ts';
import { isAfter, type Key, keyAt, literalsOf } from './key-sql.ts';

/** How far the snapshot has come. Replaced, never changed, so that a position can hold on to it. */
export interface SnapshotProgress {
  /** The tables that are not finished, the current one first. */
  readonly remaining: readonly CapturedTable[];
  /** The current table has been emitted up to and including this key. */
  readonly after: Key | undefined;
  readonly rows: number;
}

interface Chunk {
  /** Rows, or why they could not be read. A schema change before `high` would be the better explanation. */
  readonly result: ChunkRows | { readonly error: unknown };
  /** The last key of the range; undefined if it is open-ended. */
  readonly end: Key | undefined;
  readonly high: LogOffset;
  /** Logged changes within the range. */
  readonly changes: ChangeBatch;
}

/** Where a key lies. The numbers count the bounds that it is after. */
const [EMITTED, IN_CHUNK, UNREAD] = ['0', '1', '2'];
const MAX_STATEMENT_CHARS = 500_000;
const VISIBILITY_WAIT_SECONDS = 60;

/**
 * Copies tables chunk by chunk, without locks, while the one binlog reader goes on. For each chunk:
 *
 * 1. Wait until all that the reader has passed is visible. This is the low mark, a GTID set.
 * 2. SELECT the next rows in key order.
 * 3. Note the end of the binlog. This is the high mark, a file and offset: all that step 2 saw is before it.
 * 4. Read the binlog up to there. A change to an emitted key is passed on, one within the chunk is
 *    laid over its rows, and one beyond is dropped, since a later step 2 will see it.
 * 5. Emit the rows, which are now exactly as of the reader's place, as inserts.
 *
 * The marks must be of these two kinds, because a commit reaches the binlog first, then becomes
 * visible, and enters gtid_executed last.
 */
export class Snapshot {
  #chunk: Chunk | undefined;
  #limit: number;

  constructor(
    public progress: SnapshotProgress,
    private readonly query: ChunkQuery,
    private readonly chunkRows: number,
  ) {
    this.#limit = chunkRows;
  }

  get finished(): boolean {
    return this.progress.remaining.length === 0;
  }

  /** Steps 1 to 3, unless a chunk is waiting already. The reader must stand between transactions, at `passed`. */
  async fetch(connection: Connection, passed: GtidSet): Promise<void> {
    const [table] = this.progress.remaining;
    if (!table || this.#chunk) return;
    if (!(await awaitVisible(connection, passed, VISIBILITY_WAIT_SECONDS))) {
      throw new TailraceError(
        'transient',
        'MySQL has logged transactions that do not become visible. Is a commit stuck?',
      );
    }
    const result = await this.query
      .select(table, this.progress.after, this.#limit)
      .catch((error: unknown) => {
        if (isTransient(error)) throw error;
        return { error: located(`Reading ${displayName(table.schema)}`, error) };
      });
    const end = 'rows' in result && !result.last ? keyAt(result.rows, result.rows.length - 1) : undefined;
    this.#chunk = {
      result,
      end,
      high: await readLogStatus(connection),
      changes: new ChangeBatch(table.schema),
    };
  }

  /** Whether a chunk is waiting and the reader, at `place`, has reached its high mark. */
  isReady(place: LogOffset): boolean {
    return this.#chunk !== undefined && isAtOrPast(place, this.#chunk.high);
  }

  /** Step 4: returns the changes to pass on. If it fails, it can be called again with the same batches. */
  async admit(connection: Connection, batches: readonly ChangeBatch[]): Promise<ChangeBatch[]> {
    const { remaining } = this.progress;
    const admitted = batches.filter((batch) => !remaining.some((table) => table.schema === batch.schema));
    const current = batches.find((batch) => batch.schema === remaining[0]?.schema);
    if (!current) return admitted;
    const places = await this.#locate(connection, remaining[0]!, current);
    const emitted = new ChangeBatch(current.schema);
    emitted.appendWhere(current, (row) => places[row] === EMITTED);
    this.#chunk?.changes.appendWhere(current, (row) => places[row] === IN_CHUNK);
    // Reading the range again later costs less than holding a huge transaction.
    if ((this.#chunk?.changes.byteSize ?? 0) > MAX_CHUNK_BYTES) this.#chunk = undefined;
    return [...admitted, emitted];
  }

  /** Step 5, once `isReady`, between transactions. */
  release(): ChangeBatch {
    const { result, end, changes } = this.#chunk!;
    if ('error' in result) throw result.error;
    const rows = changes.length > 0 ? overlay(result.rows, changes) : result.rows;
    const { remaining } = this.progress;
    this.progress = {
      remaining: end ? remaining : remaining.slice(1),
      after: end,
      rows: this.progress.rows + rows.length,
    };
    this.#chunk = undefined;
    // Wide rows get smaller chunks, which need not be cut short.
    const fitting = Math.ceil((result.rows.length * MAX_CHUNK_BYTES) / 2 / result.rows.byteSize);
    this.#limit = end ? Math.min(this.chunkRows, fitting) : this.chunkRows;
    return rows;
  }

  /** Forgets the waiting chunk, whose high mark means nothing on another server. */
  disconnect(): void {
    this.#chunk = undefined;
    this.query.close();
  }

  /** One of EMITTED, IN_CHUNK and UNREAD for each row. */
  async #locate(connection: Connection, table: CapturedTable, batch: ChangeBatch): Promise<string> {
    const [start, end] = [this.progress.after, this.#chunk?.end].map((key) => key && literalsOf(table, key));
    const chunk = this.#chunk;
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
