import { findingsOf, type Finding } from '../../replication/contracts/findings.ts';
import { SchemaPolicy } from '../../replication/evolution/schema-policy.ts';
import { displayName, type TableSchema } from '../../table/schema.ts';
import { Verdicts } from '../../replication/evolution/verdicts.ts';
import { isOnS3 } from '../../storage/open-store.ts';
import { requireWritableFolder } from '../../storage/writable.ts';
import { TableProperties } from './options.ts';
import { partitionColumns } from './partition-key.ts';

import { planTable } from './table-plan.ts';
import { requireWritableTable, tableWarnings } from './table-settings.ts';
import { Warehouse } from './warehouse.ts';
import type { PaimonSinkOptions } from './sink-options.ts';

/**
 * What the sink would refuse or warn of, apart from what depends on its state. Writes nothing. Columns are
 * compared only for a first run: later ones may have DDL ahead of them.
 */
export function checkWarehouse(
  options: PaimonSinkOptions,
  schemas: readonly TableSchema[],
  policy = new SchemaPolicy(),
  isFirstRun = true,
): Promise<Finding[]> {
  return findingsOf(async () => {
    const warehouse = new Warehouse(options.warehouse, options.s3);
    const properties = new TableProperties(options.tableProperties);
    const isLocal = !isOnS3(options.warehouse);
    // On S3 only a write shows whether one is allowed. A listing tries the endpoint, the bucket and the credentials.
    await (isLocal ? requireWritableFolder(warehouse.store.locate(), 'warehouse') : warehouse.store.list(''));
    const { partitionKeys = new Map<string, string[]>() } = options;
    const unknown = [...partitionKeys.keys()].filter(
      (table) => !schemas.some((it) => displayName(it) === table),
    );
    const notices = unknown.map((table) => `partition.key names ${table}, and no such table is written yet.`);
    const findings = [...properties.notices, ...notices].map(warning);
    for (const schema of schemas) {
      const ofTable = await findingsOf(async () => {
        const folder = warehouse.folderOf(schema);
        const existing = await folder.latestSchema();
        const own = properties.for(schema);
        if (existing) requireWritableTable(folder, own, existing);
        const definition = { kind: 'define', table: schema } as const;
        const verdicts = new Verdicts(policy, definition, 'Paimon');
        if (isFirstRun) planTable(existing, undefined, definition, { properties, partitionKeys }, verdicts);
        const partition = partitionColumns(schema, partitionKeys, existing);
        if (isLocal) await requireWritableFolder(folder.store.locate(), 'warehouse');
        return [
          ...own.notices.filter((notice) => !findings.some(({ message }) => message === notice)).map(warning),
          ...tableWarnings(schema, folder, own, existing),
          ...nullWarnings(schema, partition),
        ];
      });
      findings.push(...ofTable);
    }
    return findings;
  });
}

/** Every DATE counts as nullable, because a zero date becomes NULL, so of those nothing is known. */
function nullWarnings(schema: TableSchema, partition: readonly string[]): Finding[] {
  return schema.columns
    .filter(({ name, type, nullable }) => nullable && type.name !== 'DATE' && partition.includes(name))
    .map(({ name }) => ({
      severity: 'warning',
      kind: 'nullable-partition',
      subject: `${displayName(schema)} (${name})`,
      message: `${displayName(schema)} is partitioned by ${name}, and a NULL in it would stop the pipeline. Make it NOT NULL.`,
    }));
}

function warning(message: string): Finding {
  return { severity: 'warning', message };
}
