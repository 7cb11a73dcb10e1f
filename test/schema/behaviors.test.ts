import { expect, test } from 'vitest';
import { describeWithMySql, newPipeline, type Settings } from '../support/pipeline.ts';
import { addInPaimon, behaving, TWO_ROWS } from './support.ts';

const RESHAPE = `ALTER TABLE t ADD c INT FIRST, RENAME COLUMN a TO z, DROP b; INSERT INTO t VALUES (7, 3, 30);`;

describeWithMySql('the other behaviours', (server) => {
  async function copied(settings: Settings = {}, setUp = TWO_ROWS) {
    const pipeline = await newPipeline(server(), setUp, settings);
    await pipeline.catchUp();
    return pipeline;
  }

  test('lenient is the default: it loses nothing, and says once what it withholds', async () => {
    const { sql, catchUp, rows, tables, verify } = await copied({}, `${TWO_ROWS} CREATE TABLE u LIKE t`);
    await sql(
      `${RESHAPE} TRUNCATE t; INSERT INTO t VALUES (8, 4, 40); TRUNCATE t; INSERT INTO t VALUES (9, 5, 50); DROP TABLE u`,
    );
    const warnings = (await catchUp()).split('\n').filter((line) => line.startsWith('warning'));
    expect(warnings.map((line) => /lenient withholds the change to (.*?)\./.exec(line)?.[1])).toEqual([
      'drop column b',
      'rename column a to z',
      'truncate the table',
      'drop the table',
    ]);
    const kept = [
      { id: 1, a: 10, b: 'x', c: null, z: null },
      { id: 2, a: 20, b: 'y', c: null, z: null },
      { id: 3, a: null, b: null, c: 7, z: 30 },
      { id: 4, a: null, b: null, c: 8, z: 40 },
    ];
    expect(await rows('t')).toEqual([...kept, { id: 5, a: null, b: null, c: 9, z: 50 }]);
    expect(tables()).toEqual(['t', 'u']);
    expect(await verify(0)).toMatch(
      /Withheld[^]*column b is only in Paimon[^]*id=1 is only in Paimon[^]*\.u: the table is only in Paimon/,
    );

    // A resync spares what was kept.
    await sql('ALTER TABLE t ADD d INT DEFAULT 1');
    expect(await catchUp()).not.toContain('withholds');
    expect(await rows('t')).toEqual([
      ...kept.map((row) => ({ ...row, d: null })),
      { id: 5, a: null, b: null, c: 9, z: 50, d: 1 },
    ]);
  });

  test('lenient keeps a wider type, a renamed key and the values of a dropped column through a resync', async () => {
    const { sql, catchUp, columns, rows, verify, configure, resync, expectFreshCopy } = await copied();
    await sql(`ALTER TABLE t RENAME COLUMN id TO k, DROP b; INSERT INTO t VALUES (3, 30)`);
    await catchUp();
    expect(await verify(0)).toMatch(/Withheld[^]*id=1 differs in k \(1 in MySQL, NULL in Paimon\)/);
    await sql('ALTER TABLE t MODIFY a TINYINT, ADD c INT DEFAULT 5');
    await catchUp();
    expect(await columns('t')).toEqual(['id INT NOT NULL', 'a INT', 'b VARCHAR(5)', 'k INT', 'c INT']);
    expect((await rows('t')).map((row) => Object.values(row).join())).toEqual([
      '1,10,x,1,5',
      '2,20,y,2,5',
      '3,30,,3,5',
    ]);

    configure(behaving('evolve'));
    await resync();
    await expectFreshCopy();
  });

  test('ignore creates tables and changes none', async () => {
    const { sql, catchUp, columns, rows, failure } = await copied(behaving('ignore'));
    await sql(`ALTER TABLE t ADD c INT, MODIFY a BIGINT, DROP b; TRUNCATE t; INSERT INTO t VALUES (3, 30, 1), (4, 5000000000, 1);
      CREATE TABLE u (id INT PRIMARY KEY); INSERT INTO u VALUES (1)`);
    expect(await catchUp()).toMatch(/a is BIGINT in the source, and has a value that does not fit its INT/);
    expect(await columns('t')).toEqual(['id INT NOT NULL', 'a INT', 'b VARCHAR(5)']);
    expect((await rows('t')).map(({ a }) => a)).toEqual([10, 20, 30, null]);
    expect(await rows('u')).toEqual([{ id: 1 }]);
    await sql('ALTER TABLE t MODIFY id BIGINT; INSERT INTO t VALUES (5000000000, 1, 1)');
    expect(await failure()).toMatch(/the key column id is BIGINT in the source/);
  });

  test('try_evolve goes on past a change that Paimon cannot take', async () => {
    const { sql, catchUp, tableDir, rows } = await copied(behaving('try_evolve'));
    addInPaimon(tableDir('t'), 'note', 'VARCHAR(20)');
    await sql('ALTER TABLE t ADD note BIGINT, DROP b; UPDATE t SET note = -5 WHERE id = 2');
    expect(await catchUp()).toMatch(
      /warning: .*note is BIGINT in the source and VARCHAR\(20\) in Paimon, so .*try_evolve/,
    );
    expect(await rows('t')).toEqual([
      { id: 1, a: 10, note: null },
      { id: 2, a: 20, note: '-5' },
    ]);
  });

  test('exception stops at a change and quotes it, until another behaviour is chosen', async () => {
    const { sql, catchUp, failure, configure, changes, expectMirror } = await copied(behaving('exception'));
    await sql('CREATE INDEX i ON t (a); ALTER TABLE t MODIFY a INT COMMENT "same"; CREATE TABLE u LIKE t');
    await catchUp();
    for (const ddl of ['ALTER TABLE t ADD note TEXT', 'TRUNCATE t']) {
      const before = await changes('t');
      await sql(`${ddl}; REPLACE INTO t (id) VALUES (9)`);
      configure();
      expect(await failure()).toContain(`${ddl}\nBut schema.change.behavior is exception`);
      expect(await changes('t')).toEqual(before);
      configure(behaving('evolve'));
      await catchUp();
    }
    await expectMirror('t');
  });

  test('exclude.schema.changes wins over include.schema.changes', async () => {
    const sink = { 'include.schema.changes': ['column'], 'exclude.schema.changes': ['drop.column'] };
    const { sql, catchUp, rows } = await copied(behaving('evolve', { sink }));
    await sql(`TRUNCATE t; ${RESHAPE}`);
    expect(await catchUp()).toMatch(
      /include.schema.changes withholds the change to truncate[^]*exclude.schema.changes withholds/,
    );
    expect((await rows('t')).map((row) => JSON.stringify(row))).toEqual([
      '{"c":null,"id":1,"z":10,"b":"x"}',
      '{"c":null,"id":2,"z":20,"b":"y"}',
      '{"c":7,"id":3,"z":30,"b":null}',
    ]);
  });
});
