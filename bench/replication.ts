import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { stringify } from 'yaml';
import { CDC_USER, MySqlServer } from '../test/support/mysql-server.ts';
import { measureNode, ROOT, timeCommand, type Usage } from './measure.ts';

const ROWS_PER_TRANSACTION = 1000;
const TABLE = `CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INT NOT NULL, quantity SMALLINT NOT NULL,
  total DECIMAL(12,2) NOT NULL, weight DOUBLE, status VARCHAR(16) NOT NULL, email VARCHAR(64) NOT NULL,
  note VARCHAR(200), due DATE, placed DATETIME(3) NOT NULL)`;
const VALUES = `id, CRC32(id) % 100000, 1 + id % 9, CRC32(id + 1) % 10000000 / 100, CRC32(id + 2) / 1e7,
  ELT(1 + CRC32(id + 3) % 4, 'new', 'paid', 'shipped', 'returned'), CONCAT('user', CRC32(id) % 100000, '@example.com'),
  IF(id % 10, CONCAT('reference ', MD5(id)), NULL), '2026-01-01' + INTERVAL id % 365 DAY,
  '2026-01-01' + INTERVAL id * 137000 MICROSECOND`;

/** A server whose table was filled after a pipeline had checkpointed on it empty, so its binlog holds the same rows. */
export class Replication {
  readonly #folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-bench-'));
  readonly #work = path.join(this.#folder, 'work');
  readonly #beforeRows = path.join(this.#folder, 'before-rows');
  #firstFile = '';

  private constructor(
    private readonly server: MySqlServer,
    private readonly rows: number,
  ) {}

  static async load(mysqld: string, rows: number) {
    const flags = ['--innodb-buffer-pool-size=2G', '--innodb-redo-log-capacity=1G'];
    const bench = new Replication(await MySqlServer.start(mysqld, flags), rows);
    await bench.#fill().catch(async (error) => {
      await bench.remove();
      throw error;
    });
    return bench;
  }

  async #fill() {
    const { server } = this;
    await server.sql(`CREATE DATABASE bench; USE bench; ${TABLE}; CREATE TABLE counter (n INT PRIMARY KEY);
      INSERT INTO counter WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < ${ROWS_PER_TRANSACTION})
      SELECT n FROM c; FLUSH BINARY LOGS`);
    this.#firstFile = (await server.sql('SHOW BINARY LOGS')).at(-1)!.Log_name as string;
    const source = {
      type: 'mysql',
      hostname: '127.0.0.1',
      port: server.port,
      ...CDC_USER,
      tables: 'bench.orders',
    };
    const sink = { type: 'paimon', 'catalog.properties.warehouse': 'work/warehouse' };
    fs.writeFileSync(path.join(this.#folder, 'pipeline.yaml'), stringify({ source, sink }));
    this.#runPipeline();
    fs.renameSync(this.#work, this.#beforeRows);
    for (let done = 0; done < this.rows; done += ROWS_PER_TRANSACTION) {
      await server.sql(
        `INSERT INTO orders SELECT ${VALUES} FROM (SELECT n + ${done} AS id FROM counter) ids`,
      );
    }
    // Writes out the dirty pages now, so that the server is quiet while others are measured.
    await server.sql('FLUSH TABLES orders FOR EXPORT; UNLOCK TABLES');
  }

  replicate(from: 'snapshot' | 'binlog'): Usage {
    fs.rmSync(this.#work, { recursive: true, force: true });
    if (from === 'binlog') fs.cpSync(this.#beforeRows, this.#work, { recursive: true });
    const usage = this.#runPipeline();
    const snapshots = path.join(this.#work, 'warehouse/bench.db/orders/snapshot');
    const read = (name: string) => fs.readFileSync(path.join(snapshots, name), 'utf8');
    assert.equal(JSON.parse(read(`snapshot-${read('LATEST')}`)).totalRecordCount, this.rows);
    return usage;
  }

  /** Compares a copy that is equal, so every row is read on both sides and none is written. */
  compare(command: 'verify' | 'resync'): Usage {
    if (!fs.existsSync(this.#work)) this.#runPipeline();
    const usage = this.#tailrace(
      command === 'verify' ? ['verify'] : ['run', '--resync', '--until-caught-up'],
    );
    if (command === 'verify')
      assert.ok(usage.stdout.includes(`${this.rows.toLocaleString('en')} rows compared`));
    return usage;
  }

  /** Over TLS, which is what a pipeline uses by default. */
  zongji(): Usage {
    const { username: user, password } = CDC_USER;
    const connection = {
      host: '127.0.0.1',
      port: this.server.port,
      user,
      password,
      ssl: { rejectUnauthorized: false },
    };
    return measureNode([
      path.join(ROOT, 'bench/zongji.mjs'),
      JSON.stringify({ connection, filename: this.#firstFile, rows: this.rows }),
    ]);
  }

  /** Its output is discarded. */
  mysqldump() {
    const login = [
      '-h127.0.0.1',
      `-P${this.server.port}`,
      `-u${CDC_USER.username}`,
      `-p${CDC_USER.password}`,
    ];
    const options = ['--skip-lock-tables', '--no-tablespaces', '--set-gtid-purged=OFF'];
    const mysqldump = path.join(path.dirname(this.server.mysqld), 'mysqldump');
    return timeCommand(fs.existsSync(mysqldump) ? mysqldump : 'mysqldump', [
      '--no-defaults',
      ...login,
      ...options,
      'bench',
      'orders',
    ]);
  }

  async remove() {
    await this.server.remove();
    fs.rmSync(this.#folder, { recursive: true, force: true });
  }

  #runPipeline() {
    return this.#tailrace(['run', '--until-caught-up']);
  }

  #tailrace(command: string[]) {
    const main = path.join(ROOT, 'dist/cli/main.js');
    return measureNode([main, ...command, 'pipeline.yaml', '--state', 'work/state'], this.#folder);
  }
}
