import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { describeWithMySql, newPipeline } from '../support/pipeline.ts';
import { copyAllTypes } from './all-types.ts';

function typesOf(tableDir: string) {
  const { fields } = JSON.parse(fs.readFileSync(path.join(tableDir, 'schema/schema-0'), 'utf8'));
  return Object.fromEntries(fields.map((field: { name: string; type: unknown }) => [field.name, field.type]));
}

describeWithMySql(
  'column types, on a server that is not in UTC',
  (server) => {
    test('every type arrives identically by snapshot, binlog and archive, mapped as Flink CDC maps it', async () => {
      const { rows, copied, binlogLog, snapshotLog } = await copyAllTypes(server());
      const column = (name: string) => rows.map((row) => row[name]);

      // prettier-ignore
      expect(typesOf(copied.tableDir('all_types'))).toMatchObject({
        id: 'INT NOT NULL', i8: 'TINYINT', u8: 'SMALLINT', bool1: 'BOOLEAN', i16: 'SMALLINT', u16: 'INT', i24: 'INT',
        u24: 'INT', i32: 'INT', u32: 'BIGINT', zf: 'BIGINT', i64: 'BIGINT', u64: 'DECIMAL(20, 0)', dec65_30: 'STRING',
        dec38_10: 'DECIMAL(38, 10)', dec9_9: 'DECIMAL(9, 9)', f32: 'FLOAT', f64: 'DOUBLE', bit1: 'BOOLEAN',
        bit9: 'BINARY(2)', bit64: 'BINARY(8)', d: 'DATE', dt0: 'TIMESTAMP(0)', dt6: 'TIMESTAMP(6)',
        ts6: 'TIMESTAMP(6) WITH LOCAL TIME ZONE', t0: 'TIME(0)', t6: 'TIME(6)', y: 'INT', ch: 'CHAR(10)',
        vc300: 'VARCHAR(300)', utf16_s: 'VARCHAR(20)', tt: 'STRING', bin4: 'BINARY(4)', vb: 'VARBINARY(20)', lb: 'BYTES',
        en: 'STRING', st: { type: 'ARRAY', element: 'STRING' }, js: 'STRING', geo: 'STRING', hidden: 'INT',
      });
      expect(column('bool1')).toEqual([true, true, false, null, true, null]);
      expect(column('d')).toEqual(['1000-01-01', '9999-12-31', null, null, null, null]);
      expect(column('dt6')).toEqual([
        '1000-01-01T00:00:00.000001',
        '9999-12-31T23:59:59.999999',
        null,
        null,
        '1969-12-31T23:59:59.999999',
        null,
      ]);
      expect(column('dt3').slice(4)).toEqual(['1582-10-10T00:00:00.010', '0099-12-31T23:59:59.500']);
      expect(column('ts6').slice(1, 5)).toEqual([
        '2038-01-19T03:14:07.999999Z',
        null,
        null,
        '2024-11-03T06:30:00.000100Z',
      ]);
      expect(column('t0')).toEqual([null, null, '00:00:00', null, null, null]);
      expect(column('f32')).toEqual([-3.4028235e38, 3.4028235e38, 0, null, 1.2345678, 16777216]);
      expect(column('bit9')).toEqual(['0100', 'ff01', '0000', null, '0001', null]);
      expect(column('st')).toEqual([['x'], ['x', 'y', 'z z'], [], null, ['z z'], null]);
      expect(column('st64')[4]).toEqual(['m32', 'm33', 'm54', 'm64']);
      expect(column('geo')).toEqual([
        '{"coordinates":[1,2],"type":"Point","srid":0}',
        '{"coordinates":[[[0,0],[4,0],[4,4],[0,4],[0,0]],[[1,1],[2,1],[2,2],[1,1]]],"type":"Polygon","srid":0}',
        '{"geometries":[],"type":"GeometryCollection","srid":0}',
        null,
        '{"coordinates":[[[0,0],[1,1]],[[2,2],[3,3]]],"type":"MultiLineString","srid":3857}',
        null,
      ]);
      expect(column('pt')[0]).toBe('{"coordinates":[-179.5,-90],"type":"Point","srid":4326}');

      const warned = (log: string) =>
        [...log.matchAll(/^warning: \w+\.all_types\.(\w+) holds .* name it in lossless-columns/gm)]
          .map((m) => m[1])
          .sort();
      expect(warned(snapshotLog)).toEqual('bool1 d dt0 dt3 dt6 t0 t1 t3 t6 ts0 ts6'.split(' '));
      expect(warned(binlogLog)).toEqual(warned(snapshotLog));
      expect(snapshotLog).toMatch(/values did not fit: .*all_types\.d 3\b/);
    });

    test('with lossless-columns every value reads as MySQL itself prints it', async () => {
      const temporal = 'd|dt\\d|ts\\d|t\\d';
      const { rows, copied, snapshotLog } = await copyAllTypes(server(), {
        'lossless-columns': `\\.*.all_types.bool1, \\.*.all_types.(${temporal})`,
      });
      expect(snapshotLog).not.toContain('warning');
      const columns = await copied.sql<{ name: string; type: string }>(
        'SELECT column_name name, data_type type FROM information_schema.columns WHERE table_schema = DATABASE()',
      );
      expect(columns.length).toBe(Object.keys(rows[0]).length);
      for (const { name, type } of columns.filter(
        (column) => !/float|double|bit|geom|point/.test(column.type),
      )) {
        const printed = /int|year/.test(type)
          ? `CONCAT(${name} + 0)`
          : /binary|blob/.test(type)
            ? `LOWER(HEX(${name}))`
            : `CONVERT(${name} USING utf8mb4)`;
        const expected = await copied.sql(`SELECT ${printed} AS text FROM all_types ORDER BY id`);
        const actual = rows.map((row) => (row[name] === null ? null : String(row[name])));
        expect(actual, name).toEqual(expected.map(({ text }) => text));
      }
    });

    test('columns that can lose a value are nullable, and keys lose nothing', async () => {
      const pipeline = await newPipeline(
        server(),
        `SET sql_mode = 'ALLOW_INVALID_DATES';
         CREATE TABLE t (d DATE, b TINYINT(1), t TIME(6), due DATE NOT NULL, fine TIME(6) NOT NULL, f FLOAT(7,2),
           PRIMARY KEY (d, b, t));
         INSERT INTO t VALUES (0, 2, '-1:00:00.000001', 0, '1:2:3.456789', 0.25)`,
      );
      expect(await pipeline.catchUp()).toContain('t.fine holds a time finer than 1 ms');
      await pipeline.sql(
        "INSERT INTO t VALUES ('2023-02-31', 3, '99:00:00', '2024-02-29', '23:59:59.999999', 1.5)",
      );
      await pipeline.catchUp();
      expect(Object.values(typesOf(pipeline.tableDir('t')))).toEqual([
        'STRING NOT NULL',
        'TINYINT NOT NULL',
        'STRING NOT NULL',
        'DATE',
        'TIME(6)',
        'DOUBLE',
      ]);
      expect(await pipeline.changes('t')).toEqual([
        '+I 0000-00-00 2 -01:00:00.000001  01:02:03.456000 0.25',
        '+I 2023-02-31 3 99:00:00.000000 2024-02-29 23:59:59.999000 1.5',
      ]);
    });

    test('text in every character set equals what MySQL converts it to', async () => {
      const sets = (await server().sql<{ Charset: string }>('SHOW CHARACTER SET'))
        .map((row) => row.Charset)
        .filter((set) => set !== 'binary');
      const pipeline = await newPipeline(
        server(),
        `SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, ${sets.map((set) => `c_${set} CHAR(60) CHARACTER SET ${set}`)})`,
      );
      const insert = (id: number) =>
        pipeline.sql(
          `INSERT INTO t VALUES (${id}, ${sets.map(() => "'a\\\\~é€ßЖєאაԱΩʼกŠ中文镕ｶ〜−¢①丂한😀 z'")})`,
        );
      await insert(1);
      await pipeline.catchUp();
      await insert(2);
      await pipeline.catchUp();
      await pipeline.expectMirror('t');
    });

    test('bytes without a character are counted, kept by lossless-columns, and refused in a key', async () => {
      const setUp = (
        key: string,
      ) => `CREATE TABLE t (id INT, s VARCHAR(5) CHARACTER SET cp1250, PRIMARY KEY (${key}));
        INSERT INTO t VALUES (1, x'6181')`;
      const replaced = await newPipeline(server(), setUp('id'));
      expect(await replaced.catchUp()).toContain('t.s holds cp1250 bytes that have no Unicode character');
      expect(await replaced.changes('t')).toEqual(['+I 1 a?']);

      const keyed = await newPipeline(server(), setUp('s'));
      expect(await keyed.failure()).toContain('two keys could become one');
      const kept = await newPipeline(server(), setUp('s'), { source: { 'lossless-columns': '\\.*.t.s' } });
      await kept.catchUp();
      expect(await kept.changes('t')).toEqual(['+I 1 6181']);
    });

    test('labels with emoji need the full row metadata, and then arrive', async () => {
      const pipeline = await newPipeline(
        server(),
        String.raw`CREATE TABLE t (id INT PRIMARY KEY, e ENUM('😀', 'why?', 'a\\b''\n'), s SET('😀', 'b'));
          INSERT INTO t VALUES (1, 1, 3)`,
      );
      expect(await pipeline.refusal()).toContain("SET PERSIST binlog_row_metadata = 'FULL';");
      await server().sql('SET GLOBAL binlog_row_metadata = FULL');
      await pipeline.catchUp();
      await pipeline.sql('INSERT INTO t VALUES (2, 1, 1), (3, 2, 2), (4, 3, 3)');
      await pipeline.catchUp();
      await server().sql('SET GLOBAL binlog_row_metadata = MINIMAL');
      await pipeline.expectMirror('t');
    });
  },
  { flags: ['--default-time-zone=+05:45'] },
);
