import fs from 'node:fs';
import path from 'node:path';
import { parseDuration, parseInterval } from '../base/units.ts';
import { type NamePattern, parsePatterns } from '../table/table-pattern.ts';
import {
  type MySqlOptions,
  type OptionNames,
  randomServerId,
  SERVER_DEFAULTS,
  SERVER_RANGES,
  type ServerOptions,
  settleTls,
  TLS_MODES,
  type TlsOptions,
} from '../connectors/mysql/options.ts';
import { SOURCE_VERDICTS } from './flink-keys.ts';
import { readStartup } from './startup-options.ts';
import { anyText, boolean, integer, oneOf, someText } from './values.ts';
import type { YamlSection } from './yaml-section.ts';

const NAMES: OptionNames = {
  exclude: 'tables.exclude',
  lossless: 'lossless-columns',
  serverId: 'server-id',
  chunkRows: 'scan.incremental.snapshot.chunk.size',
  allowPublicKeyRetrieval: 'jdbc.properties.allowPublicKeyRetrieval',
  'tls.mode': 'ssl-mode',
  'tls.ca': 'ssl-ca',
  'tls.cert': 'ssl-cert',
  'tls.key': 'ssl-key',
};

const patterns =
  (...levels: string[]) =>
  (text: string, name: string): NamePattern[] =>
    parsePatterns(text, name, levels);

/** Reads the `source` block. Paths in it are relative to `folder`. */
export function readSourceOptions(source: YamlSection, folder: string): MySqlOptions {
  source.required('type', oneOf('mysql'));
  source.optional('name', anyText);
  const tables = source.required('tables', patterns('database', 'table'));
  const workTables = readWorkTables(source, tables);
  const capture = {
    names: NAMES,
    tables,
    exclude: [...(source.optional(NAMES.exclude, patterns('database', 'table')) ?? []), ...workTables],
    workTables,
    losslessColumns: source.optional(NAMES.lossless, patterns('database', 'table', 'column')) ?? [],
    tinyint1AsBoolean: source.optional('treat-tinyint1-as-boolean.enabled', boolean) ?? true,
    compactJson: source.optional('use.legacy.json.format', boolean),
    includeComments: source.optional('include-comments.enabled', boolean),
    forObjects: false,
  };
  // Every TIMESTAMP is read in UTC, so this has nothing to change.
  source.optional('server-time-zone', anyText);
  const archive = source.optional('binlog-archive', someText);
  const from =
    archive === undefined ? readServer(source, folder) : { archive: path.resolve(folder, archive) };
  const startup = archive === undefined ? readStartup(source) : undefined;
  for (const key of ['scan.newly-added-table.enabled', 'scan.binlog.newly-added-table.enabled'])
    if (source.optional(key, boolean) === false)
      source.notice(
        key,
        `source.${key} has no effect. Every table that tables matches is copied, whenever it appears.`,
      );
  const serverless = { keys: [/./], remedy: 'With binlog-archive no server is used, so remove it.' };
  source.settleOthers(archive === undefined ? SOURCE_VERDICTS : [serverless]);
  return { capture, from, startup };
}

/** The tables in which gh-ost and pt-osc prepare a change, unless `tables` names one exactly. Their swap is followed. */
function readWorkTables(source: YamlSection, tables: readonly NamePattern[]): NamePattern[] {
  const key = 'scan.parse.online.schema.changes.enabled';
  if (source.optional(key, boolean) === false) return [];
  const [pattern] = patterns('database', 'table')('\\.+._\\.+_(gho|ghc|ghk|del|new|old)', key) as [
    NamePattern,
  ];
  const isNamed = (names: string[]): boolean => tables.some((it) => it.literal && it.matches(...names));
  return [{ ...pattern, matches: (...names) => pattern.matches(...names) && !isNamed(names) }];
}

function readServer(source: YamlSection, folder: string): ServerOptions {
  const hostname = source.required('hostname', someText);
  const port = source.optional('port', integer(...SERVER_RANGES.port)) ?? SERVER_DEFAULTS.port;
  const username = source.required('username', someText);
  const password = source.required('password', anyText);
  return {
    names: NAMES,
    hostname,
    port,
    username,
    password: () => password,
    tls: readTls(source, folder),
    allowPublicKeyRetrieval:
      source.optional(NAMES.allowPublicKeyRetrieval, boolean) ?? SERVER_DEFAULTS.allowPublicKeyRetrieval,
    // Of a range such as 5400-5408, one reader needs only the first.
    serverId:
      source.optional(NAMES.serverId, (text, name) =>
        integer(...SERVER_RANGES.serverId)(text.replace(/(?<=\d)-\d+$/, ''), name),
      ) ?? randomServerId(),
    connectTimeoutMs: source.optional('connect.timeout', parseInterval) ?? SERVER_DEFAULTS.connectTimeoutMs,
    maxRetries:
      source.optional('connect.max-retries', integer(...SERVER_RANGES.maxRetries)) ??
      SERVER_DEFAULTS.maxRetries,
    heartbeatMs: readHeartbeat(source) ?? SERVER_DEFAULTS.heartbeatMs,
    chunkRows:
      source.optional(NAMES.chunkRows, integer(...SERVER_RANGES.chunkRows)) ?? SERVER_DEFAULTS.chunkRows,
    maxRowsPerSecond: source.optional('scan.snapshot.max-rows-per-second', integer(1, 2 ** 31 - 1)),
  };
}

function readHeartbeat(source: YamlSection): number | undefined {
  const key = 'heartbeat.interval';
  return source.optional(key, (text, name) => {
    if (parseDuration(text, name, 0) > 0) return parseInterval(text, name);
    return void source.notice(key, `${name} has no effect. At 0, heartbeats stay on, to notice a dead link.`);
  });
}

function readTls(source: YamlSection, folder: string): TlsOptions {
  const [ca, cert, key] = [NAMES['tls.ca'], NAMES['tls.cert'], NAMES['tls.key']].map((name) =>
    source.optional(name, (file) => fs.readFileSync(path.resolve(folder, file), 'utf8')),
  );
  // The JDBC driver's keys from before sslMode, which wins.
  const [use, required, verified] = ['useSSL', 'requireSSL', 'verifyServerCertificate'].map((name) =>
    source.optional(`jdbc.properties.${name}`, boolean),
  );
  const olderMode = use === false ? 'DISABLED' : verified ? 'VERIFY_CA' : required ? 'REQUIRED' : undefined;
  const modes = oneOf(...TLS_MODES);
  const mode =
    source.optional(NAMES['tls.mode'], modes) ??
    source.optional('jdbc.properties.sslMode', modes) ??
    olderMode;
  return settleTls({ mode, ca, cert, key }, NAMES, (option, message) => source.error(option, message));
}
