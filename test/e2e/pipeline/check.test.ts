import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { behaving, EVOLVE, momentOf, remember, TWO_ROWS } from '../schema/support.ts';
import { freePort, type MySqlServer } from '../../support/mysql-server.ts';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';
import { slowTest } from '../../support/slow-test.ts';
import { runWarm } from '../../support/warm-cli.ts';

/** With the pipeline's own state. */
const checked = ({ file, folder }: { file: string; folder: string }, ...flags: string[]) =>
  runWarm(['check', file, ...flags], folder);

const refused = (cause: RegExp) => ({ code: 1, stdout: '', stderr: expect.stringMatching(cause) });

/** As a shell would, in a locale that is not UTF-8. */
function pipeToMysql(server: MySqlServer, input: string) {
  const flags = [
    '--no-defaults',
    '--user=root',
    `--socket=${server.folder}/s.sock`,
    '--default-character-set=latin1',
  ];
  const { status, stderr } = spawnSync(path.join(path.dirname(server.mysqld), 'mysql'), flags, {
    input,
    encoding: 'utf8',
  });
  expect(status, `${stderr}\n${input}`).toBe(0);
}

describeWithMySql(
  'tailrace check',
  (server) => {
    test('prints every fix at once, and piping them to mysql makes the pipeline work', async () => {
      const pipeline = await newPipeline(
        server(),
        `CREATE TABLE keyless (v INT); INSERT INTO keyless VALUES (7); CREATE TABLE t (id INT PRIMARY KEY, secret INT);
         CREATE USER \`o'brien\` IDENTIFIED BY 'x'; GRANT SELECT ON keyless TO \`o'brien\`; GRANT SELECT (id) ON t TO \`o'brien\``,
        { source: { username: "o'brien", password: 'x' } },
      );
      const { check, refusal, catchUp, rows, warehouse } = pipeline;
      const { stdout: fixes, stderr: report } = await checked(pipeline);
      for (const cause of [
        'binlog_format is MIXED',
        'may not read all of',
        'lacks REPLICATION CLIENT and REPLICATION SLAVE',
      ]) {
        expect(report).toContain(cause);
      }
      expect(await refusal()).toContain(fixes);
      expect(fs.existsSync(warehouse)).toBe(false);

      pipeToMysql(server(), fixes);
      pipeToMysql(server(), (await checked(pipeline)).stdout);
      expect(await check(0)).toMatch(/is ready to run. It copies 2 tables/);
      await catchUp();
      expect(await rows('keyless')).toMatchObject([{ v: 7 }]);
    });

    test('its SQL is valid for any name and any table, and grants no more than it has to', async () => {
      const names = [
        'a`b',
        'line\nDROP DATABASE mysql;',
        'cr\r\nlf',
        'back\\',
        '\\q',
        "é漢';--",
        '/* x',
        'esc\x1b[2J',
      ];
      const quoted = (name: string) => `\`${name.replaceAll('`', '``')}\``;
      const tables = names.map(
        (name) => `CREATE TABLE ${quoted(name)} (v INT, w INT); GRANT SELECT (v) ON ${quoted(name)} TO few;`,
      );
      const pipeline = await newPipeline(server(), `CREATE USER few IDENTIFIED BY 'x'; ${tables.join('')}`, {
        source: { username: 'few', password: 'x' },
      });
      const { stdout } = await checked(pipeline);
      expect(stdout).not.toMatch(/[^\P{Cc}\n]/u);
      pipeToMysql(server(), stdout);
      expect(await pipeline.check(0)).toContain(`It copies ${names.length} tables`);

      await server()
        .sql(`CREATE USER ${quoted('é`\nx')} IDENTIFIED BY 'x'; CREATE DATABASE a_b; CREATE TABLE a_b.t (id INT PRIMARY KEY);
        CREATE DATABASE aXb; CREATE TABLE aXb.t LIKE a_b.t`);
      pipeline.configure({ source: { username: 'é`\nx', password: 'x', tables: 'a_b.\\.*,a\\.b.t' } });
      pipeToMysql(server(), (await checked(pipeline)).stdout);
      const ready = await checked(pipeline);
      expect(ready).toMatchObject({
        code: 0,
        stdout: expect.stringMatching(/^-- .* It copies 1 table: a_b\.t\.\n$/),
      });
    });

    test('folds like findings into one, and puts errors last', async () => {
      const prefixed = [1, 2, 3].map((n) => `CREATE TABLE c${n} (id TEXT, PRIMARY KEY (id(5)));`);
      const pipeline = await newPipeline(
        server(),
        `CREATE TABLE a (v INT) ENGINE = BLACKHOLE; ${prefixed.join('')}`,
      );
      expect(
        (await checked(pipeline)).stderr.replaceAll(`${pipeline.database}.`, '').trim().split('\n'),
      ).toEqual([
        expect.stringMatching(/^warning: c1 has a key on a prefix.* The same goes for 2 more: c2, c3\.$/),
        expect.stringMatching(/^error: a is a BLACKHOLE table/),
        'error: 1 problem must be mended before the pipeline can run.',
      ]);
    });

    test('names a lost state first, where a column that it has widened differs too', async () => {
      const pipeline = await newPipeline(
        server(),
        'CREATE TABLE t (id INT PRIMARY KEY, flag TINYINT(1)); INSERT INTO t VALUES (1, 2)',
      );
      await pipeline.catchUp();
      fs.rmSync(pipeline.state, { recursive: true });
      expect(await checked(pipeline)).toMatchObject(refused(/already holds rows.*is BOOLEAN in the source/s));
    });

    test('refuses a state that is lost, older than the warehouse, or no place for one', async () => {
      const pipeline = await newPipeline(
        server(),
        `${TWO_ROWS} CREATE TABLE u LIKE t; INSERT INTO u SELECT * FROM t`,
      );
      const { sql, catchUp, resync, state, folder, file } = pipeline;
      await catchUp();
      const rewind = remember(state);
      await sql('DELETE FROM t WHERE id = 1');
      await catchUp();
      rewind();
      expect(await checked(pipeline)).toMatchObject(refused(/The state was rewound/));
      fs.rmSync(state, { recursive: true });
      expect(await checked(pipeline)).toMatchObject(
        refused(/already holds rows.*--resync\. The same goes for 1 more: \w+\.u\./),
      );
      expect(fs.existsSync(state)).toBe(false);
      await resync();
      expect(await checked(pipeline)).toMatchObject({ code: 0 });

      fs.rmSync(pipeline.warehouse, { recursive: true });
      fs.writeFileSync(path.join(folder, 'savepoint'), '');
      expect(await checked(pipeline, '--state', folder)).toMatchObject(refused(/is a savepoint/));
      expect(await checked(pipeline, '--state', `${file}/state`)).toMatchObject(refused(/is a file/));
    });

    test('refuses a position that the server has purged, or has never had', async () => {
      const pipeline = await newPipeline(server(), TWO_ROWS);
      await pipeline.catchUp();
      await pipeline.sql('DELETE FROM t WHERE id = 1');
      await server().purgeBinlogs();
      expect(await checked(pipeline)).toMatchObject(refused(/has purged binlog files.*--resync/));
      await pipeline.resync();
      expect(await checked(pipeline)).toMatchObject({ code: 0 });
      await server().sql('RESET BINARY LOGS AND GTIDS');
      expect(await checked(pipeline)).toMatchObject(refused(/was reset or restored.*--resync/));
    });

    test('refuses the DDL, the setting or the row at which a run would stop at once', async () => {
      const pipeline = await newPipeline(
        server(),
        `${TWO_ROWS} ALTER TABLE t ADD j JSON`,
        behaving('exception'),
      );
      const { sql, catchUp, configure, database } = pipeline;
      configure({
        transform: [
          { 'source-table': `${database}.t`, projection: '*, NULLIF(id, 1) AS k', 'primary-keys': 'k' },
        ],
      });
      expect(await checked(pipeline)).toMatchObject(refused(/a key cannot be NULL/));
      configure();
      await catchUp();
      configure({ source: { 'use.legacy.json.format': true } });
      expect(await checked(pipeline)).toMatchObject(refused(/use.legacy.json.format has changed/));
      configure();
      await sql('ALTER TABLE t ADD c INT');
      expect(await checked(pipeline)).toMatchObject(
        refused(/ADD c INT\nBut schema.change.behavior is exception/),
      );
      configure(EVOLVE);
      expect(await checked(pipeline)).toMatchObject({ code: 0 });
    });

    test('passes beside a pipeline that runs, and after it is killed, and does not disturb it', async () => {
      const pipeline = await newPipeline(server(), TWO_ROWS, { source: { 'server-id': 77 } });
      const run = pipeline.start(['--checkpoint-interval', '10ms']);
      await run.waitFor('it is copied', () => momentOf(pipeline.warehouse).t?.complete);
      let isWriting = true;
      const writing = (async () => {
        while (isWriting) await pipeline.sql('UPDATE t SET a = a + 1; DO SLEEP(0.005)');
      })();
      const beside = await checked(pipeline);
      const { signal, stderr } = await run.kill('SIGKILL');
      isWriting = false;
      await writing;
      expect([beside, await checked(pipeline)]).toMatchObject([{ code: 0 }, { code: 0 }]);
      expect([signal, stderr]).toEqual(['SIGKILL', expect.not.stringMatching(/warning|error/)]);
    });

    test("names the replica's filter that hides a table", async () => {
      const { check, database } = await newPipeline(server(), `${TWO_ROWS} CREATE TABLE log_1 LIKE t`);
      await server().sql(
        `CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = ${server().port}`,
      );
      onTestFinished(async () => void (await server().sql('RESET REPLICA ALL')));
      const hiddenBy = async (filters: string) => {
        await server().sql(`CHANGE REPLICATION FILTER ${filters} FOR CHANNEL ''`);
        return /does not replicate \w+\.(\w+, because of [^=]+)=[^]*?(\d+ more|\n)/
          .exec(await check(0))
          ?.slice(1)
          .join(' ')
          .trim();
      };
      expect(await hiddenBy(`REPLICATE_WILD_IGNORE_TABLE = ('${database}.log_%')`)).toBe(
        'log_1, because of replicate-wild-ignore-table',
      );
      expect(await hiddenBy(`REPLICATE_DO_TABLE = (${database}.log_1)`)).toBe(
        't, because of replicate-do-table',
      );
      expect(await hiddenBy(`REPLICATE_IGNORE_DB = (${database})`)).toBe(
        'log_1, because of replicate-ignore-db 1 more',
      );
    });

    test('names a wrong password, port or table', async () => {
      const { check, configure, database } = await newPipeline(server(), TWO_ROWS);
      configure({ source: { password: 'wrong-secret' } });
      expect(await check(1)).toMatch(/^(?![^]*wrong-secret).*Access denied.*Check username and password/);
      configure({ source: { port: await freePort() } });
      expect(await check(1)).toContain('Check hostname and port');
      configure({ source: { tables: `${database}.odrers` } });
      expect(await check(1)).toContain('odrers" matches no table');
    });

    test('names the table that was meant, and one that the warehouse has lost', async () => {
      const pipeline = await newPipeline(server(), 'CREATE TABLE orders (id INT PRIMARY KEY)');
      const { check, catchUp, configure, database, tableDir } = pipeline;
      await catchUp();
      expect(await checked(pipeline)).toMatchObject({ code: 0 });
      fs.rmSync(tableDir('orders'), { recursive: true });
      expect(await checked(pipeline)).toMatchObject(
        refused(/no Paimon table at .*orders, where this state has one.*--resync/),
      );
      configure({ source: { tables: `${database}.ordrs` } });
      const report = await check(1);
      expect(report).toContain(`The nearest is ${database}.orders.`);
      expect(report).not.toContain('GRANT');
      configure({ source: { tables: `${database}.ordrs_\\.*` } });
      expect(await check(1)).not.toContain('GRANT');
    });

    slowTest('notices a binlog that is off, or that leaves the database out', async () => {
      const { check, database } = await newPipeline(server(), 'CREATE TABLE t (id INT PRIMARY KEY)');
      await server().halt();
      await server().launch([`--binlog-ignore-db=${database}`, '--log-replica-updates=OFF']);
      expect(await check(1)).toContain(
        `leaves ${database} out of its binlog, because of binlog-ignore-db=${database}`,
      );
      const other = await newPipeline(server(), TWO_ROWS);
      expect(await other.check(0)).toContain(
        `warning: The server has binlog-ignore-db=${database}. That filters DDL`,
      );
      await server().sql(
        `CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = ${server().port}`,
      );
      expect(await other.check(1)).toContain('error: log_replica_updates is OFF');
      await server().sql('RESET REPLICA ALL');
      await server().halt();
      await server().launch(['--skip-log-bin']);
      expect((await check(1)).match(/^error: .*/gm)).toEqual([
        'error: The binlog is off.',
        expect.stringContaining('1 problem'),
      ]);
    });
  },
  {
    flags: [
      '--gtid-mode=OFF',
      '--enforce-gtid-consistency=OFF',
      '--binlog-format=MIXED',
      '--binlog-row-image=MINIMAL',
    ],
  },
);
