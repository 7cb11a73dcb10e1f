import { expect, test } from 'vitest';
import { OTHER_VERSIONS } from '../../support/mysql-install.ts';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';
import { copyAllTypes } from './all-types.ts';
import * as objects from './change-reading.ts';
import { expectSameFolding } from './folding.ts';

for (const version of OTHER_VERSIONS) {
  describeWithMySql(
    `MySQL ${version}`,
    (server) => {
      test('every type arrives identically by snapshot, binlog and archive', async () => {
        const { rows } = await copyAllTypes(server());
        expect(rows[1]).toMatchObject({
          u64: '18446744073709551615',
          y: 2155,
          after_year_u: 4294967295,
          en: '中文',
        });
      });

      test('chunks, compression, partial JSON and XA', async () => {
        const { sql, catchUp, expectMirror } = await newPipeline(
          server(),
          `CREATE TABLE t (k VARCHAR(9) PRIMARY KEY, j JSON, INDEX ((LENGTH(k))));
           INSERT INTO t VALUES ('a', '{"n": 1, "pad": "${'x'.repeat(99)}"}'), ('B', '1'), ('é', '2');
           XA START 'x'; INSERT INTO t VALUES ('xa', '3'); XA END 'x'; XA PREPARE 'x'`,
          { source: { 'scan.incremental.snapshot.chunk.size': 2 } },
        );
        await catchUp();
        await sql(`XA COMMIT 'x'; SET binlog_transaction_compression = ON, binlog_row_value_options = PARTIAL_JSON;
          UPDATE t SET j = JSON_SET(j, '$.n', 2) WHERE k = 'a'; UPDATE t SET k = 'b' WHERE k = 'B'`);
        await catchUp();
        await expectMirror('t');
      });

      test('changes for a job have their commit times', async () => {
        const { sql, source } = await objects.newDatabase(server(), 'CREATE TABLE t (id INT PRIMARY KEY)');
        const { position } = await objects.catchUp(source());
        await sql(`${objects.committingAt(1000)} INSERT INTO t VALUES (1)`);
        expect((await objects.catchUp(source(), position)).changes).toMatchObject([
          { op: 'insert', after: { id: 1 }, committedAt: 1000 },
        ]);
      });

      test('a generated column with text in its expression is computed in the zone of the server', async () => {
        const insert = (id: number) => `INSERT INTO t (id, é) VALUES (${id}, '2020-01-02 03:00:00+08:00')`;
        const { sql, catchUp, rows } = await newPipeline(
          server(),
          `CREATE TABLE t (id INT PRIMARY KEY, é TIMESTAMP NULL, day TEXT AS (DATE_FORMAT(é, '%d日''😀'))); ${insert(1)}`,
        );
        await catchUp();
        await sql(`SET time_zone = '+13:00'; ${insert(2)}; SET time_zone = DEFAULT`);
        await catchUp();
        expect(await rows('t')).toMatchObject(await sql('SELECT id, day FROM t'));
      });

      test("names are folded by the server's table", () => expectSameFolding(server()));

      if (version === '9') {
        test('a VECTOR arrives as its bytes', async () => {
          const row = (id: number) => `INSERT INTO t VALUES (${id}, STRING_TO_VECTOR('[1,2]'), 'é')`;
          const { sql, catchUp, changes } = await newPipeline(
            server(),
            `CREATE TABLE t (id INT PRIMARY KEY, v VECTOR(2), s TEXT CHARACTER SET latin1); ${row(1)}`,
          );
          await catchUp();
          await sql(`${row(2)}; SET GLOBAL binlog_row_metadata = FULL; ${row(3)}`);
          await catchUp();
          expect(await changes('t')).toEqual([1, 2, 3].map((id) => `+I ${id} 0000803f00000040 é`));
        });
      }
    },
    { version },
  );
}
