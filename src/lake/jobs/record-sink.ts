import { dataError, refusal, type TailraceError } from '../../base/errors.ts';
import type { Logger } from '../../base/log.ts';
import { show } from '../../base/user-code.ts';
import type { Receipt, Staged } from '../../replication/contracts/staged.ts';
import type { ChangeEvent } from '../../replication/contracts/table-event.ts';
import type { WritableTables } from '../../replication/contracts/table-sink.ts';
import { SchemaPolicy } from '../../replication/evolution/schema-policy.ts';
import { changeSink } from '../../replication/write/change-writer.ts';
import type { Sink, SinkContext, SinkWriter, WriterContext } from '../../runtime/contracts/sink.ts';
import { effectOf } from '../../table/input-change.ts';
import { type ColumnType, tableNameOf, type TableSchema } from '../../table/schema.ts';
import { indexOfName } from '../../table/target-schema.ts';
import { holds, typeText } from '../../table/types.ts';
import { RecordEncoder } from './record-encoder.ts';

/** The writer looks at its memory budget only between batches. */
const BATCH_RECORDS = 2048;

/** Ends a message about a table that is not as the state has left it. */
export const JOB_TAKE_OVER =
  'to write on top of what the table holds, set takeOver: true and use a new state directory.';

/** The one table of a job's sink. */
export interface JobTable {
  /** The table, as messages name it. */
  readonly label: string;
  readonly schema: TableSchema;
  /** Whether the records are changes, and not rows. */
  readonly changes: boolean;
  readonly takeOver: boolean;
  /** Called when a writer opens. It throws unless the table, if it exists, can take the rows. */
  prepare(
    schema: TableSchema,
    log: Logger,
  ): Promise<{ existing: TableSchema | undefined; writesChangelog: boolean }>;
}

/** Turns a job's records into batches for the same writer that a pipeline has. */
export function recordSink(tables: WritableTables, table: JobTable): Sink<unknown, Staged, Receipt> {
  const names = { source: 'the job', log: 'input', sink: tables.name };
  const sink = changeSink(tables, { policy: new SchemaPolicy(), names, adoptsTables: table.takeOver });

  async function openWriter(context: WriterContext<Receipt>): Promise<SinkWriter<unknown, Staged>> {
    // The table keeps the name that the state knows it by, so that another folder is not taken for a new table.
    const [known] = context.receipt?.tables.keys() ?? [];
    const schema = { ...table.schema, ...(known !== undefined && tableNameOf(known)) };
    const { existing, writesChangelog } = await table.prepare(schema, context.log);
    // A column that the table lacks is added, even if the job has had it before.
    const formerNames = schema.columns.map(
      ({ name }) => existing?.columns.find((it) => it.name === name)?.name,
    );
    const writer = await sink.openWriter(context);
    try {
      await writer.write([{ kind: 'define', table: schema, formerNames }]);
    } catch (error) {
      await writer.close?.();
      throw error;
    }
    return recordWriter(writer, new RecordEncoder(schema, writesChangelog), table.changes);
  }

  return {
    usesWorkers: true,
    keepsTable: table.schema.primaryKey.length > 0,
    openWriter,
    async openCommitter(context) {
      const committer = await sink.openCommitter!(context);
      const release = claimTable(table.label, context);
      return {
        commit: (commit) => committer.commit(commit),
        settle: async () => committer.settle?.(),
        close: () => Promise.resolve(committer.close?.()).finally(release),
      };
    },
  };
}

/** The ids of the open sinks, by state and table. */
const claims = new Map<string, string>();

/**
 * A table knows its writer by the state alone, so two sinks of one job would clash only at their first commit,
 * when the checkpoint already holds both. Returns what ends the claim.
 */
function claimTable(label: string, { stateId, id }: SinkContext): () => void {
  const key = `${stateId} ${label}`;
  const holder = claims.get(key) ?? id;
  if (holder !== id) {
    throw refusal(
      `the sink "${holder}" writes to ${label} too, and a table can have only one writer. ` +
        'Join the streams with union, and give them one sink.',
    );
  }
  claims.set(key, id);
  return () => void claims.delete(key);
}

function recordWriter(
  writer: SinkWriter<ChangeEvent, Staged>,
  encoder: RecordEncoder,
  takesChanges: boolean,
): SinkWriter<unknown, Staged> {
  async function truncate(): Promise<void> {
    await writer.write([encoder.batch, { kind: 'truncate', table: encoder.batch.schema }]);
    encoder.batch.clear();
  }
  async function write(records: readonly unknown[]): Promise<void> {
    for (let start = 0; start < records.length; start += BATCH_RECORDS) {
      encoder.batch.clear();
      for (const record of records.slice(start, start + BATCH_RECORDS)) {
        const effect = takesChanges ? effectOf(record) : undefined;
        if (effect === undefined) encoder.addRow(record);
        else if (typeof effect === 'string') throw dataError(`the record ${show(record)} ${effect}.`);
        else if (effect.kind === 'truncate') await truncate();
        else encoder.addChange(effect);
      }
      await writer.write([encoder.batch]);
    }
  }
  return {
    write,
    prepare: (checkpointId) => writer.prepare?.(checkpointId),
    catchUp: () => writer.catchUp?.(),
    settle: async () => writer.settle?.(),
    close: () => writer.close?.(),
  };
}

interface WideningRules {
  readonly widens: (from: ColumnType, to: ColumnType) => boolean;
  /** The columns whose stored bytes decide where a row lies. */
  readonly placing?: readonly string[];
}

/**
 * Throws unless a table can take the job's rows as they are, once columns are added and widened. A pipeline
 * would convert values or leave them out, by its policy.
 */
export function requireColumnsFit(
  schema: TableSchema,
  existing: TableSchema,
  label: string,
  { widens, placing = [] }: WideningRules,
): void {
  for (const { name, type } of existing.columns) {
    const column = schema.columns[indexOfName(schema.columns, name)];
    const declare = `Declare it as ${name}: '${typeText(type)}'`;
    if (column?.name !== name) throw mismatch(`columns lacks ${name}, which ${label} has`, declare);
    if (holds(type, column.type) || (widens(type, column.type) && !placing.includes(name))) continue;
    const rule = placing.includes(name)
      ? 'a column that decides where a row is stored cannot change'
      : 'a column can only be widened';
    throw mismatch(
      `column ${name} is ${typeText(column.type)} in the job and ${typeText(type)} in ${label}, and ${rule}`,
      declare,
    );
  }
}

export function mismatch(fault: string, remedy: string): TailraceError {
  return refusal(`${fault}. ${remedy}, or write to another table under a new sink id.`);
}
