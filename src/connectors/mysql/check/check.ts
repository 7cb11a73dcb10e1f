import { messageOf, TailraceError } from '../../../base/errors.ts';
import type { Finding } from '../../../replication/contracts/findings.ts';
import type { TableSchema } from '../../../table/schema.ts';
import { BinlogArchive } from '../binlog/archive.ts';
import { dumpFile } from '../binlog/dump.ts';
import { schemaOf } from '../catalog/captured-table.ts';
import { Connection } from '../client/connection.ts';
import { quoteName } from '../client/quote.ts';
import { addressOf, ERRNO, errnoOf } from '../client/server-error.ts';
import type { MySqlOptions, ServerOptions } from '../options.ts';
import { planStart } from '../startup/plan.ts';
import { startsInLog } from '../startup/startup.ts';
import { checkFilters } from './filters.ts';
import { checkSettings, checkVersion, readVariables, type Variables } from './settings.ts';
import { checkTables } from './tables.ts';

export interface SourceCheck {
  readonly findings: Finding[];
  /** The tables that would be captured. An archive's are not known ahead. */
  schemas: TableSchema[];
}

export interface CheckContext {
  readonly signal?: AbortSignal;
  /** A pipeline that has run goes on without a table that is gone or cannot be copied, so those are only warnings. */
  readonly followsOn?: boolean;
}

/** Finds all that would keep the source from working. It changes nothing. */
export async function checkSource(
  options: MySqlOptions,
  { signal, followsOn = false }: CheckContext = {},
): Promise<SourceCheck> {
  const { from } = options;
  const result: SourceCheck = { findings: [], schemas: [] };
  const done = new AbortController();
  const ended = AbortSignal.any(signal ? [signal, done.signal] : [done.signal]);
  try {
    if ('archive' in from) await new BinlogArchive(from.archive).list();
    else await checkServer(from, options, { signal: ended, followsOn }, result);
  } catch (error) {
    if (!(error instanceof TailraceError)) throw error;
    const interruption = error.kind === 'transient' && { interruption: error };
    const advice = interruption ? ' Check hostname and port, and that the server is running.' : '';
    result.findings.push({ severity: 'error', message: messageOf(error) + advice, ...interruption });
  } finally {
    done.abort();
  }
  return result;
}

async function checkServer(
  server: ServerOptions,
  { capture, startup }: MySqlOptions,
  { signal, followsOn }: Required<CheckContext>,
  result: SourceCheck,
): Promise<void> {
  const { findings } = result;
  const connection = await Connection.open(server, signal);
  const variables = await readVariables(connection);
  const tooOld = checkVersion(variables);
  if (tooOld) return void findings.push(tooOld);
  if (!connection.encrypted && server.tls.mode === 'PREFERRED') {
    findings.push({
      severity: 'warning',
      message: `${addressOf(server)} offers no TLS, so the connection is not encrypted.`,
    });
  }
  findings.push(...checkSettings(variables, server));

  const account = await readAccount(connection);
  const tables = await checkTables(connection, capture, { account, variables, followsOn }, findings);
  result.schemas = tables.map((table) => schemaOf(table, capture));

  // Trying each privilege also covers those that come through roles.
  const missing = [];
  const filtering = checkFilters(connection, variables, tables).then((found) => void findings.push(...found));
  if (await isDenied(filtering)) missing.push('REPLICATION CLIENT');
  if (await isDenied(tryDump(server, signal, variables))) missing.push('REPLICATION SLAVE');
  if (missing.length > 0) {
    const fix = [`GRANT ${missing.join(', ')} ON *.* TO ${account};`];
    findings.push({
      severity: 'error',
      message: `${account} lacks ${missing.join(' and ')}, to read the binlog.`,
      fix,
    });
  }
  if (!followsOn && startsInLog(startup) && findings.every(({ severity }) => severity !== 'error')) {
    const warn = (message: string): void => void findings.push({ severity: 'warning', message });
    await planStart(connection, startup, { capture, signal, warn });
  }
  connection.close();
}

async function readAccount(connection: Connection): Promise<string> {
  const [row] = await connection.query<{ account: string }>('SELECT CURRENT_USER() AS account');
  const at = row!.account.lastIndexOf('@');
  return `${quoteName(row!.account.slice(0, at))}@${quoteName(row!.account.slice(at + 1))}`;
}

async function isDenied(attempt: Promise<void>): Promise<boolean> {
  try {
    await attempt;
    return false;
  } catch (error) {
    if (errnoOf(error) === ERRNO.needsPrivilege) return true;
    throw error;
  }
}

async function tryDump(server: ServerOptions, signal: AbortSignal, variables: Variables): Promise<void> {
  const feed = await dumpFile(await Connection.open(server, signal), '');
  try {
    while (!feed.next() && (await feed.more()));
  } catch (error) {
    // With the binlog off the dump fails anyway, and that is reported already.
    if (variables.log_bin === 'ON' || errnoOf(error) === ERRNO.needsPrivilege) throw error;
  } finally {
    await feed.close();
  }
}
