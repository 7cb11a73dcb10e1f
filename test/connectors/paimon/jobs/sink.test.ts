import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { TableFolder } from '../../../../src/connectors/paimon/format/table-folder.ts';
import { paimon } from '../../../../src/paimon.ts';
import { LocalStore } from '../../../../src/storage/local-store.ts';
import { failureOf, range } from '../../../support/engine.ts';
import {
  PAIMON_DATA,
  paimonCheck,
  tableChangelog,
  tableColumns,
  tableRows,
} from '../../../support/paimon.ts';
import { dice, scaled } from '../../../support/scale.ts';
import { tempFolder } from '../../../support/workspace.ts';
import {
  byId,
  COLUMNS,
  commit,
  EAGER,
  insert,
  KEYED,
  LOGGED,
  newTable,
  remove,
  row,
  snapshotIds,
  update,
} from './harness.ts';

async function refusal(work: Parameters<typeof failureOf>[0]) {
  const { message } = await failureOf(work);
  expect(message).not.toMatch(/resync|pipeline|yaml|table\.properties|warehouse\b(?!\/)/i);
  return message;
}

async function liveFiles(table: string) {
  const folder = new TableFolder(new LocalStore(table));
  return folder.liveFiles((await folder.latestSnapshot())!);
}

test('a row replaces the one with its key, and a table appears even without rows', async () => {
  const table = newTable();
  const state = await commit(paimon.write(table, KEYED), [[]]);
  expect(await tableColumns(table)).toEqual(['id INT NOT NULL', 'name STRING']);
  await commit(paimon.write(table, KEYED), [[row(1), row(2), row(1, 'one')], [row(2, null)]], state);
  expect(await tableRows(table)).toEqual([row(1, 'one'), row(2, null)]);
});

test('changes reach the changelog, and a changed key is a deletion and an insertion', async () => {
  const table = newTable();
  await commit(paimon.write(table, LOGGED), [
    [insert(row(1)), insert(row(2)), update(row(1), row(1, 'one'))],
    [update(row(2), row(3)), remove(row(1, 'one'))],
  ]);
  const changes = (await tableChangelog(table)).map(({ kind, row }) => kind + row.id);
  expect(changes).toEqual(['+I1', '+I2', '-U1', '+U1', '-D2', '+I3', '-D1']);
  await paimonCheck('exact', table);
});

test('a row moves between partitions', async () => {
  const table = newTable();
  const sink = paimon.write(table, { ...LOGGED, primaryKey: ['name', 'id'], partitionBy: ['name'] });
  const [here, there] = [
    { id: 1, name: 'a/b' },
    { id: 1, name: '' },
  ];
  await commit(sink, [[insert(here)], [update(here, there)]]);
  expect(await tableRows(table)).toEqual([there]);
  await paimonCheck('exact', table);
});

test.each([
  ['plain', {}, {}],
  ['partitioned', { partitionBy: ['name'] }, {}],
  ['bucketed', { partitionBy: ['name'] }, { bucket: 3, 'bucket-key': 'id' }],
  ['spilling', {}, { 'write-buffer-size': '1 kb', 'target-file-size': '8 kb' }],
] as const)(
  'a %s append table keeps every row through compaction, expiry and restarts',
  async (kind, layout, options) => {
    const [table, roll] = [newTable(), dice()];
    const sink = paimon.write(table, { columns: COLUMNS, ...layout, options: { ...EAGER, ...options } });
    const checkpoints = range(scaled(6, 120)).map(() =>
      range(1 + roll(kind === 'spilling' ? 5000 : 60)).map(() => row(roll(50), [null, 'a', 'b=c'][roll(3)])),
    );
    const state = await commit(sink, checkpoints.slice(0, 3));
    await commit(sink, checkpoints.slice(3), state);
    // Within a bucket of a partition, rows keep their order.
    const ordered = (rows: object[]) =>
      'partitionBy' in layout ? rows.map((it) => JSON.stringify(it)).sort() : rows;
    expect(ordered(await tableRows(table))).toEqual(ordered(checkpoints.flat()));
    expect(snapshotIds(table)[0]).toBeGreaterThan(checkpoints.length - 1);
    const live = await liveFiles(table);
    expect(live.some(({ _FILE }) => _FILE._FILE_SOURCE === 1)).toBe(true);
    const named = new Set<string>();
    const folder = new TableFolder(new LocalStore(table));
    for (const id of snapshotIds(table))
      for (const { _FILE } of await folder.liveFiles((await folder.snapshot(id))!))
        named.add(_FILE._FILE_NAME);
    const stored = fs
      .readdirSync(table, { recursive: true, encoding: 'utf8' })
      .filter((it) => it.endsWith('.parquet'));
    expect(stored.map((file) => path.basename(file)).sort()).toEqual([...named].sort());
  },
);

