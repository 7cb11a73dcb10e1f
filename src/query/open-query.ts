import fs from 'node:fs/promises';
import os from 'node:os';
import path from 'node:path';
import type { DuckDBDataChunk, DuckDBResult, DuckDBValue } from '@duckdb/node-api';
import { refusal } from '../base/errors.ts';
import { type Logger, stderrLogger } from '../base/log.ts';
import { parseSize } from '../base/units.ts';
import { type CheckpointRecord, recordedTable } from '../lake/checkpoint-record.ts';
import { type Column, displayName } from '../table/schema.ts';
import { type Catalog, LISTS_TABLES, type NamedScan, openCatalog } from './catalog.ts';
import { explained, identifier, openSession, type Session } from './duckdb.ts';
import type { QueryOptions, QueryValue } from './options.ts';
import { writeParquet } from './parquet-output.ts';
import { planReads } from './plan.ts';
import { TableViews } from './table-view.ts';
import { parameterValue, precisionOf, printedTypeOf, valuesOf } from './values.ts';

const INTERRUPT_MS = 20;

/** SQL whose tables are defined, and that is ready to run. */
export class OpenQuery {
  /** The tables that it reads. */
  #tables: readonly NamedScan[] = [];
  readonly #parameters: DuckDBValue[];
  #interrupting: NodeJS.Timeout | undefined;
  /** DuckDB forgets an interrupt that comes before a statement has started, so it is repeated. */
  readonly #interrupt = (): void =>
    void (this.#interrupting = setInterval(() => this.session.connection.interrupt(), INTERRUPT_MS));

  private constructor(
    private readonly session: Session,
    private readonly scratch: string,
    private readonly sql: string,
    private readonly options: QueryOptions,
    private readonly catalog: Catalog,
  ) {
    this.#parameters = (options.params ?? []).map((value, index) =>
      parameterValue(session.duckdb, value, index),
    );
    options.signal?.addEventListener('abort', this.#interrupt);
  }

  /** `location` is a pipeline's file or a warehouse. The caller must close the result. */
  static async open(location: string, sql: string, options: QueryOptions): Promise<OpenQuery> {
    if (sql.trim() === '') throw refusal('The SQL is empty. Try SHOW ALL TABLES.');
    const memoryBytes =
      options.memoryLimit === undefined ? undefined : parseSize(options.memoryLimit, 'The memory limit');
    const catalog = await openCatalog(location, sql, options);
    const scratch = await fs.mkdtemp(path.join(os.tmpdir(), 'tailrace-query-'));
    let [session, query]: [Session?, OpenQuery?] = [];
    try {
      session = await openSession(scratch, memoryBytes);
      query = new OpenQuery(session, scratch, sql, options, catalog);
      await query.#explaining(query.#defineTables());
      return query;
    } catch (error) {
      await (query?.close() ?? release(session, scratch));
      throw error;
    }
  }

  /** The checkpoints whose rows it reads. */
  get records(): CheckpointRecord[] {
    return [...new Set(this.#tables.flatMap(({ scan }) => scan.record ?? []))];
  }

  async run(): Promise<{ columns: Column[]; batches: AsyncGenerator<QueryValue[][], void> }> {
    const { connection, duckdb } = this.session;
    const result = await this.#explaining(connection.stream(this.sql, this.#boundValues));
    const types = result.columnTypes();
    const columns = result
      .deduplicatedColumnNames()
      .map((name, index) => ({ name, type: printedTypeOf(duckdb, types[index]!), nullable: true }));
    return { columns, batches: this.#batchesOf(result) };
  }

  /** Resolves to the number of rows. */
  writeParquet(file: string): Promise<number> {
    return this.#explaining(writeParquet(this.session, this.sql, this.#boundValues, file));
  }

  async close(): Promise<void> {
    this.options.signal?.removeEventListener('abort', this.#interrupt);
    clearInterval(this.#interrupting);
    await release(this.session, this.scratch);
  }

  get #boundValues(): DuckDBValue[] | undefined {
    return this.#parameters.length > 0 ? this.#parameters : undefined;
  }

  async #defineTables(): Promise<void> {
    const { session, options } = this;
    const { tables, onlyDatabase } = this.catalog;
    const databases = new Set([
      ...tables.map(({ name }) => name.database),
      ...(onlyDatabase === undefined ? [] : [onlyDatabase]),
    ]);
    for (const database of databases)
      await session.connection.run(`CREATE SCHEMA IF NOT EXISTS memory.${identifier(database)}`);
    if (onlyDatabase !== undefined) await session.connection.run(`USE memory.${identifier(onlyDatabase)}`);
    const reads = await planReads(session, tables, this.sql, this.#parameters);
    // A mistake in the SQL is reported before any file is fetched for it.
    if (!reads) await this.#requireValid();
    this.#tables = tables.filter((table) => reads?.get(table)!.length !== 0);
    if (options.tag !== undefined) this.#requireTag(options.tag);
    this.#warnOfIncomplete();
    if (LISTS_TABLES.test(this.sql))
      for (const { name, error } of this.catalog.faults)
        this.#log.warn(`${displayName(name)} is left out: ${error.message}`);
    const views = new TableViews(session, this.scratch, options.signal);
    for (const table of tables) await views.define(table, reads?.get(table));
    options.signal?.throwIfAborted();
  }

  async #requireValid(): Promise<void> {
    const { session } = this;
    const statements = await session.connection.extractStatements(this.sql);
    if (statements.count > 1) return;
    await session.connection.run('BEGIN');
    const views = new TableViews(session, this.scratch, undefined);
    for (const table of this.catalog.tables) await views.define(table, []);
    await statements.prepare(0);
    await session.connection.run('ROLLBACK');
  }

  #requireTag(tag: string): void {
    const { tables } = this.catalog;
    if (!tables.some(({ scan }) => scan.isOfTag))
      throw refusal(
        `No table of the query has the tag ${tag}. List a table's tags with tailrace read --tags.`,
      );
    for (const { name } of this.#tables.filter(({ scan }) => !scan.isOfTag))
      this.#log.warn(`${displayName(name)} has no tag ${tag}, so it is read as it is now.`);
  }

  #warnOfIncomplete(): void {
    for (const { name, scan } of this.#tables)
      if (scan.record && recordedTable(scan.record, name)?.complete === false)
        this.#log.warn(
          `${displayName(name)} is being copied or is halted, so it may lack rows or be behind the others.`,
        );
  }

  get #log(): Logger {
    return this.options.log ?? stderrLogger;
  }

  async *#batchesOf(result: DuckDBResult): AsyncGenerator<QueryValue[][], void> {
    const sources = this.#tables.flatMap(({ scan }) => scan.columns);
    const precisions = result.columnNames().map((name) => precisionOf(name, sources));
    for (
      let chunk: DuckDBDataChunk | null;
      (chunk = await this.#explaining(result.fetchChunk())) && chunk.rowCount > 0;
    ) {
      this.options.signal?.throwIfAborted();
      const columns = precisions.map((precision, index) =>
        valuesOf(this.session.duckdb, chunk!.getColumnVector(index), precision),
      );
      yield Array.from({ length: chunk.rowCount }, (_, row) => columns.map((values) => values[row]!));
    }
    this.options.signal?.throwIfAborted();
  }

  /** To DuckDB, a table that could not be opened is one that does not exist. */
  #explaining<T>(work: Promise<T>): Promise<T> {
    return work.catch((error: unknown) => {
      this.options.signal?.throwIfAborted();
      const missing = /Table with name "?(.+?)"? does not exist/.exec(String(error))?.[1]?.toLowerCase();
      throw (
        this.catalog.faults.find(({ name }) =>
          [name.table, displayName(name)].some((it) => it.toLowerCase() === missing),
        )?.error ?? explained(error)
      );
    });
  }
}

async function release(session: Session | undefined, scratch: string): Promise<void> {
  session?.close();
  await fs.rm(scratch, { recursive: true, force: true });
}
