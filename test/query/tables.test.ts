import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { iceberg } from '../../src/iceberg.ts';
import { query } from '../../src/query.ts';
import {
  batchOf,
  editJson,
  folderOf,
  item,
  ITEMS,
  openSink,
  readJson,
  tableOf,
} from '../connectors/paimon/harness.ts';
import { commit, insert, remove, row, update } from '../connectors/paimon/jobs/harness.ts';
import { writeHistory } from '../connectors/paimon/modes/histories.ts';
import { DYNAMIC, LOOKUP, VECTORS } from '../connectors/paimon/modes/support.ts';
import { PAIMON_DATA, tableRows, tableTags } from '../support/paimon.ts';
import { describeWithMySql, newPipeline } from '../support/pipeline.ts';
import { expectQueryToRead, linesOf } from '../support/query.ts';
import { startS3Proxy } from '../support/s3-proxy.ts';
import { describeWithS3, s3Options } from '../support/s3.ts';
import { scaled, SEED } from '../support/scale.ts';
import { recordingLog, ROOT, tempFolder } from '../support/workspace.ts';

const ORDERS = tableOf('orders', [['id', { name: 'INT' }]]);
const ids = async (lake: string, sql: string, options = {}) =>
  (await query(lake, sql, options)).map(({ id }) => id);

describe.each([
  ['fixed buckets', {}],
  ['files that nobody merges', { 'write-only': 'true', bucket: '2' }],
  ['dynamic buckets, deletion vectors and lookups', { ...DYNAMIC, ...VECTORS, ...LOOKUP }],
])('a Paimon table with %s', (_, properties) => {
  test.each(Array.from({ length: scaled(1, 20) }, (_, index) => SEED + index))(
    'gives the rows of random history %i, under any filter',
    async (seed) => {
      const warehouse = tempFolder();
      const { rows } = await writeHistory(warehouse, properties, seed, scaled(14, 50));
      await expectQueryToRead(warehouse, ITEMS, rows);
      const filters: [string, (row) => boolean][] = [
        ['id BETWEEN 30 AND 60', ({ id }) => id >= 30 && id <= 60],
        ["name < 'text 2'", ({ name }) => name < 'text 2'],
        ['part = 1 AND id IN (1, 5, 99, 101)', ({ part, id }) => part === 1 && [1, 5, 99, 101].includes(id)],
        [`name = '${rows[0].name}'`, ({ name }) => name === rows[0].name],
      ];
      for (const [filter, passes] of filters)
        expect(linesOf(await query(warehouse, `FROM items WHERE ${filter}`)), filter).toEqual(
          linesOf(rows.filter(passes)),
        );
    },
  );
});

test
  .skipIf(!PAIMON_DATA)
  .each([
    'all_types_changelog',
    'escaped_partitions',
    'pk_table_scan_and_read_mor',
    'pk_table_with_alter_table',
    'schema_evolution',
  ])("Java's table %s has the rows that tailrace read gives", async (table) => {
  const warehouse = tempFolder();
  fs.mkdirSync(path.join(warehouse, 'java.db'));
  fs.symlinkSync(path.join(PAIMON_DATA!, table), path.join(warehouse, 'java.db', table));
  await expectQueryToRead(
    warehouse,
    { database: 'java', table },
    await tableRows(path.join(PAIMON_DATA!, table)),
  );
});

describeWithMySql('from MySQL', (server) => {
  test('every type has the value that tailrace read gives', async () => {
    const pipeline = await newPipeline(
      server(),
      fs.readFileSync(path.join(ROOT, 'test/connectors/mysql/fixtures/all-types.sql'), 'utf8'),
    );
    await pipeline.catchUp();
    expect(pipeline.tables()).not.toEqual([]);
    for (const table of pipeline.tables())
      await expectQueryToRead(
        pipeline.file,
        { database: pipeline.database, table },
        await pipeline.rows(table),
      );
  });
});

test('tables are read as of the last checkpoint that all of them have', async () => {
  const warehouse = tempFolder();
  const [sink, record] = [await openSink(warehouse), path.join(warehouse, '.tailrace/test.json')];
  const count =
    'SELECT (SELECT count(*) FROM shop.items) AS items, (SELECT count(*) FROM shop.orders) AS orders';
  await sink.checkpoint(item(1), batchOf(ORDERS));
  const first = fs.readFileSync(record);
  await sink.checkpoint(item(2), batchOf(ORDERS, [['+I', 2]]));
  expect(await query(warehouse, count)).toEqual([{ items: 2n, orders: 1n }]);
  // So it is between the commits of a checkpoint and its record.
  fs.writeFileSync(record, first);
  expect(await query(warehouse, count)).toEqual([{ items: 1n, orders: 0n }]);
  // The record of a pipeline that no longer writes the table holds nothing back.
  fs.writeFileSync(record, first.toString().replace(sink.state.stateId, 'retired'));
  expect(await query(warehouse, count)).toEqual([{ items: 2n, orders: 1n }]);
});