test.skipIf(!PAIMON_DATA)(
  'the manifest entries of an append table are like those that Java writes',
  async () => {
    const shapes = async (table: string) =>
      (await liveFiles(table)).map(({ _PARTITION, _BUCKET, _TOTAL_BUCKETS, _FILE }) => {
        const { _MIN_KEY, _MAX_KEY, _KEY_STATS, _LEVEL, _DELETE_ROW_COUNT, _FILE_SOURCE } = _FILE;
        const gaps = _FILE._MAX_SEQUENCE_NUMBER - _FILE._MIN_SEQUENCE_NUMBER + 1n - _FILE._ROW_COUNT;
        return {
          _PARTITION,
          _BUCKET,
          _TOTAL_BUCKETS,
          _MIN_KEY,
          _MAX_KEY,
          _KEY_STATS,
          _LEVEL,
          _DELETE_ROW_COUNT,
          _FILE_SOURCE,
          gaps,
        };
      });
    const table = newTable();
    await commit(paimon.write(table, { columns: COLUMNS }), [[row(1), row(2)]]);
    const [java] = await shapes(path.join(PAIMON_DATA!, 'append_with_multiple_ts_precision_and_timezone'));
    expect(await shapes(table)).toEqual([java]);
  },
);

test.each([{ primaryKey: ['id'] }, {}] as const)(
  'a later release adds and widens columns (%o)',
  async (layout) => {
    const table = newTable();
    const first = { id: 'INT', n: 'INT NOT NULL', name: 'VARCHAR(3)' } as const;
    const old = paimon.write(table, { ...layout, columns: first, options: EAGER });
    const state = await commit(old, [[{ id: 1, n: 5, name: 'one' }]]);
    const columns = { id: 'INT', at: 'DATE NOT NULL', n: 'BIGINT', name: 'STRING' } as const;
    const added = [
      { id: 2, at: '2025-03-01', n: 2n ** 60n, name: 'a longer one' },
      { id: 3, at: '2025-03-02', n: null, name: null },
    ];
    await commit(
      paimon.write(table, { ...layout, columns, options: EAGER }),
      [[added[0]], [added[1]]],
      state,
    );
    expect((await tableColumns(table)).slice(1)).toEqual(['n BIGINT', 'name STRING', 'at DATE']);
    expect(byId(await tableRows(table))).toEqual([{ id: 1, at: null, n: 5, name: 'one' }, ...added]);
    expect(await refusal(commit(old, [], state))).toMatch(/columns lacks at, .* Declare it as at: 'DATE'/);
  },
);

test('a job that does not fit its table is refused before it writes', async () => {
  const table = newTable();
  const state = await commit(paimon.write(table, KEYED), [[row(1)]]);
  const reopened = (options: object) =>
    refusal(commit(paimon.write(table, { ...KEYED, ...options }), [], state));
  expect(await reopened({ columns: { ...COLUMNS, name: 'INT' } })).toMatch(
    /name is INT in the job and STRING in/,
  );
  expect(await reopened({ columns: { ...COLUMNS, id: 'BIGINT' } })).toMatch(
    /where a row is stored cannot change/,
  );
  expect(await reopened({ columns: { id: 'INT', Name: 'STRING' } })).toMatch(/lacks name/);
  expect(await reopened({ primaryKey: [] })).toMatch(/primaryKey is \[\], but \[id\]/);
  expect(await reopened({ options: { bucket: 2 } })).toMatch(/options\['bucket'\] is 2, but it is 4/);
  const elsewhere = paimon.write(path.join(tempFolder(), 'other'), KEYED);
  expect(await refusal(commit(elsewhere, [], state))).toMatch(/no Paimon table at .* in another folder/);
  expect(snapshotIds(table)).toEqual([1]);
});

