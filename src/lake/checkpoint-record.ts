import { dataError, messageOf, newerFormat } from '../base/errors.ts';
import { pathSegment } from '../base/names.ts';
import type { Receipt } from '../replication/contracts/staged.ts';
import type { SinkFiles } from '../replication/contracts/table-sink.ts';
import type { SinkContext } from '../runtime/contracts/sink.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import { type TableName, tableNameOf } from '../table/schema.ts';
import { folderName } from './folder-names.ts';

// Each table is committed by itself. Once all tables of a checkpoint are, a file says which snapshots belong together.

const VERSION = 1;
const [FOLDER, EXTENSION] = ['.tailrace', '.json'];

export interface CheckpointRecord {
  readonly version: number;
  readonly checkpoint: number;
  /** The id of the state that has made the commits, and when. The first release wrote neither. */
  readonly state?: string;
  readonly publishedAt?: string;
  readonly tables: readonly RecordedTable[];
}

/** Its names are those of its folders. */
export interface RecordedTable extends TableName {
  readonly snapshot: number | null;
  readonly schema?: number;
  /** False while it is being copied, or is halted. */
  readonly complete: boolean;
}

const keyOf = (pipeline: string): string => `${FOLDER}/${pathSegment(pipeline)}${EXTENSION}`;

export function writeCheckpointRecord(
  store: SinkFiles,
  { job, stateId }: Pick<SinkContext, 'job' | 'stateId'>,
  checkpoint: number,
  receipts: Receipt['tables'],
): Promise<void> {
  const tables = [...receipts]
    .filter(([, { memory }]) => memory?.followed !== false)
    .map(([id, { snapshot, schemaId, memory }]): RecordedTable => {
      const { database, table } = tableNameOf(id);
      const names = { database: folderName(database), table: folderName(table) };
      return { ...names, snapshot: snapshot || null, schema: schemaId, complete: memory?.complete ?? true };
    });
  const record = {
    version: VERSION,
    checkpoint,
    state: stateId,
    publishedAt: new Date().toISOString(),
    tables,
  };
  return store.write(keyOf(job), Buffer.from(JSON.stringify(record, undefined, 2)));
}

/** Those of all pipelines that write to a warehouse, or else that of the one pipeline. */
export async function readCheckpointRecords(
  { store, warehouse }: { readonly store: SinkFiles; readonly warehouse?: ObjectStore },
  pipeline: string | undefined,
): Promise<CheckpointRecord[]> {
  const names = (await warehouse?.list(FOLDER))?.filter((name) => name.endsWith(EXTENSION));
  const records: CheckpointRecord[] = [];
  for (const key of names?.map((name) => `${FOLDER}/${name}`) ?? (pipeline ? [keyOf(pipeline)] : [])) {
    const bytes = await store.read(key);
    if (bytes) records.push(parseRecord(bytes, store.locate(key)));
  }
  return records;
}

function parseRecord(bytes: Buffer, location: string): CheckpointRecord {
  let record: CheckpointRecord;
  try {
    record = JSON.parse(bytes.toString()) as CheckpointRecord;
  } catch (error) {
    throw dataError(
      `${location} is damaged (${messageOf(error)}). Delete it: the next commit writes it again.`,
    );
  }
  if (record.version > VERSION) throw newerFormat(location, record.version, VERSION);
  return record;
}

export function recordedTable({ tables }: CheckpointRecord, name: TableName): RecordedTable | undefined {
  return tables.find(
    ({ database, table }) => database === folderName(name.database) && table === folderName(name.table),
  );
}
