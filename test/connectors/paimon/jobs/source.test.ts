import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { ChangeMaker } from '../../../../src/connectors/paimon/jobs/table-source.ts';
import { SchemaPolicy } from '../../../../src/replication/evolution/schema-policy.ts';
import { type Change, paimon } from '../../../../src/paimon.ts';
import { failureOf, range } from '../../../support/engine.ts';
import { batchOf, editJson, folderOf, item, ITEMS, openSink, readJson, tableOf } from '../harness.ts';
import { PAIMON_DATA, tableChangelog, tableRows } from '../../../support/paimon.ts';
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
  openSource,
  readAll,
  remove,
  row,
  rowsOf,
  snapshotIds,
  update,
} from './harness.ts';

const brief = ({ op, before, after }: Change) => `${op} ${(after ?? before).id}`;
const message = async (work: Parameters<typeof failureOf>[0]) => (await failureOf(work)).message;
const read = (table: string, options = {}) => paimon.read(table, { pollInterval: 2, ...options });

test('it gives the rows while it holds the watermark, and then each change as it comes', async () => {
  const table = tempFolder();
  const sink = paimon.write(table, LOGGED);
  const state = await commit(sink, [[insert(row(1)), insert(row(2))], [remove(row(2))]]);
  const source = await openSource(read(table));
  expect((await source.catchUp()).batches).toMatchObject([
    {
      records: [{ op: 'snapshot', before: null, after: row(1), snapshot: 2, committedAt: null }],
      holdWatermark: true,
      caughtUp: false,
    },
    { records: [], holdWatermark: false, caughtUp: true },
  ]);
  const waiting = source.take(3);
  await commit(sink, [[update(row(1), row(1, 'one')), insert(row(3)), remove(row(3))]], state);
  const about = { snapshot: 3, committedAt: readJson(table, 'snapshot/snapshot-3').timeMillis };
  expect(await waiting).toEqual([
    { op: 'update', before: row(1), after: row(1, 'one'), ...about },
    { op: 'insert', before: null, after: row(3), ...about },
    { op: 'delete', before: row(3), after: null, ...about },
  ]);
});

test('closing ends a read that waits', async () => {
  const table = tempFolder();
  await commit(paimon.write(table, KEYED), [[]]);
  const source = await openSource(read(table, { pollInterval: '1d' }));
  await source.catchUp();
  const waiting = source.read().catch(() => 'ended');
  await source.close();
  expect(await waiting).toBe('ended');
});

test.each([
  ['a changelog', LOGGED, 'insert'],
  ['no changelog', { ...KEYED, changes: true }, 'upsert'],
  ['no key', { columns: COLUMNS, partitionBy: ['name'], changes: true }, 'insert'],
] as const)('a table with %s resumes from every position', async (kind, layout, op) => {
  const [table, roll] = [tempFolder(), dice()];
  const options = {
    ...('options' in layout && layout.options),
    'num-sorted-run.compaction-trigger': 2,
    'compaction.min.file-num': 2,
  };
  const sink = paimon.write(table, { ...(layout as typeof LOGGED), options });
  const model = new Map<number, ReturnType<typeof row>>();
  const change = () => {
    const after = row(kind === 'no key' ? model.size : roll(12), `n${roll(3)}`);
    const before = model.get(after.id) ?? null;
    if (before && roll(3) === 0) return (model.delete(after.id), remove(before));
    model.set(after.id, after);
    return { before, after };
  };
  const checkpoints = (count: number) => range(count).map(() => range(scaled(5, 14)).map(change));
  const state = await commit(sink, checkpoints(2));
  const [first] = (await readAll(read(table), undefined, 1)).batches;
  await commit(sink, checkpoints(scaled(3, 8)), state);
  expect(snapshotIds(table).map((id) => readJson(table, `snapshot/snapshot-${id}`).commitKind)).toContain(
    'COMPACT',
  );

  const { batches, records } = await readAll(read(table), first.position, 1);
  const replayed = new Map();
  for (const { op, before, after } of [...first.records, ...records]) {
    if (kind !== 'no changelog') expect(replayed.get((after ?? before).id) ?? null).toEqual(before);
    if (op === 'delete') replayed.delete(before.id);
    else replayed.set(after.id, after);
  }
  expect(replayed).toEqual(model);
  expect(records.map((it) => it.op)).toContain(op);
  for (const [index, batch] of batches.entries()) {
    expect(batch.records.length).toBeLessThanOrEqual(1);
    const rest = batches.slice(index + 1).flatMap((it) => it.records);
    expect((await readAll(read(table), batch.position)).records).toEqual(rest);
  }
});

