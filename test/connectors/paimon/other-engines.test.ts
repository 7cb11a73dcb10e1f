import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import type { TableSchema } from '../../../src/table/schema.ts';
import { BEHAVIORS, SchemaPolicy } from '../../../src/replication/evolution/schema-policy.ts';
import type { ChangeEvent } from '../../../src/replication/contracts/table-event.ts';
import { holds, widensInPlace } from '../../../src/table/types.ts';
import { parseType } from '../../../src/connectors/paimon/format/types.ts';
import { compactTable } from '../../../src/connectors/paimon/upkeep/full-compaction.ts';
import { tableChangelog, tableRows } from '../../support/paimon.ts';
import { recordingLog } from '../../support/workspace.ts';
import { open } from './upkeep/support.ts';
import {
  batchOf,
  checkedWarehouse,
  editJson,
  folderOf,
  freshState,
  type Input,
  item,
  ITEMS,
  openSink,
  readJson,
  tableOf,
} from './harness.ts';

// What Java Paimon 2.0 needs of a table.

const TEN = 36_000_000;

const typed = (key: string, value: string, keyCount = 1) =>
  tableOf(
    'items',
    [
      ['id', parseType(key)!],
      ['at', parseType(value)!],
    ],
    keyCount,
  );

const inserts = (table: TableSchema, ...rows: Input[][]) =>
  batchOf(
    table,
    rows.map((row) => ['+I', ...row]),
  );

const copyOf = (table: TableSchema, ...rows: Input[][]): ChangeEvent[] => [
  { kind: 'define', table, statement: 'ALTER', copy: { reason: { kind: 'statement', statement: 'ALTER' } } },
  inserts(table, ...rows),
  { kind: 'copied', table },
];

async function fieldsOf(table: string) {
  return (await open(table).latestSchema())!.fields.map(({ id, type }) => `${id} ${String(type)}`);
}

const timesInSchemas = (table: string) =>
  [0, 1].map((id) => readJson(table, `schema/schema-${id}`).fields[1].type);

test.each([
  ['TINYINT', 'BIGINT', true],
  ['INT', 'DOUBLE', true],
  ['FLOAT', 'DOUBLE', true],
  ['BIGINT', 'DECIMAL(20, 0)', true],
  ['DECIMAL(5, 2)', 'DECIMAL(38, 10)', true],
  ['CHAR(3)', 'VARCHAR(3)', true],
  ['BINARY(3)', 'VARBINARY(20)', true],
  ['TIMESTAMP(0)', 'TIMESTAMP(6)', true],
  ['TIME(0)', 'TIME(3)', false],
  ['TIME(3)', 'TIME(6)', false],
])('%s fits in %s, and can be widened in place: %s', (from, to, isInPlace) => {
  const [wide, narrow] = [parseType(to)!, parseType(from)!];
  expect([holds(wide, narrow), widensInPlace(wide, narrow)]).toEqual([true, isInPlace]);
});

test('a TIME with more digits replaces its field if a copy comes', async () => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse);
  await sink.checkpoint(inserts(typed('INT', 'TIME(0)'), [1, TEN]));
  await sink.write(...copyOf(typed('INT', 'TIME(3)'), [1, TEN]));
  await sink.settle();
  await sink.checkpoint();
  expect(await fieldsOf(folderOf(warehouse))).toEqual(['0 INT NOT NULL', '2 TIME(3)']);
  expect(await tableRows(folderOf(warehouse))).toEqual([{ id: 1, at: '10:00:00.000' }]);
});

test('without a copy, TIME fields keep their type and take the finer values', async () => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse);
  const finer = typed('TIME(3)', 'TIME(3)');
  await sink.checkpoint(inserts(typed('TIME(0)', 'TIME(0)'), [0, TEN]));
  await sink.checkpoint({ kind: 'define', table: finer, statement: 'ALTER' }, inserts(finer, [1, TEN + 250]));
  expect(await fieldsOf(folderOf(warehouse))).toEqual(['0 TIME(0) NOT NULL', '1 TIME(0)']);
  expect(await tableRows(folderOf(warehouse))).toEqual([
    { id: '00:00:00', at: '10:00:00' },
    { id: '00:00:00.001', at: '10:00:00.25' },
  ]);
});

/** A table whose newest schema has widened a TIME in place, after its last snapshot. */
async function widenedInPlace(keyCount: number) {
  const [warehouse, state] = [checkedWarehouse(), freshState()];
  const [table, source] = [folderOf(warehouse), typed('INT', 'TIME(0)', keyCount)];
  const sink = await openSink(
    warehouse,
    { bucket: '2', ...(keyCount === 0 && { 'bucket-key': 'id' }) },
    state,
  );
  await sink.checkpoint(inserts(source, [1, TEN], [2, null], [3, 0], [4, 0]));
  const lastCommit = await sink.prepare(batchOf(source, [[keyCount > 0 ? '-D' : '+I', 3, 0]]));
  await sink.commit(lastCommit);
  await sink.close();
  const [id, at] = readJson(table, 'schema/schema-0').fields;
  const widened = { id: 1, fields: [id, { ...at, type: 'TIME(3)' }] };
  editJson(path.join(table, 'schema/schema-0'), widened, path.join(table, 'schema/schema-1'));
  return { warehouse, state, table, lastCommit, rows: await tableRows(table) };
}