test('a tag gives its table as it was, and the others are named', async () => {
  const warehouse = tempFolder();
  const sink = await openSink(warehouse);
  await sink.checkpoint(item(1), batchOf(ORDERS, [['+I', 1]]));
  await sink.checkpoint({ kind: 'truncate', table: ITEMS });
  const [[{ name: tag }], log] = [await tableTags(folderOf(warehouse)), recordingLog()];
  expect(await ids(warehouse, 'FROM items JOIN orders USING (id)', { tag, log })).toEqual([1]);
  expect(log.lines).toEqual([expect.stringContaining(`shop.orders has no tag ${tag}`)]);
  await expect(query(warehouse, 'FROM items', { tag: 'other' })).rejects.toThrow(
    /No table of the query has the tag other/,
  );
});

test('both formats join in one warehouse, whatever its path and its columns are called', async () => {
  const warehouse = path.join(tempFolder(), "it's [a] *lake=1?");
  const odd = tableOf('o"dd', [
    ['file_index', { name: 'INT' }],
    ['file_row_number', { name: 'STRING' }],
  ]);
  const sink = await openSink(warehouse, VECTORS);
  await sink.checkpoint(
    batchOf(odd, [
      ['+I', 1, 'a'],
      ['+I', 2, 'b'],
      ['+I', 3, 'c'],
    ]),
  );
  await sink.checkpoint(batchOf(odd, [['-D', 3, 'c']]));
  const options = { columns: { id: 'INT', name: 'STRING' }, primaryKey: ['id'], changes: true } as const;
  await commit(iceberg.write(path.join(warehouse, 'crm/people'), options), [
    [1, 2, 3].map((id) => insert(row(id))),
    [remove(row(1)), update(row(2), row(2, 'new'))],
  ]);
  expect(
    await query(
      warehouse,
      'SELECT name, file_row_number FROM crm.people JOIN shop."o""dd" ON id = file_index',
    ),
  ).toEqual([{ name: 'new', file_row_number: 'b' }]);
});

test('a file that no filter lets through is not opened, but one that replaces its rows is', async () => {
  const warehouse = tempFolder();
  const sink = await openSink(warehouse, { bucket: '1' });
  await sink.checkpoint(item(1, 'a'), item(2, 'b'));
  const bucket = path.join(folderOf(warehouse), 'bucket-0');
  const [low] = fs.readdirSync(bucket);
  await sink.checkpoint(item(10, 'x'), item(11, 'y'));
  await sink.checkpoint(item(10, 'z'));
  fs.rmSync(path.join(bucket, low));
  expect(await ids(warehouse, 'FROM items WHERE id > 5 ORDER BY id')).toEqual([10, 11]);
  expect(await ids(warehouse, 'FROM items WHERE id = $1', { params: [11] })).toEqual([11]);
  expect(await ids(warehouse, "FROM items WHERE name IN ('x', 'y')")).toEqual([11]);
  await expect(query(warehouse, 'FROM items WHERE id = 1')).rejects.toThrow(/is missing from its table/);
});

test('a column that another engine has narrowed or turned into text is refused', async () => {
  const warehouse = tempFolder();
  await (
    await openSink(warehouse)
  ).checkpoint(
    batchOf(
      tableOf('items', [
        ['id', { name: 'INT' }],
        ['n', { name: 'INT' }],
      ]),
      [['+I', 1, 5]],
    ),
  );
  const schema = (id: number) => path.join(folderOf(warehouse), `schema/schema-${id}`);
  editJson(
    schema(0),
    { id: 1, fields: [readJson(schema(0)).fields[0], { id: 1, name: 'n', type: 'STRING' }] },
    schema(1),
  );
  await expect(query(warehouse, "FROM items WHERE n > '400'")).rejects.toThrow(
    /column n from INT to STRING is not supported/,
  );
});

describeWithS3('on S3', (s3) => {
  test('only the pages of the columns that it needs are fetched', async () => {
    const warehouse = `${await s3().newBucket()}/lake`;
    const rows = Array.from({ length: 20_000 }, (_, id) =>
      row(id, crypto.randomUUID() + crypto.randomUUID()),
    );
    const options = {
      columns: { id: 'INT', name: 'STRING' },
      primaryKey: ['id'],
      s3: s3Options(s3().endpoint),
    } as const;
    await commit(iceberg.write(`${warehouse}/shop/items`, options), [rows, [row(7, 'new')]]);
    const proxy = await startS3Proxy(s3());
    const fetchedBy = async (sql: string, expected: object[]) => {
      proxy.requests.length = 0;
      expect(await query(warehouse, sql, { s3: s3Options(proxy.endpoint) })).toEqual(expected);
      const ranges = proxy.requests.flatMap(({ headers }) => headers.range?.slice('bytes='.length) ?? []);
      return ranges.reduce((sum, range) => sum + Number(range.split('-')[1]) - parseInt(range), 0);
    };
    const some = await fetchedBy('SELECT count(*) AS n, max(id) AS id FROM items', [
      { n: 20_000n, id: 19_999 },
    ]);
    const all = await fetchedBy('SELECT name FROM items WHERE id IN (7, 8) ORDER BY id', [
      { name: 'new' },
      { name: rows[8].name },
    ]);
    expect(some).toBeLessThan(all / 3);
  });
});
