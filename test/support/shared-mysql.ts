import fs from 'node:fs';
import path from 'node:path';
import { MySqlServer } from './mysql-server.ts';

// The test files of one process take turns on one server. Each finds it empty, with an empty binlog.

const SYSTEM_DATABASES = ['mysql', 'sys', 'information_schema', 'performance_schema'];
/** Dropping more takes longer than starting another server. */
const MAX_DROPPED_TABLES = 300;

const settings = new WeakMap<MySqlServer, string>();
let idle: MySqlServer | undefined;

/** `folder` is the one that `stopSharedServers` is given. */
export async function takeSharedServer(mysqld: string, folder: string) {
  const server = idle ?? (await MySqlServer.start(mysqld, [], folder));
  idle = undefined;
  if (!settings.has(server)) settings.set(server, await settingsOf(server));
  return server;
}

/** A server that a suite has set up in a way of its own, or has stopped, is not used again. */
export async function returnSharedServer(server: MySqlServer) {
  if (await empty(server).catch(() => false)) idle = server;
  else await server.remove();
}

/** A worker can end without a chance to stop its own. */
export function stopSharedServers(folder: string) {
  for (const name of fs.readdirSync(folder)) {
    try {
      process.kill(Number(fs.readFileSync(path.join(folder, name, 'pid'), 'utf8')), 'SIGKILL');
    } catch {
      // It has ended already.
    }
  }
  fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}

async function empty(server: MySqlServer): Promise<boolean> {
  await server.endSessions();
  const tables = await server.sql('SELECT 1 FROM information_schema.tables WHERE table_schema NOT IN (?)', [
    SYSTEM_DATABASES,
  ]);
  if (tables.length > MAX_DROPPED_TABLES || (await settingsOf(server)) !== settings.get(server)) return false;
  await server.sql('SET foreign_key_checks = 0');
  for (const { Database: name } of await server.sql<{ Database: string }>('SHOW DATABASES'))
    if (!SYSTEM_DATABASES.includes(name)) await server.sql('DROP DATABASE ??', [name]);
  await server.sql('SET foreign_key_checks = 1; RESET BINARY LOGS AND GTIDS');
  return true;
}

async function settingsOf(server: MySqlServer): Promise<string> {
  const queries = [
    "SHOW GLOBAL VARIABLES WHERE variable_name NOT IN ('gtid_executed', 'gtid_purged', 'gtid_owned')",
    'SELECT * FROM mysql.user',
    'SHOW GRANTS FOR cdc',
    'XA RECOVER',
    'SHOW REPLICA STATUS',
  ];
  return JSON.stringify(await server.sql(queries.join(';')));
}