test('it resumes inside buckets and commits of many blocks', async () => {
  const table = tempFolder();
  const sink = paimon.write(table, { ...LOGGED, options: { ...LOGGED.options, bucket: 2 } });
  const wide = (id: number, fill: string) => row(id, fill.repeat(1001));
  const state = await commit(sink, [range(600).map((id) => insert(wide(id, 'a')))]);
  const [first] = (await readAll(read(table))).batches;
  await commit(
    sink,
    [[remove(wide(0, 'a')), ...range(599).map((id) => update(wide(id + 1, 'a'), wide(id + 1, 'b')))]],
    state,
  );
  const { batches, records } = await readAll(read(table), first.position);
  expect([batches.length > 10, first.records.length + records.length]).toEqual([true, 1200]);
  for (const [index, { position }] of batches.entries()) {
    const rest = batches.slice(index + 1).flatMap((it) => it.records.map(brief));
    expect((await readAll(read(table), position)).records.map(brief)).toEqual(rest);
  }
});

test('halves of updates that do not belong together are a deletion and an upsert', () => {
  const maker = new ChangeMaker(undefined, 'the table', 10);
  const table = { columns: ITEMS.columns, hasPartialChanges: false };
  const piece = (given: number, ...changes: [kind: '-U' | '+U', id: number][]) => {
    const batch =
      changes.length > 0
        ? batchOf(
            ITEMS,
            changes.map((change) => [...change, null]),
          )
        : undefined;
    const made = maker.changesOf({ table, snapshot: {}, batch, start: 0, position: { given } } as never);
    return [...made].flatMap(({ records, position }) => [...records.map(brief), position.given]);
  };
  expect(piece(0, ['-U', 1], ['+U', 2], ['-U', 3])).toEqual(['delete 1', 'upsert 2', 2]);
  expect(piece(3, ['+U', 3], ['-U', 4])).toEqual(['update 3', 4]);
  expect(piece(0)).toEqual(['delete 4', 0]);
});

test('schema changes are followed, or stop a job whose columns they break', async () => {
  const table = tempFolder();
  const columns = { id: 'INT', n: 'INT' } as const;
  const state = await commit(paimon.write(table, { columns }), [[]]);
  const { position } = await readAll(read(table));
  const typed = await openSource(read(table, { columns }));
  await commit(paimon.write(table, { columns }), [[{ id: 1, n: 1 }]], state);
  const more = { ...columns, name: 'STRING' } as const;
  await commit(paimon.write(table, { columns: more }), [[{ id: 2, n: 2, name: 'two' }]], state);
  await commit(
    paimon.write(table, { columns: { ...more, n: 'BIGINT' } }),
    [[{ id: 3, n: 3n, name: null }]],
    state,
  );
  const rows = async (options: object) =>
    (await readAll(read(table, options), position)).records.map(({ after }) => after);
  expect(await rows({})).toEqual([
    { id: 1, n: 1 },
    { id: 2, n: 2, name: 'two' },
    { id: 3, n: 3n, name: null },
  ]);
  expect(await rows({ columns: { name: 'STRING', n: 'DECIMAL(20, 1)' } })).toEqual([
    { name: null, n: '1.0' },
    { name: 'two', n: '2.0' },
    { name: null, n: '3.0' },
  ]);
  expect((await typed.take(2)).map(({ after }) => after)).toEqual([
    { id: 1, n: 1 },
    { id: 2, n: 2 },
  ]);
  expect(await message(typed.take(1))).toMatch(/column n is INT in the job and BIGINT in/);
  expect(await message(rows({ columns: { age: 'INT' } }))).toMatch(/has age, and .* has only id, n, name/);
  expect(await message(rows({ columns: { name: 'STRING NOT NULL' } }))).toMatch(/Remove its NOT NULL/);
});

