import path from 'node:path';
import { refusal } from '../../../base/errors.ts';
import type { Duration } from '../../../base/units.ts';
import type { AnyTables, RowTypes } from '../../../table/change.ts';
import type { NamePattern } from '../../../table/table-pattern.ts';
import { type Login, NAMES, readLogin } from '../login.ts';
import { integer, interval, OptionBag, type Parse, someText } from '../option-bag.ts';
import { type MySqlOptions, SERVER_DEFAULTS, SERVER_RANGES, type ServerOptions } from '../options.ts';

/** Which tables to read, and either a server or a folder of its binlog files. */
export type ChangesOptions<Tables extends RowTypes<Tables> = AnyTables> = Selection<keyof Tables & string> &
  ((Server & Without<Archive>) | (Archive & Without<Server>));

type Without<Options> = { readonly [Name in keyof Options]?: undefined };

export interface Selection<Table> {
  /** Each is `database.table`, or an expression that such names are tested against. */
  readonly tables: readonly (Table | RegExp)[];
  readonly excludeTables?: readonly (string | RegExp)[];
  /** Text columns, each `database.table.column` or an expression, that arrive as their stored bytes. */
  readonly bytesColumns?: readonly (string | RegExp)[];
}

export interface Server extends Login {
  /** The id as a replica. Defaults to a random one. */
  readonly serverId?: number;
  /** Reconnections in a row, before the job restarts from its checkpoint. Defaults to 3. */
  readonly connectRetries?: number;
  /** The link counts as dead after two of these plus `connectTimeout`. Defaults to 30 s. */
  readonly heartbeatInterval?: Duration;
  /** Rows in one SELECT of the snapshot. Defaults to 8096. */
  readonly chunkRows?: number;
}

export interface Archive {
  /** A folder of binlog files, to read in place of a server. */
  readonly archive: string;
}

/** Checks what a job has given. No error shows a value that could be, or could hold, a secret. */
export function readJobOptions(given: unknown): MySqlOptions {
  const options = new OptionBag(given, '');
  const capture = {
    names: NAMES,
    tables: options.required('tables', patterns('database.table')),
    exclude: options.optional(NAMES.exclude, patterns('database.table')) ?? [],
    losslessColumns: options.optional(NAMES.lossless, patterns('database.table.column')) ?? [],
    tinyint1AsBoolean: false,
    forObjects: true,
  };
  if (capture.tables.length === 0) throw refusal('tables is empty. Name at least one table.');
  const archive = options.optional('archive', someText);
  const from = archive === undefined ? readServer(options) : { archive: path.resolve(archive) };
  options.refuseOthers(archive && 'With archive no server is used, so remove it.');
  return { capture, from };
}

function readServer(options: OptionBag): ServerOptions {
  const login = readLogin(options);
  return {
    ...login,
    serverId: options.optional(NAMES.serverId, integer(...SERVER_RANGES.serverId)) ?? login.serverId,
    maxRetries:
      options.optional('connectRetries', integer(...SERVER_RANGES.maxRetries)) ?? SERVER_DEFAULTS.maxRetries,
    heartbeatMs: options.optional('heartbeatInterval', interval) ?? SERVER_DEFAULTS.heartbeatMs,
    chunkRows:
      options.optional(NAMES.chunkRows, integer(...SERVER_RANGES.chunkRows)) ?? SERVER_DEFAULTS.chunkRows,
  };
}

/** `form` shows what a name looks like. */
function patterns(form: string): Parse<NamePattern[]> {
  const parts = form.split('.').length;
  return (list, name) => {
    if (!Array.isArray(list)) throw refusal(`${name} is not an array. Write ['${form}'].`);
    return Array.from(list, (entry: unknown): NamePattern => {
      if (entry instanceof RegExp) {
        // Unlike `test`, `search` does not remember where a global expression last matched.
        return {
          text: String(entry),
          literal: undefined,
          matches: (...names) => names.join('.').search(entry) >= 0,
        };
      }
      if (typeof entry !== 'string')
        throw refusal(`${name} holds neither a name nor a RegExp. Write '${form}'.`);
      const literal = entry.split('.');
      if (literal.length < parts || literal.includes('') || /[*,]/.test(entry)) {
        throw refusal(`${name}: "${entry}" is not one whole name. Write '${form}', or a RegExp for several.`);
      }
      return { text: entry, literal, matches: (...names) => names.join('.') === entry };
    });
  };
}
