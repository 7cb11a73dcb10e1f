import { ChangeBatch } from '../../cdc/change-batch.ts';
import type { Source, SourceBatch, SourceContext } from '../../runtime/source.ts';
import { ArchiveReader } from './archive-reader.ts';
import type { Catalog } from './catalog/catalog.ts';
import { LiveReader } from './live-reader.ts';
import { startLive } from './live-start.ts';
import type { MySqlOptions } from './options.ts';
import type { MySqlPosition } from './position.ts';
import { reportProgress } from './progress.ts';

export interface BatchReader {
  readonly catalog: Catalog;
  read(): Promise<SourceBatch<ChangeBatch, MySqlPosition>>;
  close(): Promise<void>;
}

/** The rows of MySQL tables and then their changes, each exactly once, and in order within a table. */
export function mysqlSource(options: MySqlOptions): Source<ChangeBatch, MySqlPosition> {
  return { open: (context) => openBatchReader(options, context) };
}

export async function openBatchReader(
  { capture, from }: MySqlOptions,
  context: SourceContext<MySqlPosition>,
): Promise<BatchReader> {
  const reader =
    'archive' in from
      ? await ArchiveReader.open(from.archive, capture, context)
      : new LiveReader(from, context, await startLive(from, capture, context));
  const { catalog, binlog } = reader;
  const { misfits } = catalog.settings;
  let announcements = catalog.tables.map(({ schema }) => new ChangeBatch(schema));
  let emitted = 0;
  const stopReporting = reportProgress(context.log, () => ({
    emitted,
    snapshot: reader.snapshotStanding,
    readingAtMs: binlog.readingAt && binlog.readingAt * 1000,
    misfits: misfits.total,
  }));
  return {
    catalog,
    async read() {
      const batch = await reader.read();
      const records = [...announcements, ...batch.records];
      announcements = [];
      for (const changes of records) emitted += changes.length;
      return { ...batch, records };
    },
    async close() {
      stopReporting();
      misfits.logSummary();
      await reader.close();
    },
  };
}