test('a new state needs takeOver, after which the old one stops', async () => {
  const table = newTable();
  const state = await commit(paimon.write(table, KEYED), [[row(1), row(2)]]);
  expect(await refusal(commit(paimon.write(table, KEYED), []))).toMatch(/already holds rows.*takeOver: true/);
  const heir = paimon.write(table, { ...KEYED, takeOver: true });
  await commit(heir, [[row(3)]], await commit(heir, [[row(1, 'one')]]));
  expect(await tableRows(table)).toEqual([row(1, 'one'), row(2), row(3)]);
  expect(await refusal(commit(heir, [], state))).toMatch(/only one writer/);
});

test.each([
  [KEYED, { ...row(1), age: 3 }, /field age, which is no column/],
  [KEYED, insert(row(1)), /Set changes: true/],
  [KEYED, 5, /a row is 5. Give an object with id, name/],
  [{ ...LOGGED, changes: false }, row(1), /plain row does not say what it replaces/],
  [LOGGED, row(1), /give \{ before, after \}/],
  [LOGGED, { ...insert(row(1)), op: 'upsert' }, /no old values/],
  [{ columns: COLUMNS, changes: true }, remove(row(1)), /no key to find it by/],
  [{ columns: COLUMNS, changes: true }, { ...insert(row(1)), op: 'upsert' }, /no key to find it by/],
  [LOGGED, remove({ id: 1 }), /has no value for it/],
  [LOGGED, { op: 'update', before: row(1) }, /no row in after/],
  [LOGGED, { ...update(row(1), row(1)), op: 'delete' }, /Set after to null/],
])('a record of the wrong kind is refused (%#)', async (options, record, message) => {
  const sink = paimon.write(tempFolder(), options as typeof KEYED);
  expect(await refusal(commit(sink, [[record as never]]))).toMatch(message);
});

test.each([
  [{ columns: {} }, /columns is \{\}/],
  [{ columns: { id: 'int' } }, /columns.id is 'int'. Give one of BOOLEAN/],
  [{ columns: { id: 'INT(11)' } }, /Give one of/],
  [{ columns: { id: 'DECIMAL(39, 0)' } }, /1 to 38/],
  [{ columns: { id: 'TIMESTAMP(9)' } }, /up to 6/],
  [{ columns: { id: 'INT', ID: 'INT' } }, /more than case/],
  [{ columns: { id: 'INT', _KEY_id: 'INT' } }, /Rename the column\.$/],
  [{ columns: { id: 'ARRAY<STRING>' } }, /array cannot be in a key/],
  [{ primaryKey: 'id' }, /array of column names/],
  [{ primaryKey: ['id', 'id'] }, /each once/],
  [{ partitionBy: ['name'] }, /Add it to primaryKey/],
  [{ partitionBy: ['id'] }, /whole primary key/],
  [{ columns: { id: 'DOUBLE' }, partitionBy: ['id'] }, /Choose a column of text/],
  [{ primaryKey: [], options: { bucket: 2 } }, /go together/],
  [{ options: { 'bucket-key': 'name' } }, /Name only those columns/],
  [
    { options: { 'merge-engine': 'aggregation' } },
    /options\['merge-engine'\] = aggregation is not supported/,
  ],
  [{ options: new Map([['bucket', 1]]) }, /Give an object/],
  [{ takeOver: 'yes' }, /true or false/],
  [{ primarykey: ['id'] }, /no option primarykey/],
])('wrong options are refused at once (%#)', async (options, message) => {
  const text = await refusal(() => paimon.write('shop.db/items', { ...KEYED, ...(options as object) }));
  expect(text).toMatch(/^paimon.write\(\): /);
  expect(text).toMatch(message);
});