test('a consumer holds expiry back up to its checkpoint, and without one expiry is an error', async () => {
  const table = tempFolder();
  const sink = paimon.write(table, { ...KEYED, options: EAGER });
  const state = await commit(sink, [[row(1)]]);
  const pinned = () => readJson(table, 'consumer/consumer-audit').nextSnapshot;
  const source = await openSource(read(table, { consumerId: 'audit' }));
  const { batches, position } = await source.catchUp();
  await commit(sink, [[row(2)], [row(3)], [row(4)]], state);
  expect((await source.take(3)).map(brief)).toEqual(['upsert 2', 'upsert 3', 'upsert 4']);
  expect([pinned(), snapshotIds(table)[0]]).toEqual([1, 1]);

  await source.checkpointed(position);
  await commit(sink, [[row(5)]], state);
  expect([pinned(), snapshotIds(table)[0]]).toEqual([2, 2]);
  const rest = await readAll(read(table), position);
  expect(rest.records).toHaveLength(4);
  expect(await message(readAll(read(table), batches[0].position))).toMatch(/snapshot 1 of .* expired/);

  await readAll(read(table, { consumerId: 'audit' }));
  expect(pinned()).toBe(2);
  await source.checkpointed(rest.position);
  await commit(sink, [[row(6)]], state);
  expect(await message(readAll(read(table), position))).toMatch(/snapshot 2 of .* expired .* Set consumerId/);
});

test('a table that is rolled back, dropped or replaced stops the job', async () => {
  const table = path.join(tempFolder(), 'items');
  expect(await message(readAll(read(table)))).toMatch(/no Paimon table at .* first checkpoint/);
  await commit(paimon.write(table, KEYED), [[row(1)], [row(2)]]);
  const { position } = await readAll(read(table));
  const resumed = () => message(readAll(read(table), position));
  const running = await openSource(read(table));
  await running.catchUp();

  fs.rmSync(path.join(table, 'snapshot/snapshot-2'));
  expect(await resumed()).toMatch(/rolled back/);
  await commit(paimon.write(table, { ...KEYED, takeOver: true }), [[row(3)], [row(4)]]);
  expect(await resumed()).toMatch(/rolled back/);
  fs.rmSync(table, { recursive: true });
  expect(await message(running.read())).toMatch(/was dropped/);
  expect(await resumed()).toMatch(/where this state has read one/);
  await commit(paimon.write(table, KEYED), [[row(1)], [row(2)], [row(3)]]);
  expect(await resumed()).toMatch(/is another table/);
  expect(await message(readAll(read(table), { version: 2 }))).toMatch(/newer Tailrace/);
  editJson(path.join(table, 'schema/schema-0'), {
    options: { bucket: '4', 'changelog-producer': 'full-compaction' },
  });
  expect(await resumed()).toMatch(/changelog-producer = full-compaction is not supported/);
});

test.each(['input', 'none'])('a truncation with changelog-producer %s is never silent', async (producer) => {
  const warehouse = tempFolder();
  const policy = new SchemaPolicy('evolve');
  const sink = await openSink(warehouse, { 'changelog-producer': producer }, undefined, undefined, policy);
  await sink.checkpoint(item(1));
  const table = folderOf(warehouse);
  const { position } = await readAll(read(table));
  await sink.checkpoint({ kind: 'truncate', table: ITEMS, statement: 'TRUNCATE items' }, item(2));
  if (producer === 'input') {
    expect((await readAll(read(table), position)).records.map(brief)).toEqual(['delete 1', 'insert 2']);
    return;
  }
  expect(await message(readAll(read(table), position))).toMatch(/snapshot 2 .* truncated .* skipOverwrites/);
  const { records, log } = await readAll(read(table, { skipOverwrites: true }), position);
  expect([records.map(brief), log.lines]).toEqual([
    ['upsert 2'],
    [expect.stringMatching(/^warning: snapshot 2/)],
  ]);
});

