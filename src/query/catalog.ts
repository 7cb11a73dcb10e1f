import fs from 'node:fs/promises';
import { groupBy } from '../base/collections.ts';
import { mapConcurrently } from '../base/concurrency.ts';
import { refusal, TailraceError } from '../base/errors.ts';
import { HadoopCatalog } from '../connectors/iceberg/catalog/hadoop.ts';
import { IcebergSink } from '../connectors/iceberg/sink.ts';
import { PaimonSink } from '../connectors/paimon/sink.ts';
import { readCheckpointRecords } from '../lake/checkpoint-record.ts';
import { asLake, type Lake } from '../lake/lake.ts';
import type { TableScan } from '../lake/table-scan.ts';
import { readPipeline } from '../pipeline/pipeline-file.ts';
import { isOnS3, openStore, type S3Options } from '../storage/open-store.ts';
import { displayName, type TableName } from '../table/schema.ts';

export interface NamedScan {
  readonly name: TableName;
  readonly scan: TableScan;
}

export interface Catalog {
  readonly tables: readonly NamedScan[];
  /** The one database of the lake, if it has only one. */
  readonly onlyDatabase: string | undefined;
  /** Why the other tables that the SQL may name could not be opened. */
  readonly faults: readonly { readonly name: TableName; readonly error: TailraceError }[];
}

/** SQL that asks which tables there are. */
export const LISTS_TABLES = /\b(show|information_schema|duckdb_\w+)\b/i;

/** Opens the tables of a pipeline or warehouse that some SQL may name, all as of one moment. */
export async function openCatalog(
  location: string,
  sql: string,
  { tag, s3 }: { readonly tag?: string; readonly s3?: S3Options },
): Promise<Catalog> {
  const { lakes, pipeline } = await lakesAt(location, s3);
  // The records are read first, so every table has reached them.
  const records = await readCheckpointRecords(lakes[0]!, pipeline);
  const listed: { lake: Lake; name: TableName }[] = [];
  for (const lake of lakes) for (const name of await lake.listTables(() => true)) listed.push({ lake, name });
  if (listed.length === 0)
    throw refusal(
      `${location} has no Paimon or Iceberg table. Give a pipeline's YAML file, or the folder of a warehouse, which has a folder for each database. A new table appears with the first checkpoint.`,
    );
  const text = sql.toLowerCase().replaceAll('""', '"');
  const named = listed.filter(({ name }) => text.includes(name.table.toLowerCase()));
  // With all tables at hand, DuckDB can suggest the one that was meant.
  const wanted = named.length === 0 || LISTS_TABLES.test(sql) ? listed : named;
  const [tables, faults] = [[] as NamedScan[], [] as Catalog['faults'][number][]];
  await mapConcurrently(
    groupBy(wanted, ({ name }) => displayName(name).toLowerCase()).values(),
    async (alike) => {
      try {
        const { lake, name } = chooseSpelling(alike, sql);
        const scan = await lake.scan(name, { tag, records });
        if (scan) tables.push({ name, scan });
      } catch (error) {
        if (!(error instanceof TailraceError)) throw error;
        faults.push({ name: alike[0]!.name, error });
      }
    },
  );
  const databases = new Set(listed.map(({ name }) => name.database));
  return { tables, faults, onlyDatabase: databases.size === 1 ? listed[0]!.name.database : undefined };
}

async function lakesAt(
  location: string,
  s3: S3Options | undefined,
): Promise<{ lakes: Lake[]; pipeline?: string }> {
  const isFile = !isOnS3(location) && (await fs.stat(location).catch(() => undefined))?.isFile();
  if (isFile || /\.ya?ml$/i.test(location)) {
    const { sink, name } = await readPipeline(location);
    return { lakes: [asLake(sink, 'query')], pipeline: name };
  }
  const paimon = new PaimonSink({ warehouse: location, s3, tableProperties: new Map() });
  return { lakes: [paimon, new IcebergSink({ catalog: new HadoopCatalog(openStore(location, s3)) })] };
}

/** DuckDB takes names that differ only in case for the same. */
function chooseSpelling<Table extends { readonly name: TableName; readonly lake: Lake }>(
  alike: readonly Table[],
  sql: string,
): Table {
  const spelled =
    alike.length === 1
      ? alike
      : alike.filter(({ name }) => sql.replaceAll('"', '').includes(displayName(name)));
  if (spelled.length === 1) return spelled[0]!;
  const inBoth = new Set(alike.map(({ lake }) => lake)).size > 1;
  throw refusal(
    `SQL cannot tell ${alike.map(({ name, lake }) => `${displayName(name)} in ${lake.name}`).join(' from ')}. Name only one of them, in its exact spelling${inBoth ? ', or give the YAML file of its pipeline' : ''}.`,
  );
}
