import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import type { TableSchema } from '../../../src/table/schema.ts';
import { PaimonSink } from '../../../src/connectors/paimon/sink.ts';
import { tableChangelog, tableRows } from '../../support/paimon.ts';
import { tempFolder } from '../../support/workspace.ts';
import {
  checkWarehouse,
  batchOf,
  checkedWarehouse,
  editJson,
  folderOf,
  item,
  ITEMS,
  openSink,
  type Properties,
  readJson,
  tableOf,
} from './harness.ts';

const optionsOf = (warehouse: string, properties: Properties = {}) => ({
  warehouse,
  tableProperties: new Map(Object.entries(properties)),
});
const finding = (severity: string, message: RegExp) =>
  expect.objectContaining({ severity, message: expect.stringMatching(message) });

/** `check` and the sink must agree. */
async function expectRefused(
  warehouse: string,
  schema: TableSchema,
  properties: Properties,
  message: RegExp,
) {
  expect(await checkWarehouse(optionsOf(warehouse, properties), [schema])).toEqual([
    finding('error', message),
  ]);
  await expect((await openSink(warehouse, properties)).write(batchOf(schema))).rejects.toThrow(message);
}

/** An empty table like ours, with some of its schema file replaced. */
async function existingTable(changes: object = {}, warehouse = tempFolder()) {
  await (await openSink(warehouse)).checkpoint(batchOf(ITEMS));
  editJson(path.join(folderOf(warehouse), 'schema/schema-0'), changes);
  return warehouse;
}

test.each([
  ['bucket', '-2', /postponed buckets/],
  ['bucket', '0', /whole number from 1/],
  ['changelog-producer', 'full-compaction', /Use input/],
  ['deletion-vectors.enabled', 'yes', /Give true or false/],
  ['metadata.stats-mode', 'truncate(0)', /Give none, counts, full/],
  ['file.format', 'orc', /Set it to parquet/],
  ['file.compression.zstd-level', 'high', /whole number/],
  ['merge-engine', 'partial-update', /Set it to deduplicate/],
  ['sequence.field', 'version', /Remove it/],
  ['fields.price.aggregate-function', 'sum', /Remove it/],
  ['file-index.bloom-filter.columns', 'name', /Remove it/],
  ['num-sorted-run.compaction-trigger', '0', /whole number from 1/],
  ['snapshot.num-retained.max', '5', /less than snapshot.num-retained.min, 10/],
  ['snapshot.time-retained', 'long', /Give a duration/],
  ['target-file-size', 'big', /Give a size/],
  ['compaction.small-file-ratio', '2', /above 0 and up to 1/],
  ['write-only', 'yes', /true or false/],
  ['parquet.writer.version', '3', /v1 or v2/],
  ['write-buffer-size', '2 gb', /at most 1 gb/],
])('the property %s = %s is refused by name', async (name, value, remedy) => {
  const options = optionsOf(tempFolder(), { [name]: value });
  expect(() => new PaimonSink(options).store).toThrow(`table.properties.${name}`);
  expect(await checkWarehouse(options, [ITEMS])).toEqual([finding('error', remedy)]);
});

test('options for other engines are stored, with one notice, and checking writes nothing', async () => {
  const warehouse = path.join(checkedWarehouse(), 'new');
  const properties = {
    'write-only': 'true',
    'tag.automatic-creation': 'watermark',
    'scan.mode': 'latest',
    'snapshot.time-retained': '2 h',
    'file.format': 'PARQUET',
  };
  expect(
    await checkWarehouse(optionsOf(warehouse, properties), [ITEMS, { ...ITEMS, table: 'other' }]),
  ).toEqual([
    finding(
      'warning',
      /^table.properties.tag.automatic-creation, table.properties.scan.mode: .* does not act/,
    ),
  ]);
  expect(fs.existsSync(warehouse)).toBe(false);
  await (await openSink(warehouse, properties)).checkpoint(batchOf(ITEMS));
  expect(readJson(folderOf(warehouse), 'schema/schema-0').options).toEqual({ bucket: '4', ...properties });
  expect(await checkWarehouse(optionsOf(warehouse, { owner: 'me' }), [ITEMS])).toContainEqual(
    finding('warning', /owner: not stored in .* exists already/),
  );
});

test.each(['../x', '..', '.', 'a/b', 'a\\b', 'a\0b'])('a name cannot leave its folder (%#)', async (name) => {
  const parent = tempFolder();
  const warehouse = path.join(parent, 'lake');
  const schema = { ...ITEMS, database: name, table: name };
  await (await openSink(warehouse)).checkpoint(batchOf(schema, [['+I', 1, 'a']]));
  expect(fs.readdirSync(parent)).toEqual(['lake']);
  expect(await new PaimonSink(optionsOf(warehouse)).listTables(() => true)).toEqual([
    { database: name, table: name },
  ]);
});

test.each(['', 'x'.repeat(300)])('a name that no folder can have is refused (%#)', async (name) => {
  const warehouse = tempFolder();
  await expectRefused(warehouse, { ...ITEMS, table: name }, {}, /cannot be the name of a folder/);
  await expectRefused(warehouse, { ...ITEMS, database: name }, {}, /cannot be the name of a folder/);
  expect(fs.readdirSync(warehouse)).toEqual([]);
});

