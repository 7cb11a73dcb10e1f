import path from 'node:path';
import { TailraceError } from '../../../base/errors.ts';
import { type Duration, parseInteger, parseInterval } from '../../../base/units.ts';
import type { NamePattern } from '../../../cdc/table-pattern.ts';
import {
  type MySqlOptions,
  type OptionNames,
  randomServerId,
  SERVER_DEFAULTS,
  SERVER_RANGES,
  type ServerOptions,
  settleTls,
  TLS_MODES,
  type TlsMode,
  type TlsOptions,
} from '../options.ts';
import type { AnyTables, RowTypes } from '../../../cdc/change.ts';
import { OptionBag, type Parse } from './option-bag.ts';

/** Which tables to read, and either a server or a folder of its binlog files. */
export type ChangesOptions<Tables extends RowTypes<Tables> = AnyTables> = Selection<keyof Tables & string> &
  ((Server & Without<Archive>) | (Archive & Without<Server>));

type Without<Options> = { readonly [Name in keyof Options]?: undefined };

interface Selection<Table> {
  /** Each is `database.table`, or an expression that such names are tested against. */
  readonly tables: readonly (Table | RegExp)[];
  readonly excludeTables?: readonly (string | RegExp)[];
  /** Text columns, each `database.table.column` or an expression, that arrive as their stored bytes. */
  readonly bytesColumns?: readonly (string | RegExp)[];
}

export interface Login {
  readonly hostname: string;
  /** Defaults to 3306. */
  readonly port?: number;
  readonly username: string;
  readonly password: string;
  /** `ca`, `cert` and `key` are the contents of PEM files. */
  readonly tls?: {
    /** Defaults to `'VERIFY_CA'` if there is a `ca`, and else to `'PREFERRED'`. */
    readonly mode?: TlsMode;
    readonly ca?: string | Uint8Array;
    readonly cert?: string | Uint8Array;
    readonly key?: string | Uint8Array;
  };
  /** Allows a first `caching_sha2_password` login without TLS. */
  readonly allowPublicKeyRetrieval?: boolean;
  /** For a login. Defaults to 30 s. */
  readonly connectTimeout?: Duration;
}

interface Server extends Login {
  /** The id as a replica. Defaults to a random one. */
  readonly serverId?: number;
  /** Reconnections in a row, before the job restarts from its checkpoint. Defaults to 3. */
  readonly connectRetries?: number;
  /** The link counts as dead after two of these plus `connectTimeout`. Defaults to 30 s. */
  readonly heartbeatInterval?: Duration;
  /** Rows in one SELECT of the snapshot. Defaults to 8096. */
  readonly chunkRows?: number;
}

interface Archive {
  /** A folder of binlog files, to read in place of a server. */
  readonly archive: string;
}

const NAMES: OptionNames = {
  exclude: 'excludeTables',
  lossless: 'bytesColumns',
  serverId: 'serverId',
  chunkRows: 'chunkRows',
  allowPublicKeyRetrieval: 'allowPublicKeyRetrieval',
  'tls.mode': 'tls.mode',
  'tls.ca': 'tls.ca',
  'tls.cert': 'tls.cert',
  'tls.key': 'tls.key',
};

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

export function readLogin(options: OptionBag): ServerOptions {
  const hostname = options.required('hostname', host);
  const username = options.required('username', someText);
  const password = options.required('password', anyText);
  return {
    ...SERVER_DEFAULTS,
    names: NAMES,
    hostname,
    port: options.optional('port', integer(...SERVER_RANGES.port)) ?? SERVER_DEFAULTS.port,
    username,
    password: () => password,
    tls: settleTls(options.optional('tls', tls) ?? {}, NAMES, (_, message) => refusal(message)),
    allowPublicKeyRetrieval:
      options.optional(NAMES.allowPublicKeyRetrieval, boolean) ?? SERVER_DEFAULTS.allowPublicKeyRetrieval,
    serverId: randomServerId(),
    connectTimeoutMs: options.optional('connectTimeout', interval) ?? SERVER_DEFAULTS.connectTimeoutMs,
  };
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

function refusal(message: string): TailraceError {
  return new TailraceError('config', message);
}

function anyText(value: unknown, name: string): string {
  if (typeof value === 'string') return value;
  throw refusal(`${name} is not a string. Give it as one.`);
}

export function someText(value: unknown, name: string): string {
  const text = anyText(value, name);
  if (text.trim() !== '') return text;
  throw refusal(`${name} is empty. Give it a value.`);
}

function host(value: unknown, name: string): string {
  const text = someText(value, name);
  // Messages show the host, and a URL can hold a password.
  if (!/[@/]|^[^:]*:[^:]*$/.test(text)) return text;
  throw refusal(`${name} is more than a host. Give port, username and password as options of their own.`);
}

export function boolean(value: unknown, name: string): boolean {
  if (typeof value === 'boolean') return value;
  throw refusal(`${name} is not a boolean. Give true or false.`);
}

function integer(min: number, max: number): Parse<number> {
  return (value, name) => {
    if (typeof value === 'number') return parseInteger(value, name, min, max);
    throw refusal(`${name} is not a number. Give a whole number from ${min} to ${max}.`);
  };
}

function interval(value: unknown, name: string): number {
  if (typeof value === 'string' || typeof value === 'number') return parseInterval(value, name);
  throw refusal(`${name} is not a duration. Give one such as '5s', or a number of milliseconds.`);
}

function tls(value: unknown, name: string): Partial<TlsOptions> {
  const options = new OptionBag(value, name);
  const [ca, cert, key] = ['ca', 'cert', 'key'].map((part) => options.optional(part, pem));
  const mode = options.optional('mode', tlsMode);
  options.refuseOthers();
  return { mode, ca, cert, key };
}

function tlsMode(value: unknown, name: string): TlsMode {
  const mode = TLS_MODES.find((known) => known === value);
  if (mode) return mode;
  throw refusal(`${name} is not known. Give one of ${TLS_MODES.join(', ')}.`);
}

function pem(value: unknown, name: string): string {
  const text = value instanceof Uint8Array ? Buffer.from(value).toString() : value;
  if (typeof text === 'string' && text.includes('-----BEGIN ')) return text;
  throw refusal(`${name} is not PEM text. Give the file's contents, as fs.readFileSync(path) returns them.`);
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
