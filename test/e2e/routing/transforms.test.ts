import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { behaving, EVOLVE } from '../schema/support.ts';
import { describeWithMySql, newArchivePipeline, newPipeline } from '../../support/pipeline.ts';
import { slowTest } from '../../support/slow-test.ts';
import { lines, transformed } from './support.ts';

const ORDERS = `CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(9), n INT); INSERT INTO t VALUES (1, 'ada', 1), (2, 'bo', 20), (3, NULL, 30)`;

const schemaOf = (tableDir: string) =>
  JSON.parse(fs.readFileSync(path.join(tableDir, 'schema/schema-0'), 'utf8'));

describeWithMySql('transforms', (server) => {
  slowTest('project and filter, by the first rule that matches', async () => {
    const { sql, catchUp, verify, columns, changes, rows, expectExact, database } = await newPipeline(
      server(),
      `${ORDERS}; CREATE TABLE other LIKE t; INSERT INTO other SELECT * FROM t LIMIT 1;
       CREATE TABLE exact (id BIGINT PRIMARY KEY, price DECIMAL(18, 4), at DATETIME(3), seen TIMESTAMP NULL);
       SET time_zone = '+00:00'; INSERT INTO exact VALUES (9007199254740993, 99999999999999.9999, '2024-02-29 23:59:58.123', '2024-12-31 20:00:00')`,
      {
        pipeline: { 'local-time-zone': 'Asia/Shanghai', 'transform.decimal.precision.mode': 'UP_TO_38' },
        transform: [
          {
            'source-table': '\\.*.t',
            projection: "id AS order_id, UPPER(COALESCE(name, '?')) AS who, 600 / n AS share",
            filter: 'n >= 10 AND share > 5',
          },
          {
            'source-table': '\\.*.EXACT',
            projection: `id, id + 2 AS next, price * price AS square, DATE_FORMAT(at, 'yyyy/MM/dd') AS day, YEAR(seen) AS seen_in,
              CASE WHEN price > 1 THEN 'dear' END AS class, REGEXP_REPLACE(CAST(id AS VARCHAR), '0+', '-') AS code`,
          },
          {
            'source-table': '\\.*.\\.*',
            projection: "\\*, __schema_name__ || '.' || __table_name__ origin, n + 1 AS n",
          },
        ],
      },
    );
    await catchUp();
    await sql(`UPDATE t SET n = 10 WHERE id = 1; UPDATE t SET n = 0 WHERE id = 2; UPDATE t SET n = 40 WHERE id = 3;
      UPDATE t SET n = 1 WHERE id = 2; DELETE FROM t WHERE id < 3`);
    await catchUp();
    expect(await columns('t')).toEqual(['order_id INT NOT NULL', 'who STRING', 'share INT']);
    expect(await changes('t')).toEqual([
      '+I 2 BO 30',
      '+I 3 ? 20',
      '+I 1 ADA 60',
      '-D 2 BO 30',
      '-U 3 ? 20',
      '+U 3 ? 15',
      '-D 1 ADA 60',
    ]);
    await expectExact('t');
    expect(lines(await rows('other'))).toEqual([`1 ada 2 ${database}.other`]);
    expect((await columns('exact')).slice(1, 3)).toEqual(['next BIGINT', 'square DECIMAL(36, 8)']);
    expect(lines(await rows('exact'))).toEqual([
      '9007199254740993 9007199254740995 9999999999999999980000000000.00000001 2024/02/29 2025 dear 9-719925474-993',
    ]);
    await verify(0);
  });

  test('give a table its key, its partitions and its options', async () => {
    const { sql, catchUp, check, failure, configure, changes, tableDir, expectExact, verify } =
      await newPipeline(server(), ORDERS, {
        sink: { 'table.properties.bucket': 8 },
        ...transformed({
          projection: '*, n / 20 AS band',
          'primary-keys': 'name',
          'partition-keys': 'band',
          'table-options': 'bucket=2; comment=a, b=c',
          'table-options.delimiter': ';',
        }),
      });
    expect(await check(1)).toMatch(
      /the key for db\d+.t lacks id. Rows with the same \(name\) become one[^]*a key cannot be NULL/,
    );
    expect(await failure()).toMatch(
      /pipeline.yaml:\d+: the column name for db\d+.t, in the row with id=3: a key cannot be NULL/,
    );
    await sql("UPDATE t SET name = 'cy' WHERE id = 3");
    configure({ source: { 'scan.incremental.snapshot.chunk.size': 10 } });
    await catchUp();
    await sql(
      `UPDATE t SET name = 'al' WHERE id = 1; UPDATE t SET id = 9 WHERE id = 2; UPDATE t SET n = 40 WHERE id = 3`,
    );
    await catchUp();
    expect(schemaOf(tableDir('t'))).toMatchObject({
      primaryKeys: ['name', 'band'],
      partitionKeys: ['band'],
      options: { bucket: '2', comment: 'a, b=c' },
    });
    expect((await changes('t')).slice(3)).toEqual([
      '-D 1 ada 1 0',
      '+I 1 al 1 0',
      '-D 2 bo 20 1',
      '+I 9 bo 20 1',
      '-D 3 cy 30 1',
      '+I 3 cy 40 2',
    ]);
    await expectExact('t');
    await verify(0);
  });

  slowTest('soft deletion keeps rows, through verify, repair and resync', async () => {
    const { sql, catchUp, verify, rows, resync } = await newPipeline(server(), ORDERS, {
      source: { 'metadata.list': 'op_ts' },
      ...transformed({
        projection: 'id, n, __data_event_type__ AS op, op_ts, NOW() AS seen, UUID() AS tag',
        'converter-after-transform': 'SOFT_DELETE',
      }),
    });
    const shown = async () =>
      (await rows('t')).map(({ id, n, op, op_ts }) => [id, n, op, Number(op_ts) > 1.7e12].join(' '));
    await catchUp();
    await sql(
      'DELETE FROM t WHERE id = 1; UPDATE t SET n = 21 WHERE id = 2; INSERT INTO t (id, n) VALUES (4, 40), (5, 50); DELETE FROM t WHERE id = 5',
    );
    await catchUp();
    const before = await rows('t');
    expect(await shown()).toEqual([
      '1 1 -D true',
      '2 21 +U true',
      '3 30 +I false',
      '4 40 +I true',
      '5 50 -D true',
    ]);
    expect(await verify(0)).not.toContain('Withheld');

    await sql(
      'SET sql_log_bin = 0; DELETE FROM t WHERE id = 4; INSERT INTO t (id, n) VALUES (5, 50); SET sql_log_bin = 1',
    );
    expect((await verify(1)).match(/t: id=.*/g)!.sort()).toEqual([
      't: id=4 is only in Paimon',
      't: id=5 differs in op ("+I" in MySQL, "-D" in Paimon)',
    ]);
    await verify(0, '--repair');
    await resync();
    expect((await shown()).slice(3)).toEqual(['4 40 -D true', '5 50 +I false']);
    expect((await rows('t')).slice(0, 3)).toEqual(before.slice(0, 3));
  });

  test('a filter that ignores deletions keeps its rows through a resync', async () => {
    const { sql, catchUp, verify, rows } = await newPipeline(
      server(),
      ORDERS,
      transformed({ filter: "__data_event_type__ <> '-D'" }),
    );
    await catchUp();
    await sql('DELETE FROM t WHERE id = 1; ALTER TABLE t ADD x INT DEFAULT 5');
    await catchUp();
    expect(lines(await rows('t'))).toEqual(['1 ada 1 null', '2 bo 20 5', '3 null 30 5']);
    expect(await verify(0)).toMatch(/Not compared[^]*id=1 is only in Paimon, where a transform/);
  });

  slowTest('projections follow schema changes', async () => {
    const { sql, catchUp, verify, columns, expectRows, expectExact, refusal, configure } = await newPipeline(
      server(),
      `${ORDERS}; CREATE TABLE named LIKE t; INSERT INTO named SELECT * FROM t`,
      {
        ...EVOLVE,
        transform: [
          { 'source-table': '\\.*.t', projection: '*, CAST(n AS VARCHAR) AS text' },
          { 'source-table': '\\.*.named', projection: 'id, name, n * 2 AS twice', filter: 'id > 1' },
        ],
      },
    );
    const alter = (change: string) => sql(`ALTER TABLE t ${change}; ALTER TABLE named ${change}`);
    await catchUp();
    await alter('ADD x INT AFTER id, RENAME COLUMN name TO who, MODIFY n BIGINT');
    await sql("INSERT INTO t VALUES (4, 4, 'di', 1e12); INSERT INTO named VALUES (4, 4, 'di', 1e12)");
    const log = await catchUp();
    expect(log).toContain('name stands for who');
    expect(log).not.toContain('Reading all of');
    expect(await columns('t')).toEqual([
      'id INT NOT NULL',
      'x INT',
      'who VARCHAR(9)',
      'n BIGINT',
      'text STRING',
    ]);
    expect(await columns('named')).toEqual(['id INT NOT NULL', 'name VARCHAR(9)', 'twice BIGINT']);

    // The wider type changes the text of every row.
    await alter('MODIFY n DECIMAL(21, 2)');
    await alter('DROP who');
    expect(await catchUp()).toMatch(
      /the column name for db\d+.named: there is no column name.* It is left out/,
    );
    await expectRows('t', 'SELECT *, CONCAT(n) FROM t');
    await expectRows('named', 'SELECT id, n * 2 FROM named WHERE id > 1');
    await Promise.all([expectExact('t'), expectExact('named'), verify(0)]);

    configure(transformed({ filter: 'x IS NULL' }));
    await catchUp();
    await alter('DROP x');
    expect(await refusal()).toMatch(
      /DROP x\n.*the filter for db\d+.t: .*there is no column x.*Change the transform/,
    );
    configure({ transform: [] });
    await catchUp();
    await expectRows('t', 'SELECT * FROM t');
    await expectRows('named', 'SELECT * FROM named');
  });

  test('a masked column stays masked when it is renamed', async () => {
    const { sql, catchUp, columns, rows } = await newPipeline(
      server(),
      ORDERS,
      transformed({ projection: '*, LEFT(name, 1) AS name, 0 AS n' }),
    );
    await catchUp();
    await sql(
      "ALTER TABLE t RENAME COLUMN name TO who, RENAME COLUMN n TO m; INSERT INTO t VALUES (4, 'di', 4)",
    );
    await catchUp();
    expect([await columns('t'), lines(await rows('t')).at(-1)]).toEqual([
      ['id INT NOT NULL', 'name STRING', 'n INT'],
      '4 d 0',
    ]);
  });

  test('a date in the key means in an expression what it means in any other column', async () => {
    const { catchUp, rows } = await newPipeline(
      server(),
      `CREATE TABLE t (day DATE, at TIMESTAMP(3), same TIMESTAMP(3), PRIMARY KEY (day, at)); SET time_zone = '+00:00';
       INSERT INTO t VALUES ('2024-01-31', '2024-01-31 20:00:00.5', '2024-01-31 20:00:00.5')`,
      {
        pipeline: { 'local-time-zone': 'Asia/Shanghai' },
        ...transformed({
          projection:
            "day, at, day + INTERVAL '1' DAY AS next, DATE_FORMAT(at, 'dd HH') AS hour, at = same AS equal",
        }),
      },
    );
    await catchUp();
    expect(await rows('t')).toMatchObject([{ next: '2024-02-01', hour: '01 04', equal: true }]);
  });

  test('an archive is merged past a withheld TRUNCATE, and a misspelt column stops it', async () => {
    await server().sql("SET GLOBAL binlog_row_metadata = 'FULL'; FLUSH BINARY LOGS");
    const { database, sql } = await newPipeline(
      server(),
      `${ORDERS}; CREATE TABLE u LIKE t; INSERT INTO u VALUES (4, 'di', 4); TRUNCATE t`,
    );
    await sql('FLUSH BINARY LOGS');
    const { configure, refusal, catchUp, rows } = newArchivePipeline(
      database,
      (await server().closedBinlogs()).slice(-1),
    );
    const route = [{ 'source-table': '\\.*', 'sink-table': 'lake.all' }];
    configure({ route, ...transformed({ projection: 'id, nmae' }) });
    expect(await refusal()).toContain('there is no column nmae');
    configure({ route });
    expect(await refusal()).toContain('schema.change.behavior: lenient');
    configure({ route, pipeline: { 'schema.change.behavior': 'lenient' } });
    expect(await catchUp()).toContain('lake.all keeps rows that MySQL has lost');
    expect(await rows('lake/all')).toHaveLength(4);
  });

  test('snapshot mode ends by itself, and a later start in the log takes the rules too', async () => {
    const rules = transformed({ projection: 'id, n + 1 AS n' });
    const { start, sql, rows, database } = await newPipeline(server(), ORDERS, {
      ...rules,
      source: { 'scan.startup.mode': 'snapshot' },
    });
    expect(await start().exit).toMatchObject({ code: 0 });
    expect(lines(await rows('t'))).toEqual(['1 2', '2 21', '3 31']);
    const late = await newPipeline(server(), '', {
      ...rules,
      source: { tables: `${database}.t`, 'scan.startup.mode': 'latest-offset' },
    });
    await late.catchUp();
    await sql('UPDATE t SET n = 5 WHERE id = 2');
    await late.catchUp();
    expect(lines(await late.rows(`${database}/t`))).toEqual(['2 6']);
  });

  test('under exception, DDL that the projection does not see stops nothing', async () => {
    const { sql, catchUp, expectRows } = await newPipeline(
      server(),
      ORDERS,
      behaving('exception', transformed({ projection: 'id, n' })),
    );
    await catchUp();
    await sql('ALTER TABLE t ADD x INT DEFAULT 1; ALTER TABLE t DROP name; INSERT INTO t VALUES (4, 4, 4)');
    await catchUp();
    await expectRows('t', 'SELECT id, n FROM t');
  });

  test('a row that cannot be computed stops the run, and a mended rule goes on with nothing lost', async () => {
    const { sql, catchUp, failure, configure, expectRows, expectExact } = await newPipeline(
      server(),
      ORDERS,
      transformed({ projection: 'id, 60 / n AS share' }),
    );
    await catchUp();
    await sql('INSERT INTO t (id, n) VALUES (4, 0), (5, 5)');
    expect(await failure()).toMatch(
      /pipeline.yaml:\d+: the column share for db\d+.t, in the row with id=4: .*zero/,
    );
    configure(transformed({ projection: 'id, 120 / NULLIF(n, 0) AS share' }));
    expect(await catchUp()).toContain('because its transform has changed');
    await expectRows('t', 'SELECT id, 120 DIV NULLIF(n, 0) FROM t');
    await expectExact('t');
  });

  test('check finds every fault of the rules, and warns where Flink CDC is not SQL', async () => {
    const tables = ['a', 'b', 'c', 'd', 'e', 'f'];
    const rules = [
      { projection: 'id, nmae' },
      { projection: 'name' },
      { filter: 'n + 1' },
      { projection: 'id, op_ts' },
      { filter: "name LIKE 'a%'" },
      { 'table-options': 'bucket=-2' },
      {},
    ];
    const { check, refusal, warehouse } = await newPipeline(
      server(),
      tables.map((name) => `CREATE TABLE ${name} (id INT PRIMARY KEY, name TEXT, n INT)`).join(';'),
      {
        transform: rules.map((rule, index) => ({ 'source-table': `\\.*.${tables[index]}`, ...rule })),
        source: { 'connection.pool.size': 5, 'tables.exclude': '\\.*.A' },
      },
    );
    const report = await check(1);
    for (const finding of [
      /error: .*:\d+: the column nmae for db\d+.a: there is no column nmae. The nearest is name/,
      /error: .*the key for db\d+.b: the projection lacks id/,
      /error: .*the filter for db\d+.c: .*BOOLEAN/,
      /error: .*metadata.list: op_ts/,
      /warning: .*the filter: .*LIKE/,
      /error: bucket in table-options = -2 \(postponed buckets\) is not supported/,
      /warning: .*this rule applies to no selected table/,
      /warning: db\d+.a is copied, because patterns heed letter case/,
      /notice: .*:\d+: source.connection.pool.size has no effect/,
    ])
      expect(report).toMatch(finding);
    expect(await refusal()).toContain('5 problems must be mended');
    expect(fs.existsSync(warehouse)).toBe(false);
  });

  test('functions come from a TypeScript module, and values from a table stay text', async () => {
    const hostile = "'); process.exit(7); //${x}`";
    const { sql, catchUp, refusal, verify, configure, folder, rows, columns } = await newPipeline(
      server(),
      ORDERS,
      {
        pipeline: {
          parallelism: 2,
          'user-defined-function': [
            { name: 'tag', module: 'functions.ts', options: { prefix: 'p:' } },
            { name: 'BIG', module: 'functions.ts', export: 'isBig' },
          ],
        },
        ...transformed({ projection: 'id, TAG(name) AS tagged', filter: 'big(n)' }),
      },
    );
    fs.writeFileSync(
      path.join(folder, 'functions.ts'),
      `let prefix: string;
      export const tag = {
        returns: 'STRING',
        async open(options: Record<string, string>) { prefix = options.prefix; },
        close() { console.error('closed'); },
        eval(name: string | null) { if (name === 'boom') throw new Error('no booms'); return name && prefix + name; },
      };
      export const isBig = { returns: 'BOOLEAN', eval: (n: number) => n > 5 };`,
    );
    await sql('ALTER TABLE t MODIFY name TEXT; INSERT INTO t VALUES (4, ?, 40)', [hostile]);
    expect(await catchUp()).toContain('closed');
    expect([await columns('t'), lines(await rows('t'))]).toEqual([
      ['id INT NOT NULL', 'tagged STRING'],
      ['2 p:bo', '3 null', `4 p:${hostile}`],
    ]);
    await verify(0);

    configure({
      pipeline: { 'user-defined-function': [{ name: 'tag', module: 'functions.ts', export: 'tog' }] },
    });
    expect(await refusal()).toMatch(/functions.ts does not export tog/);
  });
});