test.each(['_KEY_id', '_SEQUENCE_NUMBER', '_VALUE_KIND', '_LEVEL', '_ROW_ID', 'rowkind'])(
  'the column name %s is reserved',
  async (name) =>
    expect(await checkWarehouse(optionsOf(tempFolder()), [tableOf('t', [[name, { name: 'INT' }]])])).toEqual([
      finding('notice', new RegExp(`column ${name} is _${name} in Paimon`)),
    ]),
);

test('a $ in a table name gets a warning', async () => {
  expect(await checkWarehouse(optionsOf(tempFolder()), [{ ...ITEMS, table: 'a$b' }])).toEqual([
    finding('warning', /system table/),
  ]);
});

test('the warehouse must be a local folder', async () => {
  const file = path.join(tempFolder(), 'file');
  fs.writeFileSync(file, '');
  for (const warehouse of [file, path.join(file, 'below')]) {
    expect(await checkWarehouse(optionsOf(warehouse), [ITEMS])).toEqual([
      finding('error', /not a writable folder/),
    ]);
  }
  expect(() => new PaimonSink(optionsOf('hdfs://host/lake')).store).toThrow(/Give a local folder/);
  expect(await checkWarehouse(optionsOf(`file://${tempFolder()}`), [ITEMS])).toEqual([]);
});

test('the bucket key must be part of the primary key', () =>
  expectRefused(tempFolder(), ITEMS, { 'bucket-key': 'name' }, /primary key of shop.items is \(id\)/));

const ID = { id: 0, name: 'id', type: 'INT NOT NULL' };
const NAME = { id: 1, name: 'name', type: 'STRING' };

test.each([
  [{ primaryKeys: ['id', 'name'] }, /primary key is \(id\) in the source and \(id, name\) in Paimon/],
  [{ fields: [{ ...ID, type: 'SMALLINT NOT NULL' }, NAME] }, /id is INT in the source and SMALLINT in/],
  [{ fields: [ID, { ...NAME, type: 'BIGINT' }] }, /name is STRING in the source and BIGINT in/],
  [{ fields: [ID, NAME, { id: 2, name: 'm', type: 'MULTISET<INT>' }] }, /MULTISET<INT>, of column m/],
  [{ partitionKeys: ['name'] }, /partitioned by name/],
  [{ options: { bucket: '-2' } }, /has postponed buckets, is not supported.*'bucket' = '4'.*INSERT INTO/s],
  [{ options: { bucket: '4', 'merge-engine': 'first-row' } }, /merge-engine = first-row/],
  [{ version: 2, options: { bucket: '4' } }, /file.format = orc/],
])('an existing table with %j is refused', async (changes, message) =>
  expectRefused(await existingTable(changes), ITEMS, {}, message),
);

test.each([
  [{ bucket: '8' }, /bucket is 8, but it is 4 in the Paimon table/],
  [{ 'changelog-producer': 'input' }, /changelog-producer is input, but it is none/],
  [{ 'bucket-key': 'name' }, /bucket-key is name, but it is id/],
])('%j conflicts with an existing table', async (properties, message) =>
  expectRefused(await existingTable(), ITEMS, properties, message),
);

test('an existing table keeps its field ids, column order and options', async () => {
  const changes = {
    fields: [
      { ...NAME, id: 7 },
      { ...ID, id: 3 },
    ],
    highestFieldId: 7,
    options: { bucket: '2', 'changelog-producer': 'input', 'num-levels': '4' },
  };
  const warehouse = await existingTable(changes, checkedWarehouse());
  await (await openSink(warehouse)).checkpoint(item(1), batchOf(ITEMS, [['-D', 1, 'item 1']]), item(2));
  expect((await tableRows(folderOf(warehouse))).map(Object.values)).toEqual([['item 2', 2]]);
  expect(await tableChangelog(folderOf(warehouse))).toHaveLength(3);
});

test('an existing table gets the columns that it lacks, and keeps its own and its wider types', async () => {
  const fields = [
    { ...ID, type: 'BIGINT NOT NULL' },
    { id: 1, name: 'title', type: 'STRING NOT NULL', description: 'Mine' },
  ];
  const warehouse = await existingTable({ fields }, checkedWarehouse());
  await (await openSink(warehouse)).checkpoint(item(1));
  expect(readJson(folderOf(warehouse), 'schema/schema-1').fields).toEqual([
    fields[0],
    { ...fields[1], type: 'STRING' },
    { ...NAME, id: 2 },
  ]);
  expect(await tableRows(folderOf(warehouse))).toEqual([{ id: 1, title: null, name: 'item 1' }]);
});

test('NULL in a NOT NULL column stops the sink', async () => {
  const sink = await openSink(tempFolder());
  await expect(sink.prepare(batchOf(ITEMS, [['+I', null, 'x']]))).rejects.toThrow(
    /NULL in id, which is NOT NULL/,
  );
});
