import { isTransient, located } from '../../../base/errors.ts';
import type { ChangeBatch } from '../../../cdc/change-batch.ts';
import { ColumnVector } from '../../../cdc/column-vector.ts';
import type { CapturedTable } from '../catalog/captured-table.ts';
import type { Catalog } from '../catalog/catalog.ts';
import { inputsOf } from '../catalog/zone-expression.ts';
import { Connection } from '../client/connection.ts';
import { quoteName } from '../client/quote.ts';
import type { ServerOptions } from '../options.ts';
import { inputSql, inputText } from './inputs.ts';
import { pushResult, resultSql } from './results.ts';

const MAX_STATEMENT_CHARS = 500_000;

/**
 * Has the server compute, in its own time zone, the VIRTUAL columns that depend on the zone. The binlog has them as
 * each writer's session saw them, and a chunk as they are in UTC. The inputs are sent along, so the answer holds
 * also for a row that has changed since.
 */
export class ZoneColumns {
  /** Opened for the first table that has such a column. */
  #connection: Promise<Connection> | undefined;

  constructor(
    private readonly catalog: Catalog,
    private readonly server: ServerOptions,
    private readonly signal: AbortSignal,
  ) {}

  /** Replaces those columns' values. If it fails, it can be called again with the same batches. */
  async compute(batches: readonly ChangeBatch[]): Promise<void> {
    for (const batch of batches) {
      const table = this.catalog.tableOf(batch.schema)!;
      // One column can be the input of a later one.
      for (const [index, { zoneExpression }] of table.definition.columns.entries()) {
        if (zoneExpression === undefined || batch.length === 0) continue;
        await this.#computeColumn(table, index, batch).catch((error: unknown) => {
          throw isTransient(error) ? error : located(`Computing ${table.targets[index]!.label}`, error);
        });
      }
    }
  }

  disconnect(): void {
    this.#connection?.then(
      (connection) => connection.close(),
      () => undefined,
    );
    this.#connection = undefined;
  }

  async #computeColumn(
    { definition, targets }: CapturedTable,
    index: number,
    batch: ChangeBatch,
  ): Promise<void> {
    const connection = await (this.#connection ??= this.#connect());
    const { columns } = definition;
    const inputs = inputsOf(columns[index]!.zoneExpression!, columns);
    const fields = inputs.map((_, at) => `, c${at} LONGTEXT CHARACTER SET utf8mb4 PATH '$[${at}]'`);
    const typed = inputs.map(
      (input, at) => `${inputSql(targets[input]!, `c${at}`)} AS ${quoteName(columns[input]!.name)}`,
    );
    // The name of a column cannot be empty, or end in a space.
    const select = (rows: string): string =>
      `SELECT /*+ NO_MERGE(typed) */ ${resultSql(columns[index]!)} AS value FROM (
         SELECT ${['n AS `row number `', ...typed].join()}
         FROM JSON_TABLE(CONVERT(x'${Buffer.from(rows).toString('hex')}' USING utf8mb4), '$[*]' COLUMNS (n FOR ORDINALITY${fields.join('')})) sent
       ) typed ORDER BY \`row number \``;

    const vector = batch.columns[index]!;
    const computed = new ColumnVector(vector.type, batch.length);
    while (computed.length < batch.length) {
      const rows: string[] = [];
      for (let row = computed.length, size = 0; row < batch.length && size < MAX_STATEMENT_CHARS; row++) {
        rows.push(
          JSON.stringify(inputs.map((input) => inputText(targets[input]!, batch.columns[input]!.get(row)))),
        );
        size += rows.at(-1)!.length;
      }
      const results = await connection.query<{ value: string | null }>(select(`[${rows.join()}]`));
      if (results.length !== rows.length)
        throw new Error(`The server computed ${results.length} of ${rows.length} rows`);
      for (const { value } of results) {
        if (value !== null) pushResult(targets[index]!, value, computed);
        else if (columns[index]!.nullable) computed.pushNull();
        // A column that takes no NULL has the default of its type then, in any zone.
        else computed.appendRow(vector, computed.length);
      }
    }
    vector.clear();
    vector.append(computed, 0, computed.length);
  }

  async #connect(): Promise<Connection> {
    const connection = await Connection.open(this.server, this.signal);
    await connection.query('SET time_zone = @@global.time_zone');
    return connection;
  }
}
