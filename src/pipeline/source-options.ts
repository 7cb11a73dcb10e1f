import { randomInt } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { parseInteger, parseInterval } from '../base/units.ts';
import { type NamePattern, parsePatterns } from '../cdc/table-pattern.ts';
import {
  type MySqlOptions,
  type ServerOptions,
  TLS_MODES,
  type TlsOptions,
} from '../connectors/mysql/options.ts';
import { anyText, boolean, oneOf, someText, type YamlSection } from './yaml-section.ts';

const MAX_SERVER_ID = 2 ** 32 - 1;

const integer = (min: number, max: number) => (text: string, name: string) =>
  parseInteger(text, name, min, max);
const patterns =
  (...levels: string[]) =>
  (text: string, name: string): NamePattern[] =>
    parsePatterns(text, name, levels);

/** Reads the `source` block. Paths in it are relative to `folder`. */
export function readSourceOptions(source: YamlSection, folder: string): MySqlOptions {
  source.required('type', oneOf('mysql'));
  source.optional('name', anyText);
  const capture = {
    tables: source.required('tables', patterns('database', 'table')),
    exclude: source.optional('tables.exclude', patterns('database', 'table')) ?? [],
    losslessColumns: source.optional('lossless-columns', patterns('database', 'table', 'column')) ?? [],
    tinyint1AsBoolean: source.optional('treat-tinyint1-as-boolean.enabled', boolean) ?? true,
  };
  // Every TIMESTAMP is read in UTC, so this has nothing to change.
  source.optional('server-time-zone', anyText);
  const archive = source.optional('binlog-archive', someText);
  const from =
    archive === undefined ? readServer(source, folder) : { archive: path.resolve(folder, archive) };
  source.refuseOthers((key) => {
    if (archive !== undefined) return 'With binlog-archive no server is used, so remove it.';
    return /^jdbc\.properties\..*ssl/i.test(key) ? 'Use ssl-mode, ssl-ca, ssl-cert and ssl-key.' : undefined;
  });
  return { capture, from };
}

function readServer(source: YamlSection, folder: string): ServerOptions {
  const hostname = source.required('hostname', someText);
  const port = source.optional('port', integer(1, 65_535)) ?? 3306;
  const username = source.required('username', someText);
  const password = source.required('password', anyText);
  source.optional('scan.startup.mode', oneOf('initial'));
  return {
    hostname,
    port,
    username,
    password: () => password,
    tls: readTls(source, folder),
    allowPublicKeyRetrieval: source.optional('jdbc.properties.allowPublicKeyRetrieval', boolean) ?? false,
    // Of a range such as 5400-5408, one reader needs only the first.
    serverId:
      source.optional('server-id', (text, name) =>
        integer(1, MAX_SERVER_ID)(text.replace(/(?<=\d)-\d+$/, ''), name),
      ) ?? randomInt(2 ** 20, 2 ** 31),
    connectTimeoutMs: source.optional('connect.timeout', parseInterval) ?? 30_000,
    maxRetries: source.optional('connect.max-retries', integer(0, 1e6)) ?? 3,
    heartbeatMs: source.optional('heartbeat.interval', parseInterval) ?? 30_000,
    chunkRows: source.optional('scan.incremental.snapshot.chunk.size', integer(1, 2 ** 31 - 1)) ?? 8096,
  };
}

function readTls(source: YamlSection, folder: string): TlsOptions {
  const [ca, cert, key] = ['ssl-ca', 'ssl-cert', 'ssl-key'].map((name) =>
    source.optional(name, (file) => fs.readFileSync(path.resolve(folder, file), 'utf8')),
  );
  const modes = oneOf(...TLS_MODES);
  // As in MySQL's own client, naming a CA means checking against it.
  const mode =
    source.optional('ssl-mode', modes) ??
    source.optional('jdbc.properties.sslMode', modes) ??
    (ca ? 'VERIFY_CA' : 'PREFERRED');
  if (mode === 'VERIFY_CA' && !ca)
    throw source.error('ssl-mode', "VERIFY_CA needs ssl-ca. Give the path of the CA's PEM file.");
  if (ca && !mode.startsWith('VERIFY')) {
    throw source.error(
      'ssl-ca',
      `ssl-mode ${mode} does not check ssl-ca. Use VERIFY_CA or VERIFY_IDENTITY, or remove it.`,
    );
  }
  if (!cert !== !key)
    throw source.error(cert ? 'ssl-cert' : 'ssl-key', 'ssl-cert and ssl-key go together. Give both.');
  return { mode, ca, cert, key };
}
