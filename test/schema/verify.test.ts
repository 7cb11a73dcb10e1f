import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { describeWithMySql, newPipeline, numbers } from '../support/pipeline.ts';
import { dice, scaled } from '../support/scale.ts';
import { ROOT } from '../support/workspace.ts';
import { EVOLVE, momentOf, TWO_ROWS } from './support.ts';

const unlogged = (statements: string) => `SET sql_log_bin = 0; ${statements}; SET sql_log_bin = 1`;

describeWithMySql(
  'tailrace verify',
  (server) => {
    test('names the keys and columns that differ, and --repair writes just those', async () => {
      const { sql, database, catchUp, verify, changes, state, expectMirror } = await newPipeline(
        server(),
        `${TWO_ROWS} INSERT INTO t VALUES (3, 30, 'z'); CREATE TABLE fine LIKE t`,
        { pipeline: { parallelism: 2 } },
      );
      await catchUp();
      await sql(
        unlogged(
          `UPDATE t SET a = NULL, b = 'n' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (4, 40, 'w')`,
        ),
      );
      const lines = (await verify(1)).replaceAll(`${database}.`, '').split('\n');
      expect(lines.filter((line) => /^(t|fine):/.test(line)).sort()).toEqual([
        'fine: 0 rows compared, all match.',
        't: 3 rows compared, 3 differences.',
        't: id=1 differs in a (NULL in MySQL, 10 in Paimon), b ("n" in MySQL, "x" in Paimon)',
        't: id=2 is only in Paimon',
        't: id=4 is only in MySQL',
      ]);
      expect(await verify(0, '--repair')).toMatch(/Repaired 1 of 2 tables[^]*The pipeline is not running/);
      expect((await changes('t')).slice(3).sort()).toEqual([
        '+I 4 40 w',
        '+U 1  n',
        '-D 2 20 y',
        '-U 1 10 x',
      ]);
      expect(fs.readdirSync(path.join(state, 'requests'))).toEqual([]);
      await expectMirror('t');
    });

    test('--repair mends a foreign-key cascade through the running pipeline', async () => {
      const { sql, start, verify, warehouse, expectMirror } = await newPipeline(
        server(),
        `${TWO_ROWS} CREATE TABLE child (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
       INSERT INTO child VALUES (1, 1), (2, 2)`,
      );
      const run = start(['--checkpoint-interval', '50ms', '--parallelism', '3']);
      await run.waitFor('both are copied', () =>
        ['t', 'child'].every((it) => momentOf(warehouse)[it]?.complete),
      );
      await sql('DELETE FROM t WHERE id = 1');
      expect(await verify(0, '--repair')).toMatch(
        /child: id=1 is only in Paimon[^]*running pipeline has taken up/,
      );
      await expectMirror('child');
      expect(await run.kill('SIGTERM')).toMatchObject({
        code: 0,
        stderr: expect.stringMatching(/0 added and 1 removed/),
      });
    });

    test('raises no false alarm while writes go on, and still finds a true one', async () => {
      const { sql, database, start, verify, warehouse } = await newPipeline(
        server(),
        `CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, v INT); INSERT INTO t SELECT CONCAT(ELT(1 + n % 3, 'a', 'B', 'é'), n), n FROM ${numbers(3000)};
       INSERT INTO t VALUES ('quiet', 0)`,
        { source: { 'scan.incremental.snapshot.chunk.size': 100 } },
      );
      const run = start(['--checkpoint-interval', '200ms']);
      await run.waitFor('the table is copied', () => momentOf(warehouse).t?.complete);
      let writing = true;
      const writer = (async () => {
        const [session, roll] = [await server().connect(database), dice()];
        const key = () => `'${'aBé'[roll(3)]}${roll(3000)}'`;
        while (writing)
          await session.query(`REPLACE INTO t VALUES (${key()}, ${roll(99)}); DELETE FROM t WHERE k = ${key()};
          UPDATE IGNORE t SET k = ${key()} WHERE k = ${key()}; DO SLEEP(0.002)`);
        await session.end();
      })();
      try {
        for (let round = 0; round < scaled(1, 30); round++)
          expect(await verify(0)).toContain('logged since the last checkpoint');
        await run.kill('SIGKILL');
        await sql(unlogged(`UPDATE t SET v = 1 WHERE k = 'quiet'`));
        expect(await verify(1)).toMatch(/k="quiet" differs in v.*\n.*rows compared, 1 difference\./);
      } finally {
        writing = false;
        await writer;
      }
    });

    test('finds every type equal, and a resync then writes nothing', async () => {
      const allTypes = fs.readFileSync(path.join(ROOT, 'test/mysql/fixtures/all-types.sql'), 'utf8');
      const { catchUp, verify, resync, warehouse } = await newPipeline(server(), allTypes);
      await catchUp();
      const before = momentOf(warehouse);
      expect(await verify(0)).toMatch(/[1-9]\d* rows compared, all match/);
      expect(await resync()).toContain('0 rows changed, 0 added and 0 removed');
      expect(momentOf(warehouse)).toEqual(before);
    });

    test('says what it could not compare, and does not repair without the state', async () => {
      const { sql, catchUp, verify } = await newPipeline(server(), TWO_ROWS, EVOLVE);
      await catchUp();
      await sql('ALTER TABLE t ADD c INT');
      expect(await verify(1)).toMatch(
        /t: not compared, because DDL has changed it[^]*Let the pipeline catch up/,
      );
      expect(await verify(1, '--state', 'elsewhere')).toMatch(/column c is only in MySQL[^]*holds no state/);
      expect(await verify(1, '--state', 'elsewhere', '--repair')).toMatch(
        /error: .*holds no state.*--resync/,
      );
    });
  },
  { flags: ['--binlog-row-metadata=FULL'] },
);
