import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import mysql from 'mysql2/promise';
import { CACHE } from './conda.ts';

/** It has only the three privileges that Tailrace asks for. */
export const CDC_USER = { username: 'cdc', password: 'pa55-never-logged' };

const BASE_FLAGS = ['--no-defaults', `--user=${os.userInfo().username}`, '--innodb-redo-log-capacity=32M'];
const DEFAULT_FLAGS = `--bind-address=127.0.0.1 --mysqlx=OFF --server-id=1 --log-bin=binlog --gtid-mode=ON
  --enforce-gtid-consistency=ON --character-set-server=utf8mb4 --max-allowed-packet=256M
  --innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --performance-schema=OFF --innodb-doublewrite=OFF
  --innodb-flush-method=nosync --innodb-log-writer-threads=OFF --innodb-sync-spin-loops=0 --innodb-log-spin-cpu-pct-hwm=0
  --innodb-purge-threads=1`.split(/\s+/);

export async function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address() as net.AddressInfo;
  await promisify(server.close).call(server);
  return port;
}

/** An initialised data folder. Copying it is much quicker than initialising another. */
async function templateOf(mysqld: string, flags: string[]) {
  // A server takes this one only if its folder was initialised with it.
  const fixed = flags.filter((flag) => flag.startsWith('--lower-case-table-names'));
  const identity = [mysqld, fs.statSync(mysqld).size, ...fixed].join(' ');
  const template = path.join(
    CACHE,
    `data-${createHash('sha256').update(identity).digest('hex').slice(0, 12)}`,
  );
  if (fs.existsSync(template)) return template;
  fs.mkdirSync(CACHE, { recursive: true });
  const fresh = fs.mkdtempSync(`${template}-`);
  await promisify(execFile)(mysqld, [...BASE_FLAGS, ...fixed, '--initialize-insecure', `--datadir=${fresh}`]);
  // Each copy then makes a server UUID of its own.
  fs.rmSync(path.join(fresh, 'auto.cnf'));
  if (fs.existsSync(template)) fs.rmSync(fresh, { recursive: true });
  else fs.renameSync(fresh, template);
  return template;
}

/** A real server on loopback, in a folder of its own. */
export class MySqlServer {
  #process!: ChildProcess;
  #root!: mysql.Connection;

  private constructor(
    readonly mysqld: string,
    readonly folder: string,
    readonly port: number,
  ) {}

  static async start(mysqld: string, flags: string[] = [], parent = os.tmpdir()) {
    const folder = fs.mkdtempSync(path.join(parent, 'mysql-'));
    await fs.promises.cp(await templateOf(mysqld, flags), folder, { recursive: true });
    const server = new MySqlServer(mysqld, folder, await freePort());
    await server.launch(flags);
    await server.sql(`CREATE USER cdc IDENTIFIED BY '${CDC_USER.password}';
      GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc`);
    return server;
  }

  async launch(flags: string[] = []) {
    const log = path.join(this.folder, 'error.log');
    const place = [
      `--datadir=${this.folder}`,
      `--socket=${this.folder}/s.sock`,
      `--port=${this.port}`,
      `--pid-file=${this.folder}/pid`,
    ];
    const child = spawn(
      this.mysqld,
      [...BASE_FLAGS, ...DEFAULT_FLAGS, ...place, `--log-error=${log}`, ...flags],
      {
        stdio: 'ignore',
      },
    );
    this.#process = child;
    const kill = () => child.kill('SIGKILL');
    process.once('exit', kill);
    child.once('exit', () => process.off('exit', kill));
    for (;;) {
      if (child.exitCode !== null) throw new Error(`mysqld did not start:\n${fs.readFileSync(log, 'utf8')}`);
      try {
        return void (this.#root = await this.connect());
      } catch {
        await setTimeout(50);
      }
    }
  }

  /** A session as root, which gives big numbers, dates and JSON as text. */
  async connect(database?: string) {
    const connection = await mysql.createConnection({
      socketPath: `${this.folder}/s.sock`,
      user: 'root',
      database,
      charset: 'utf8mb4',
      multipleStatements: true,
      supportBigNumbers: true,
      dateStrings: true,
      jsonStrings: true,
    });
    connection.on('error', () => undefined);
    return connection;
  }

  /** Ends every session, and begins a new one for `sql`. */
  async endSessions() {
    this.#root.destroy();
    this.#root = await this.connect();
    const others = await this.sql<{ id: number }>(
      "SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID() AND command <> 'Daemon'",
    );
    for (const { id } of others) await this.sql(`KILL ${id}`).catch(() => undefined);
  }

  /** Runs statements in a session that lasts as long as the server. */
  async sql<Row = Record<string, unknown>>(statements: string, values?: unknown[]) {
    return (await this.#root.query(statements, values))[0] as Row[];
  }

  /** The binlog files that the server has closed. */
  async closedBinlogs() {
    const logs = await this.sql<{ Log_name: string }>('SHOW BINARY LOGS');
    return logs.slice(0, -1).map((log) => path.join(this.folder, log.Log_name));
  }

  /** Starts a new binlog file and deletes all before it. */
  async purgeBinlogs() {
    await this.sql('FLUSH BINARY LOGS');
    const newest = (await this.sql('SHOW BINARY LOGS')).at(-1)!.Log_name;
    // The server spares a file until it notices that its reader has gone.
    for (const { id } of await this.dumpThreads()) await this.sql(`KILL ${id}`).catch(() => undefined);
    while ((await this.closedBinlogs()).length > 0) await this.sql('PURGE BINARY LOGS TO ?', [newest]);
  }

  dumpThreads() {
    return this.sql<{ id: number }>(
      "SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'",
    );
  }

  async halt(signal: NodeJS.Signals = 'SIGTERM') {
    this.#root.destroy();
    if (this.#process.kill(signal)) await once(this.#process, 'exit');
  }

  async remove() {
    await this.halt('SIGKILL');
    fs.rmSync(this.folder, { recursive: true, force: true });
  }
}
