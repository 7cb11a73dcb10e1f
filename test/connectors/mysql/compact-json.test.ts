import { expect, test } from 'vitest';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';

const LEGACY = 'use.legacy.json.format';
const DOCUMENT = { a: [1, { b: null }, []], 'c: ': 'x, y: "z", \\', 'é \\"': ' 😀 ' };
const COMPACT = JSON.stringify(DOCUMENT);

describeWithMySql(LEGACY, (server) => {
  test('true leaves out the spaces outside strings, in the snapshot and the binlog alike', async () => {
    const { sql, catchUp, rows, expectExact, verify } = await newPipeline(
      server(),
      'CREATE TABLE t (id INT PRIMARY KEY, j JSON, s TEXT)',
      { source: { [LEGACY]: true } },
    );
    const insert = (id: number) => sql(`INSERT INTO t VALUES (?, ?, '[1, 2]')`, [id, COMPACT]);
    await insert(1);
    await insert(2);
    await catchUp();
    await insert(3);
    await sql(`SET binlog_row_value_options = PARTIAL_JSON;
      UPDATE t SET j = JSON_REPLACE(j, '$.a[0]', 2) WHERE id = 2`);
    await catchUp();
    expect(await rows('t')).toEqual(
      [COMPACT, COMPACT.replace('1', '2'), COMPACT].map((j, index) => ({ id: index + 1, j, s: '[1, 2]' })),
    );
    await Promise.all([expectExact('t'), verify(0)]);
  });

  test('false is the default, and a change of form asks for a resync', async () => {
    const { catchUp, configure, refusal, resync, changes } = await newPipeline(
      server(),
      `CREATE TABLE t (id INT PRIMARY KEY, j JSON); INSERT INTO t VALUES (1, '[1,2]')`,
      { source: { [LEGACY]: false } },
    );
    await catchUp();
    configure({ source: { [LEGACY]: true } });
    expect(await refusal()).toMatch(/\.t has JSON in the earlier form. Set it back to false, or .*--resync/);
    await resync();
    expect(await changes('t')).toEqual(['+I 1 [1, 2]', '-U 1 [1, 2]', '+U 1 [1,2]']);
  });
});
