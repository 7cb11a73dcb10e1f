import path from 'node:path';
import { expect, test } from 'vitest';
import { HadoopTable } from '../../../src/connectors/iceberg/catalog/hadoop.ts';
import { currentSnapshot } from '../../../src/connectors/iceberg/format/metadata.ts';
import { iceberg } from '../../../src/iceberg.ts';
import { query } from '../../../src/query.ts';
import { LocalStore } from '../../../src/storage/local-store.ts';
import { describeWithIceberg } from '../../support/iceberg.ts';
import { CATALOG_REGION, CATALOG_USER } from '../../support/seaweed.ts';
import { tempFolder } from '../../support/workspace.ts';
import { COLUMNS, commit, insert, KEYED, remove, row, update } from '../paimon/jobs/harness.ts';

function newTable() {
  const warehouse = tempFolder();
  return {
    table: path.join(warehouse, 'shop/items'),
    rows: () => query(warehouse, 'FROM items ORDER BY ALL'),
  };
}

test('a row replaces the one with its key, and a new state needs takeOver', async () => {
  const { table, rows } = newTable();
  const state = await commit(iceberg.write(table, KEYED), [[row(1), row(2)], [row(1, 'new')]]);
  await commit(iceberg.write(table, KEYED), [[row(3)]], state);
  await expect(commit(iceberg.write(table, KEYED), [[row(4)]])).rejects.toThrow(
    /already holds rows.*set takeOver: true/,
  );
  await commit(iceberg.write(table, { ...KEYED, takeOver: true }), [[row(2, null)]]);
  expect(await rows()).toEqual([row(1, 'new'), row(2, null), row(3)]);
});

test('without a key, equal rows are all kept, also through compactions', async () => {
  const { table, rows } = newTable();
  await commit(
    iceberg.write(table, { columns: COLUMNS, partitionBy: ['bucket[2](id)'] }),
    Array(12).fill([row(1), row(1)]),
  );
  expect(await rows()).toEqual(Array(24).fill(row(1)));
  const { metadata } = (await new HadoopTable(new LocalStore(table)).load())!;
  expect(Number(currentSnapshot(metadata)!.summary['total-data-files'])).toBeLessThan(6);
});

test('columns can be added and promoted, and nothing else', async () => {
  const { table, rows } = newTable();
  const state = await commit(iceberg.write(table, { columns: { id: 'INT', n: 'INT' }, primaryKey: ['id'] }), [
    [{ id: 1, n: 1 }],
  ]);
  const wider = { columns: { id: 'INT', n: 'BIGINT', at: 'TIMESTAMP(3)' }, primaryKey: ['id'] } as const;
  await commit(
    iceberg.write(table, wider),
    [[{ id: 2, n: 2n ** 40n, at: '2026-01-02T03:04:05.678' }]],
    state,
  );
  expect(await rows()).toEqual([
    { id: 1, n: 1n, at: null },
    { id: 2, n: 2n ** 40n, at: '2026-01-02T03:04:05.678000' },
  ]);
  const write = (options: object) => commit(iceberg.write(table, { ...wider, ...options }), [[]], state);
  await expect(write({ columns: { ...wider.columns, n: 'STRING' } })).rejects.toThrow(/can only be widened/);
  await expect(write({ columns: { ...wider.columns, id: 'BIGINT' } })).rejects.toThrow(/cannot change/);
  await expect(write({ primaryKey: ['n'] })).rejects.toThrow(/primaryKey is \[n\], but \[id\]/);
});

test.each([
  [{ partitionBy: ['day(name2)'] }, /has no such column/],
  [{ properties: { 'format-version': 3 } }, /properties\['format-version'\] is "3"/],
  [{ catalog: { uri: 'http://127.0.0.1:1' } }, /Give namespace.table/],
  [{ option: {} }, /option/],
])('%j is refused at once', (options, message) => {
  expect(() => iceberg.write('items', { ...KEYED, ...options })).toThrow(message);
});

describeWithIceberg('a job', (newLake) => {
  test('writes changes that other engines read', async () => {
    const lake = await newLake('');
    const { seaweed, database } = lake;
    const [table, place] = seaweed
      ? [
          `${database}.items`,
          {
            s3: { ...CATALOG_USER, endpoint: seaweed.endpoint, region: CATALOG_REGION },
            catalog: {
              uri: seaweed.uri,
              warehouse: seaweed.sink['catalog.properties.warehouse'],
              prefix: seaweed.sink['catalog.properties.prefix'],
              sigv4: { service: 's3', ...CATALOG_USER },
            },
          },
        ]
      : [lake.tableDir('items'), {}];
    await commit(iceberg.write(table, { ...KEYED, ...place, changes: true }), [
      [1, 2, 3].map((id) => insert(row(id))),
      [update(row(1), row(4)), remove(row(2))],
    ]);
    expect(await lake.rows('items')).toEqual([row(3), row(4)]);
    await lake.expectSameReads('items');
  });
});