test('across a change of the key, each old row is deleted with its old columns', async () => {
  const warehouse = tempFolder();
  const sink = await openSink(warehouse, { 'changelog-producer': 'input' });
  await sink.checkpoint(item(1));
  const table = folderOf(warehouse);
  const { position } = await readAll(read(table));
  const coded = tableOf('items', [['code', { name: 'STRING' }]]);
  const copy = { reason: 'of DDL' };
  await sink.write(
    { kind: 'define', table: coded, statement: 'ALTER', copy },
    batchOf(coded, [['+I', 'a']]),
    { kind: 'copied', table: coded },
  );
  await sink.settle();
  await sink.checkpoint();
  expect((await readAll(read(table), position)).records).toMatchObject([
    { op: 'delete', before: { id: 1, name: 'item 1' } },
    { op: 'insert', after: { code: 'a' } },
  ]);
});

test.each([
  [{ consumerId: '../x' }, /consumerId is/],
  [{ pollInterval: 'soon' }, /pollInterval is/],
  [{ snapshot: 1 }, /no option snapshot/],
])('wrong options are refused at once (%o)', async (options, pattern) => {
  expect(await message(() => read('items', options))).toMatch(pattern);
});

describe.skipIf(!PAIMON_DATA)('tables that Java wrote', () => {
  const asText = (row: object) =>
    JSON.stringify(
      Object.values(row).map((value) => (Buffer.isBuffer(value) ? value.toString('hex') : String(value))),
    );
  /** The position of a job that began before the first snapshot. */
  const beginning = async (table: string) => {
    const empty = tempFolder();
    fs.cpSync(path.join(table, 'schema'), path.join(empty, 'schema'), { recursive: true });
    return (await readAll(read(empty))).position;
  };

  test.each([
    'all_types_changelog',
    'append_complex_data',
    'append_with_multiple_ts_precision_and_timezone',
    'escaped_partitions',
    'pk_table_scan_and_read_mor',
    'schema_evolution',
  ])('%s gives its rows', async (name) => {
    const table = path.join(PAIMON_DATA!, name);
    expect((await rowsOf(read(table))).map(asText).sort()).toEqual(
      (await tableRows(table)).map(asText).sort(),
    );
  });

  test.each(['all_types_changelog', 'append_complex_data', 'pk_table_scan_and_read_mor'])(
    '%s gives its changes',
    async (name) => {
      const table = path.join(PAIMON_DATA!, name);
      const { records } = await readAll(read(table), await beginning(table));
      const halves = records.flatMap(({ before, after }) => [
        before && `-${asText(before)}`,
        after && `+${asText(after)}`,
      ]);
      const expected = (await tableChangelog(table)).map(({ kind, row }) => kind[0] + asText(row));
      expect(halves.filter(Boolean)).toEqual(expected);
    },
  );

  test('a copy of the changelog ends as the same table', async () => {
    const [table, copy] = [path.join(PAIMON_DATA!, 'all_types_changelog'), newTable()];
    const { fields, primaryKeys: primaryKey } = readJson(table, 'schema/schema-0');
    const writable = fields.filter(({ type }: { type: string }) => !type.startsWith('TIMESTAMP(9)'));
    const columns = Object.fromEntries(
      writable.map(({ name, type }: Record<string, string>) => [name, type]),
    );
    const { records } = await readAll(read(table, { columns }), await beginning(table));
    await commit(paimon.write(copy, { columns, primaryKey, changes: true }), [records as never]);
    expect(byId(await rowsOf(read(copy)))).toEqual(byId(await rowsOf(read(table, { columns }))));
  });
});
