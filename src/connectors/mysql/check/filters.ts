import type { Finding } from '../../../replication/contracts/findings.ts';
import { displayName, type TableName } from '../../../table/schema.ts';
import type { Connection } from '../client/connection.ts';
import { queryEither, readLogStatus } from '../client/server-status.ts';
import type { Variables } from './settings.ts';

/** A row of SHOW REPLICA STATUS. */
type Channel = Readonly<Record<string, unknown>>;

const REMOVE_BINLOG_FILTERS =
  '-- Remove binlog-do-db and binlog-ignore-db from my.cnf, and restart the server.';

/** Looks for reasons why a change to one of these tables would not reach this server's binlog. */
export async function checkFilters(
  connection: Connection,
  variables: Variables,
  tables: readonly TableName[],
): Promise<Finding[]> {
  const channels = await queryEither<Channel>(connection, 'SHOW REPLICA STATUS', 'SHOW SLAVE STATUS');
  if (variables.log_bin !== 'ON') return [];
  const findings = await checkBinlogFilters(connection, tables);
  if (channels.length === 0) return findings;
  if ((variables.log_replica_updates ?? variables.log_slave_updates) !== 'ON') {
    findings.push({
      severity: 'error',
      message: 'log_replica_updates is OFF, so this replica does not log what it replicates.',
      fix: ['-- Set log_replica_updates = ON in my.cnf, and restart the server.'],
    });
  }
  for (const table of tables) {
    const filters = channels.map((channel) => hidingFilter(channel, table));
    if (filters.includes(undefined)) continue;
    const [name, filter] = [displayName(table), [...new Set(filters)].join(' and ')];
    findings.push({
      severity: 'warning',
      kind: 'replication-filter',
      subject: `${name} (${filter})`,
      message:
        `This replica does not replicate ${name}, because of ${filter}, so Paimon will not get the changes that are ` +
        "made on the replica's source. Read from that source, or remove the filter and fill the replica again.",
    });
  }
  return findings;
}

async function checkBinlogFilters(connection: Connection, tables: readonly TableName[]): Promise<Finding[]> {
  const { onlyDatabases: only, ignoredDatabases: ignored } = await readLogStatus(connection);
  if (only.length + ignored.length === 0) return [];
  const filter = only.length > 0 ? `binlog-do-db=${only.join()}` : `binlog-ignore-db=${ignored.join()}`;
  const fix = [REMOVE_BINLOG_FILTERS];
  const hidden = [...new Set(tables.map(({ database }) => database))].filter((database) =>
    only.length > 0 ? !only.includes(database) : ignored.includes(database),
  );
  if (hidden.length > 0) {
    const message = `The server leaves ${hidden.join(', ')} out of its binlog, because of ${filter}.`;
    return [{ severity: 'error', message, fix }];
  }
  const message =
    `The server has ${filter}. That filters DDL by the session's default database, whatever table it names, so ` +
    'DDL on a selected table can be missing from the binlog. Run DDL after USE of the database of its table.';
  return [{ severity: 'warning', message, fix }];
}

/** The option that keeps a table's rows from being applied, by the order in which MySQL tries them. */
function hidingFilter(channel: Channel, name: TableName): string | undefined {
  const rulesOf = (column: string): string[] => {
    const text = channel[`Replicate_${column}`];
    return typeof text === 'string' ? text.split(',').filter(Boolean) : [];
  };
  const option = (column: string): string =>
    `replicate-${column.toLowerCase().replaceAll('_', '-')}=${rulesOf(column).join()}`;
  const hasOnlyDatabases = rulesOf('Do_DB').length > 0;
  if (hasOnlyDatabases && !rulesOf('Do_DB').includes(name.database)) return option('Do_DB');
  if (!hasOnlyDatabases && rulesOf('Ignore_DB').includes(name.database)) return option('Ignore_DB');
  const table = displayName(name);
  const isLike = (pattern: string): boolean => likeExpression(pattern).test(table);
  if (rulesOf('Do_Table').includes(table)) return undefined;
  if (rulesOf('Ignore_Table').includes(table)) return option('Ignore_Table');
  if (rulesOf('Wild_Do_Table').some(isLike)) return undefined;
  if (rulesOf('Wild_Ignore_Table').some(isLike)) return option('Wild_Ignore_Table');
  const only = ['Do_Table', 'Wild_Do_Table'].find((column) => rulesOf(column).length > 0);
  return only && option(only);
}

function likeExpression(pattern: string): RegExp {
  const source = pattern.replace(/\\(.)|./gsu, (char, escaped?: string) => {
    if (char === '%' || char === '_') return char === '%' ? '.*' : '.';
    return `\\u{${(escaped ?? char).codePointAt(0)!.toString(16)}}`;
  });
  return new RegExp(`^${source}$`, 'su');
}
