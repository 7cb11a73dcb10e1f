import { JOB_TAKE_OVER, mismatch, recordSink, requireColumnsFit } from '../../../lake/jobs/record-sink.ts';
import type { Receipt, Staged } from '../../../replication/contracts/staged.ts';
import type { Sink } from '../../../runtime/contracts/sink.ts';
import { keyNames } from '../../../table/target-schema.ts';
import { isPromotion } from '../format/types.ts';
import { labelOf } from '../open-table.ts';
import { withStoredTypes } from '../table-schema.ts';
import { IcebergTables } from '../tables.ts';
import type { SinkSettings } from './job-options.ts';

/** The sink of `iceberg.write`. */
export function tableSink(settings: SinkSettings): Sink<unknown, Staged, Receipt> {
  const { table, properties, partitionBy } = settings;
  const tables = new IcebergTables({
    tableOf: () => table,
    properties,
    partitionsOf: () => partitionBy,
    takeOver: JOB_TAKE_OVER,
  });
  return recordSink(tables, {
    ...settings,
    label: labelOf(table),
    async prepare(schema) {
      const stored = tables.table(schema);
      const shape = await stored.latestSchema();
      const existing = shape && stored.targetOf(shape);
      if (existing) {
        const [given, actual] = [keyNames(schema), keyNames(existing)];
        if (given.join() !== actual.join())
          throw mismatch(
            `primaryKey is [${given.join(', ')}], but [${actual.join(', ')}] in ${labelOf(table)}`,
            'Make it the same',
          );
        requireColumnsFit(withStoredTypes(schema), existing, labelOf(table), {
          widens: isPromotion,
          placing: actual,
        });
      }
      return { existing, writesChangelog: false };
    },
  });
}
