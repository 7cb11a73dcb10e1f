import { isDeepStrictEqual } from 'node:util';
import { unsupported } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import { ChangeBatch } from '../cdc/change-batch.ts';
import { targetsOf } from '../cdc/routing/route.ts';
import { displayName, tableId, type TableName, tableNameOf, type TableSchema } from '../cdc/schema.ts';
import { SchemaPolicy } from '../cdc/schema-policy.ts';
import type { ChangeEvent, TableEvent } from '../cdc/table-event.ts';
import { hasVolatileKey, keyNames } from '../cdc/target-schema.ts';
import { isSelected } from '../connectors/mysql/catalog/selection.ts';
import { randomServerId } from '../connectors/mysql/options.ts';
import { type Mismatch, TableAudit } from '../connectors/paimon/audit/table-audit.ts';
import { WarehouseView } from '../connectors/paimon/audit/warehouse-view.ts';
import { BlockFiles } from '../connectors/paimon/resync/block-files.ts';
import { stoppedBy } from '../operators/dead-letters.ts';
import { MAIN_SPLIT } from '../runtime/contracts/source.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import { type PipelinePosition, RoutedReader } from './routed-reader.ts';
import { type SavedState, SOURCE_ID } from './saved-state.ts';

/** Each table ends with one call of `compared` or `skipped`. */
export interface VerifyReport {
  mismatch(table: TableName, mismatch: Mismatch): void;
  compared(table: TableName, rows: number): void;
  skipped(table: TableName, why: string): void;
}

export interface VerifyContext {
  /** An empty place for about as many bytes as the largest table has. */
  readonly scratch: ObjectStore;
  readonly report: VerifyReport;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

const BUFFER_BYTES = 16 * 2 ** 20;

/**
 * Compares MySQL with Paimon. A second source starts at the checkpoint's position and copies every table, so each
 * change that Paimon may or may not have yet is seen, and is no difference. Returns how many of those there were.
 */
export async function verify(
  pipeline: Pipeline,
  saved: SavedState | undefined,
  context: VerifyContext,
): Promise<number> {
  // The snapshots are chosen first, so that the source reads past all that they have.
  const view = await WarehouseView.open(
    pipeline.sink,
    saved ?? { receipt: undefined, pending: [] },
    context.log,
  );
  try {
    return await compare(pipeline, saved, view, context);
  } finally {
    await view.close();
  }
}

async function compare(
  pipeline: Pipeline,
  saved: SavedState | undefined,
  view: WarehouseView,
  context: VerifyContext,
): Promise<number> {
  const { capture, from } = pipeline.source;
  if ('archive' in from) throw unsupported('tailrace verify with binlog-archive', 'It needs the server.');
  const verification = new Verification(view, pipeline.sink.schemaPolicy ?? new SchemaPolicy(), context);
  const ended = new AbortController();
  const reader = await RoutedReader.open(
    pipeline,
    { ...pipeline.source, from: { ...from, serverId: randomServerId() }, audit: true },
    {
      job: pipeline.name,
      id: SOURCE_ID,
      log: context.log,
      instance: { index: 0, count: 1 },
      positions: new Map<string, PipelinePosition>(saved ? [[MAIN_SPLIT, saved.position]] : []),
      signal: AbortSignal.any([context.signal, ended.signal]),
      untilCaughtUp: true,
      eventTime: false,
      maxRecords: Infinity,
      reject(bad) {
        throw stoppedBy(bad);
      },
    },
  );
  try {
    for (let caughtUp = false; !caughtUp;) {
      const batch = await reader.read();
      for (const event of batch.records) await verification.accept(event);
      caughtUp = 'position' in batch && batch.caughtUp === true;
    }
  } finally {
    ended.abort();
    await reader.close();
  }
  const routed = (name: TableName): TableName[] =>
    targetsOf(name, pipeline.rules.routes, pipeline.rules.routeMode);
  for (const name of reader.waiting.flatMap(routed))
    verification.skip(name, 'the pipeline cannot copy it as it is');
  await verification.finish((name) => {
    const sole = saved?.position.routing?.targets.get(tableId(name))?.sole;
    const source = sole === undefined ? name : tableNameOf(sole);
    return isSelected(capture, source) && routed(source).some((it) => tableId(it) === tableId(name));
  });
  return verification.loggedChanges;
}

class Verification {
  loggedChanges = 0;
  readonly #audits = new Map<string, TableAudit>();
  /** As each audit began. */
  readonly #columns = new Map<string, TableSchema['columns']>();
  /** Tables that have been reported on. */
  readonly #settled = new Set<string>();
  readonly #scratch: BlockFiles;
  #bufferedBytes = 0;

