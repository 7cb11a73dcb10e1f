import { messageOf } from '../../../base/errors.ts';
import { show } from '../../../base/user-code.ts';
import type { AnyTables, RowTypes, TableChange } from '../../../table/change.ts';
import { badMessage, parseJson } from '../read/formats.ts';
import { isPlaceholder } from './placeholders.ts';
import { type ConnectSchema, typedValue } from './values.ts';

/**
 * A change as `mysql.changes` gives it, or an `upsert`: an update of which the database has not logged the old values,
 * as PostgreSQL by default does not. It narrows by `table` and by `op`.
 */
export type DebeziumChange<Tables extends RowTypes<Tables> = AnyTables> = TableChange<Tables>;

/** A table has lost all its rows. */
export interface Truncation<Table = string> {
  readonly table: Table;
  readonly op: 'truncate';
  readonly before: null;
  readonly after: null;
  readonly committedAt: number;
}

type Fields = Record<string, unknown>;

const LOG_WHOLE_ROWS = ' Have the database log whole rows: in PostgreSQL, set REPLICA IDENTITY FULL.';
const NOT_AN_ENVELOPE =
  'it is not a Debezium change event, with op and source. Read only the topics of tables, and use no transform that unwraps events.';

/** Reads the value of a message, with or without `schema` and `payload` around it. Undefined for a tombstone. */
export function changeOf(bytes: Buffer | null): DebeziumChange | Truncation | undefined {
  const json = bytes && parseJson(bytes, 'value', 'Have Kafka Connect write with its JsonConverter.');
  const wrapper = isFields(json) && 'payload' in json && 'schema' in json ? json : undefined;
  const envelope = wrapper ? wrapper.payload : json;
  if (envelope === null) return undefined;
  if (!isFields(envelope) || !isFields(envelope.source) || !('op' in envelope))
    throw badMessage(NOT_AN_ENVELOPE);
  const { op, source } = envelope;
  const row = (side: 'before' | 'after'): Fields =>
    rowOf(envelope, side, wrapper?.schema as ConnectSchema | null);
  switch (op) {
    case 'r':
      return { table: tableOf(source), op: 'snapshot', before: null, after: row('after'), committedAt: null };
    case 'c':
      return {
        table: tableOf(source),
        op: 'insert',
        before: null,
        after: row('after'),
        committedAt: timeOf(source),
      };
    case 'u':
      if ((envelope.before ?? null) === null)
        return {
          table: tableOf(source),
          op: 'upsert',
          before: null,
          after: row('after'),
          committedAt: timeOf(source),
        };
      return {
        table: tableOf(source),
        op: 'update',
        before: row('before'),
        after: row('after'),
        committedAt: timeOf(source),
      };
    case 'd':
      return {
        table: tableOf(source),
        op: 'delete',
        before: row('before'),
        after: null,
        committedAt: timeOf(source),
      };
    case 't':
      return {
        table: tableOf(source),
        op: 'truncate',
        before: null,
        after: null,
        committedAt: timeOf(source),
      };
    default:
      throw badMessage(`its op is ${show(op)}. Only c, r, u, d and t are changes to a table.`);
  }
}

function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Where a database has schemas, as PostgreSQL does, they are what tells two tables apart. */
function tableOf({ db, schema, table }: Fields): string {
  const owner = schema ?? db;
  if (typeof owner === 'string' && typeof table === 'string') return `${owner}.${table}`;
  throw badMessage('its source names no db and table. Only the events of relational databases can be read.');
}

function timeOf({ ts_ms: ms }: Fields): number {
  if (typeof ms === 'number') return ms;
  throw badMessage('its source has no ts_ms. Keep that field, which tells when the change was made.');
}

function rowOf(envelope: Fields, side: 'before' | 'after', schema: ConnectSchema | null | undefined): Fields {
  const row = envelope[side];
  if (!isFields(row)) {
    const remedy = side === 'before' ? LOG_WHOLE_ROWS : '';
    throw badMessage(`its op is ${show(envelope.op)}, and it has no row in "${side}".${remedy}`);
  }
  const lacking =
    side === 'after' && envelope.op === 'u' && Object.keys(row).find((name) => isPlaceholder(row[name]));
  if (lacking)
    throw badMessage(`its "after" has a placeholder for the value of ${lacking}.${LOG_WHOLE_ROWS}`);
  try {
    return typedValue(
      row,
      schema?.fields?.find(({ field }) => field === side),
    ) as Fields;
  } catch (error) {
    throw badMessage(`its "${side}" does not fit the schema that it carries (${messageOf(error)}).`);
  }
}
