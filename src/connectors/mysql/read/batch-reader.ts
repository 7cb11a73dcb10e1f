import { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { TableName } from '../../../cdc/schema.ts';
import { type ChangeEvent, countRows } from '../../../cdc/table-event.ts';
import { MAIN_SPLIT, type SourceBatch, type SourceContext } from '../../../runtime/contracts/source.ts';
import type { TableWatch } from '../../../runtime/figures.ts';
import type { Catalog } from '../catalog/catalog.ts';
import type { MySqlOptions } from '../options.ts';
import { ArchiveReader } from './archive-reader.ts';
import { LiveReader } from './live-reader.ts';
import type { MySqlPosition } from './position.ts';
import { reportProgress } from './progress-log.ts';
import { TableProgress } from './table-progress.ts';

export interface BatchReader {
  readonly catalog: Catalog;
  /** The tables whose copy was under way at the start. */
  readonly copying: readonly TableName[];
  readonly tableWatch: TableWatch;
  /** The reads so far have given all rows whose origin has a `transaction` below this. */
  readonly endedTransactions: number;
  /** Has a copy of these tables begin in a coming read, in place of those that were asked for before. Call it between reads. */
  copyAgain(tables: readonly TableName[]): void;
  read(): Promise<SourceBatch<ChangeEvent, MySqlPosition>>;
  close(): Promise<void>;
}

/** The rows of MySQL tables and then their changes and schema changes, each exactly once, and in order within a table. */
export async function openBatchReader(
  options: MySqlOptions,
  context: SourceContext<MySqlPosition>,
): Promise<BatchReader> {
  const { capture, from } = options;
  const reader =
    'archive' in from
      ? await ArchiveReader.open(from.archive, capture, context)
      : await LiveReader.open(from, options, context);
  const { catalog } = reader;

  // A copy of every table announces them by itself, and the sink may take them in no other way.
  let announcements: ChangeEvent[] = options.copyAll
    ? []
    : catalog.tables.map(({ schema }) => new ChangeBatch(schema));
  // Under version 1 of the position, a sink was not told that a table is incomplete.
  const saved = context.positions.get(MAIN_SPLIT);
  for (const table of saved?.version === 1 ? (saved.snapshot?.remaining ?? []) : [])
    if (catalog.find(table)) announcements.push({ kind: 'pause', table });
  const tableWatch = new TableProgress(reader);
  let emitted = 0;
  const stopReporting = reportProgress(
    context.log,
    () => ({
      emitted,
      snapshot: reader.snapshotStanding,
      readingAtMs: reader.binlog.readingAt,
    }),
    !options.audit,
  );
  return {
    catalog,
    copying: reader.copies.map(({ database, table }) => ({ database, table })),
    tableWatch,
    get endedTransactions() {
      return reader.binlog.endedTransactions;
    },
    copyAgain: (tables) => reader.copyAgain(tables),
    async read() {
      const batch = await reader.read();
      const records = [...announcements, ...batch.records];
      announcements = [];
      emitted += countRows(records);
      tableWatch.read(records);
      if (context.untilCaughtUp && 'position' in batch && batch.caughtUp) stopReporting();
      return { ...batch, records };
    },
    async close() {
      stopReporting();

      await reader.close();
    },
  };
}