  constructor(
    private readonly view: WarehouseView,
    private readonly policy: SchemaPolicy,
    private readonly context: VerifyContext,
  ) {
    let count = 0;
    this.#scratch = new BlockFiles(context.scratch, () => `rows-${count++}`);
  }

  async accept(event: ChangeEvent): Promise<void> {
    if (!(event instanceof ChangeBatch)) return this.#handle(event);
    const audit = this.#audits.get(tableId(event.schema));
    if (!audit) return;
    audit.add(event);
    if (event.role !== 'copied') this.loggedChanges += event.length;
    this.#bufferedBytes += event.byteSize;
    if (this.#bufferedBytes < BUFFER_BYTES) return;
    for (const other of this.#audits.values()) await other.flush();
    this.#bufferedBytes = 0;
  }

  skip(table: TableName, why: string): void {
    if (this.#settle(table)) this.context.report.skipped(table, why);
  }

  /** What the state has written and the source has not named is a table whose dropping was withheld. */
  async finish(isFed: (name: TableName) => boolean): Promise<void> {
    for (const table of [...this.view.memories.keys()].map(tableNameOf).filter(isFed))
      if (!this.#settled.has(tableId(table)) && (await this.view.has(table)))
        this.#differsWholly(table, true, 'the table is only in Paimon');
  }

  async #handle(event: TableEvent): Promise<void> {
    const { table } = event;
    const { report, signal } = this.context;
    const audit = this.#audits.get(tableId(table));
    if (this.#settled.has(tableId(table))) return;
    if (event.kind === 'copied' && audit) {
      this.context.log.info(`Comparing ${displayName(table)}.`);
      for await (const mismatch of audit.mismatches(this.policy, signal)) report.mismatch(table, mismatch);
      this.#settle(table);
      report.compared(table, audit.tally.rows);
    } else if (event.statement !== undefined)
      this.skip(table, 'DDL has changed it since the last checkpoint. Let the pipeline catch up');
    else if (
      event.kind !== 'define' ||
      event.copy?.reason ||
      event.copy?.isPartial ||
      this.view.memories.get(tableId(table))?.complete === false
    )
      this.skip(table, 'it is not completely copied. Let the pipeline catch up');
    else if (!audit) await this.#begin(event.table);
    else if (!isDeepStrictEqual(event.table.columns, this.#columns.get(tableId(table))))
      this.skip(
        table,
        'a new table has changed its columns since the last checkpoint. Let the pipeline catch up',
      );
  }

  async #begin(source: TableSchema): Promise<void> {
    const table = await this.view.table(source);
    if (!table) return this.#differsWholly(source, false, 'the table is only in MySQL');
    if (hasVolatileKey(table.source))
      return this.skip(source, 'its key differs from one change of a row to the next');
    const [key, stored] = [keyNames(table.source), keyNames(table.target)];
    // A state vouches for a key whose renaming it has withheld.
    if (table.memory.source ? key.length !== stored.length : key.join() !== stored.join())
      return this.#differsWholly(
        source,
        false,
        `the key is (${key.join(', ')}) in MySQL and (${stored.join(', ')}) in Paimon`,
      );
    this.#columns.set(tableId(source), source.columns);
    this.#audits.set(tableId(source), new TableAudit(table, this.#scratch));
  }

  #differsWholly(table: TableName, withheld: boolean, text: string): void {
    if (!this.#settle(table)) return;
    this.context.report.mismatch(table, { withheld, of: 'schema', describe: () => text });
    this.context.report.compared(table, 0);
  }

  /** False if it was settled before. */
  #settle(table: TableName): boolean {
    const id = tableId(table);
    this.#audits.delete(id);
    if (this.#settled.has(id)) return false;
    this.#settled.add(id);
    return true;
  }
}