test.each(BEHAVIORS)(
  'under %s, a run gives the older schemas the digits of a TIME that was widened in place',
  async (behavior) => {
    const { warehouse, state, table, rows } = await widenedInPlace(1);
    const sink = await openSink(warehouse, {}, state, undefined, new SchemaPolicy(behavior));
    await sink.write({ kind: 'define', table: typed('INT', 'TIME(3)') });
    await sink.settle();
    expect(timesInSchemas(table)).toEqual(['TIME(3)', 'TIME(3)']);
    expect(await tableRows(table)).toEqual(rows);
  },
);

test.each([0, 1])('so does tailrace compact, with %i key columns', async (keyCount) => {
  const { table, rows } = await widenedInPlace(keyCount);
  await compactTable(
    open(table),
    (await open(table).latestSchema())!,
    new AbortController().signal,
    recordingLog(),
  );
  expect(timesInSchemas(table)).toEqual(['TIME(3)', 'TIME(3)']);
  expect(await tableRows(table)).toEqual(rows);
});

test('a commit that is repeated after that still finds its schema', async () => {
  const { warehouse, state, table, lastCommit, rows } = await widenedInPlace(1);
  const sink = await openSink(warehouse, {}, state);
  await sink.write({ kind: 'define', table: typed('INT', 'TIME(3)') });
  await sink.commit(lastCommit);
  await sink.checkpoint(inserts(typed('INT', 'TIME(3)'), [1, TEN]));
  expect(fs.readdirSync(path.join(table, 'schema'))).toEqual(['schema-0', 'schema-1']);
  expect(await tableRows(table)).toEqual(rows);
});

test.each<[string, Input, string, Input, string, unknown[]]>([
  ['INT', 7, 'VARCHAR(9)', '7', '0', ['7', '7', '7']],
  ['VARCHAR(9)', '7', 'INT', 7, '0', [7, 7, 7]],
  ['VARCHAR(9)', 'seven', 'INT', 7, '0', [null, null, 7]],
  ['BIGINT', 7n, 'INT', 7, '0', [7, 7, 7]],
  ['DATE', 7, 'INT', 7, '2', [null, null, 7]],
  ['DATE', 7, 'STRING', '7', '2', [null, null, '7']],
])(
  'a key that turns from %s (%s) into %s keeps its id if Java has a cast',
  async (from, old, to, now, id, keys) => {
    const warehouse = checkedWarehouse();
    const sink = await openSink(
      warehouse,
      { 'changelog-producer': 'input' },
      freshState(),
      undefined,
      new SchemaPolicy('evolve'),
    );
    await sink.checkpoint(inserts(typed(from, 'INT'), [old, 1]));
    await sink.write(...copyOf(typed(to, 'INT'), [now, 1]));
    await sink.settle();
    await sink.checkpoint();
    expect((await fieldsOf(folderOf(warehouse)))[0]).toBe(`${id} ${to} NOT NULL`);
    expect((await tableChangelog(folderOf(warehouse))).map(({ row }) => row.id)).toEqual(keys);
  },
);

test.each(['1767225600000', '-9223372036854775808', '9223372036854775807'])(
  'the watermark %s is carried forward, and statistics until the schema changes',
  async (watermark) => {
    const warehouse = checkedWarehouse();
    const sink = await openSink(warehouse);
    const fileOf = (id: number) => path.join(folderOf(warehouse), `snapshot/snapshot-${id}`);
    await sink.checkpoint(item(1));
    await sink.settle();
    const others = `{"watermark": ${watermark}, "statistics": "stat-1",`;
    fs.writeFileSync(fileOf(1), fs.readFileSync(fileOf(1), 'utf8').replace('{', others));
    await sink.checkpoint(item(2));
    const wider = {
      ...ITEMS,
      columns: [...ITEMS.columns, { name: 'n', type: { name: 'INT' }, nullable: true } as const],
    };
    await sink.checkpoint({ kind: 'define', table: wider, statement: 'ALTER' }, inserts(wider, [3, 'c', 1]));
    expect([2, 3].map((id) => readJson(fileOf(id)).statistics)).toEqual(['stat-1', undefined]);
    expect(fs.readFileSync(fileOf(3), 'utf8')).toContain(`"watermark": ${watermark},`);
  },
);
