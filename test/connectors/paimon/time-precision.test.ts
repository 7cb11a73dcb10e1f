import { expect, test } from 'vitest';
import { describeWithMySql, newArchivePipeline, newPipeline } from '../../support/pipeline.ts';

const BEFORE = `CREATE TABLE t (id INT PRIMARY KEY, at TIME) CHARSET latin1; INSERT INTO t VALUES (1, '10:00:00')`;
const AFTER = `ALTER TABLE t MODIFY at TIME(3); INSERT INTO t VALUES (2, '10:00:00.125')`;

describeWithMySql(
  'a TIME that gets more digits, which Java cannot cast',
  (server) => {
    test.each([
      ['one table', ['t'], false],
      ['merged tables', ['t', 'u'], true],
    ])('is replaced by a resync, in %s', async (_, tables, isMerged) => {
      const setUp = isMerged
        ? `${BEFORE}; CREATE TABLE u LIKE t; INSERT INTO u VALUES (3, '11:00:00')`
        : BEFORE;
      const { sql, database, configure, catchUp, columns, rows, verify } = await newPipeline(server(), setUp);
      const route = tables.map((table) => ({
        'source-table': `${database}.${table}`,
        'sink-table': `${database}.t`,
      }));
      if (isMerged) configure({ route });
      await catchUp();
      await sql(AFTER);
      await catchUp();
      expect(await columns('t')).toEqual(['id INT NOT NULL', 'at TIME(3)']);
      expect((await rows('t')).map(({ at }) => at)).toEqual([
        '10:00:00.000',
        '10:00:00.125',
        ...(isMerged ? ['11:00:00.000'] : []),
      ]);
      await verify(0);
    });

    test('keeps its stored type in an archive, and takes the values', async () => {
      const { sql, database } = await newPipeline(server(), '');
      await server().purgeBinlogs();
      await sql(`${BEFORE}; ${AFTER}; FLUSH BINARY LOGS`);
      const { catchUp, columns, rows } = newArchivePipeline(database, await server().closedBinlogs());
      await catchUp();
      expect(await columns('t')).toEqual(['id INT NOT NULL', 'at TIME(0)']);
      expect(await rows('t')).toEqual([
        { id: 1, at: '10:00:00' },
        { id: 2, at: '10:00:00.125' },
      ]);
    });
  },
  { flags: ['--binlog-row-metadata=FULL'] },
);
