import { refusal } from '../../../base/errors.ts';
import { JOB_TAKE_OVER, mismatch, recordSink, requireColumnsFit } from '../../../lake/jobs/record-sink.ts';
import type { Receipt, Staged } from '../../../replication/contracts/staged.ts';
import type { Sink } from '../../../runtime/contracts/sink.ts';
import { displayName } from '../../../table/schema.ts';
import { keyNames } from '../../../table/target-schema.ts';
import { holds } from '../../../table/types.ts';
import type { SchemaFile } from '../format/metadata.ts';
import { BUCKET_KEY } from '../options.ts';
import { targetOf } from '../table-schema.ts';
import { settingsOf, tableWarnings } from '../table-settings.ts';
import { PaimonTables } from '../tables.ts';
import type { SinkSettings } from './job-options.ts';

/** The sink of `paimon.write`. */
export function tableSink(settings: SinkSettings): Sink<unknown, Staged, Receipt> {
  const { folder, properties, partitionBy } = settings;
  const partitionKeys = new Map<string, readonly string[]>();
  const destination = { folderOf: () => folder, properties, partitionKeys, takeOver: JOB_TAKE_OVER };
  return recordSink(new PaimonTables(() => destination), {
    ...settings,
    label: folder.label,
    async prepare(table, log) {
      partitionKeys.set(displayName(table), partitionBy);
      const existing = await folder.latestSchema();
      if (existing) requireFit(settings, existing);
      const { writesChangelog } = existing ? settingsOf(folder, properties, existing) : properties.settings;
      if (writesChangelog && !settings.changes) {
        throw refusal(
          `${folder.label} is to have a changelog, and a plain row does not say what it ` +
            'replaces. Set changes: true and give { before, after }, or write a table whose changelog-producer is lookup.',
        );
      }
      const ofTable = tableWarnings(table, folder, properties, existing).map(({ message }) => message);
      for (const warning of [...properties.notices, ...ofTable]) log.warn(warning);
      return { existing: existing && targetOf(table, existing), writesChangelog };
    },
  });
}

function requireFit({ folder, schema, partitionBy }: SinkSettings, existing: SchemaFile): void {
  for (const [option, given, actual] of [
    ['primaryKey', keyNames(schema), existing.primaryKeys],
    ['partitionBy', partitionBy, existing.partitionKeys],
  ] as const) {
    if (JSON.stringify(given) !== JSON.stringify(actual))
      throw mismatch(
        `${option} is [${given.join(', ')}], but [${actual.join(', ')}] in ${folder.label}`,
        'Make it the same',
      );
  }
  const placing = [
    ...existing.primaryKeys,
    ...partitionBy,
    ...(existing.options[BUCKET_KEY]?.split(',') ?? []),
  ];
  requireColumnsFit(schema, targetOf(schema, existing), folder.label, {
    widens: (from, to) => holds(to, from),
    placing,
  });
}
