import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LocalStore } from '../../../src/storage/local-store.ts';
import { paimonCheck, snapshotCount, tableChangelog, tableRows } from '../../support/paimon.ts';
import {
  batchOf,
  checkedWarehouse,
  editJson,
  folderOf,
  freshState,
  item,
  ITEMS,
  openSink,
  readJson,
} from './harness.ts';

const INPUT = { 'changelog-producer': 'input' };
const ORDERS = { ...ITEMS, table: 'orders' };

/** A table with one committed row. `restart` opens the sink again and announces the table. */
async function started() {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse, INPUT);
  await sink.checkpoint(item(1));
  const restart = async (state = sink.state) => {
    const next = await openSink(warehouse, INPUT, state);
    await next.write(batchOf(ITEMS));
    return next;
  };
  return { warehouse, sink, restart, table: folderOf(warehouse) };
}

const stateError = (message: RegExp) => ({ kind: 'state', message: expect.stringMatching(message) });
const ids = async (table: string) => (await tableChangelog(table)).map(({ row }) => row.id);

/** Commits the files of the newest snapshot again, as another engine. */
function foreignSnapshot(table: string, commitKind: string) {
  const id = snapshotCount(table);
  const file = (number: number) => path.join(table, `snapshot/snapshot-${number}`);
  editJson(
    file(id),
    { id: id + 1, commitUser: 'flink', commitKind, changelogManifestList: null },
    file(id + 1),
  );
}

test('an empty table gets a schema and no snapshot, and an idle sink stages nothing', async () => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse);
  expect(await sink.prepare()).toBeUndefined();
  const pending = await sink.prepare(batchOf(ITEMS));
  expect(fs.readdirSync(warehouse)).toEqual([]);
  await sink.commit(pending);
  expect(fs.readdirSync(folderOf(warehouse))).toEqual(['schema']);
  expect(await sink.prepare(batchOf(ITEMS))).toBeUndefined();
  const restarted = await openSink(warehouse, {}, sink.state);
  expect(await restarted.prepare(batchOf(ITEMS))).toBeUndefined();
  expect(await tableRows(folderOf(warehouse))).toEqual([]);
});

test('what a failed checkpoint staged stays invisible', async () => {
  const { sink, restart, table } = await started();
  await sink.prepare(item(2));
  expect(await ids(table)).toEqual([1]);
  await (await restart()).checkpoint(item(2));
  expect(await ids(table)).toEqual([1, 2]);
});

test('a commit that fails after any of its writes is made once when it is repeated', async () => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse, { ...INPUT, 'write-only': 'true' });
  let stepsLeft = Infinity;
  const step = () => {
    if (stepsLeft-- === 0) throw new Error('disk fault');
  };
  for (const method of ['write', 'create'] as const) {
    const original = LocalStore.prototype[method];
    vi.spyOn(LocalStore.prototype, method).mockImplementation(async function (this: LocalStore, key, bytes) {
      const result = await original.call(this, key, bytes);
      step();
      return result as never;
    });
  }
  onTestFinished(() => void vi.restoreAllMocks());

  const expected = [];
  for (let failed = true; failed;) {
    const id: number = expected.length;
    const pending = await sink.prepare(item(id), batchOf(ORDERS, [['+I', id, 'order']]));
    stepsLeft = id;
    failed = await sink.commit(pending).then(
      () => false,
      () => true,
    );
    stepsLeft = Infinity;
    await sink.commit(pending);
    expected.push(id);
    expect(readJson(folderOf(warehouse, ORDERS), 'snapshot/LATEST')).toBe(expected.length);
  }
  expect(expected.length).toBeGreaterThan(16);
  for (const table of [folderOf(warehouse), folderOf(warehouse, ORDERS)]) {
    expect(await ids(table)).toEqual(expected);
    await paimonCheck('exact', table);
  }
});

test('several runs that publish the same commit at once make one snapshot', async () => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse, INPUT);
  for (const id of [1, 2, 3]) {
    const pending = await sink.prepare(item(id));
    const rivals = await Promise.all([1, 2].map(() => openSink(warehouse, INPUT, { ...sink.state })));
    await Promise.all([sink, ...rivals].map((run) => run.commit(pending)));
  }
  expect(await ids(folderOf(warehouse))).toEqual([1, 2, 3]);
  expect(snapshotCount(folderOf(warehouse))).toBe(3);
});

test('a replay of an older commit changes nothing, and leaves hint and pin at the newest', async () => {
  const { sink, table } = await started();
  const older = await sink.prepare(item(2));
  await sink.commit(older);
  await sink.checkpoint(item(3));
  fs.writeFileSync(path.join(table, 'snapshot/LATEST'), '1');
  await sink.commit(older);
  expect(await ids(table)).toEqual([1, 2, 3]);
  expect(readJson(table, 'snapshot/LATEST')).toBe(3);
  expect(readJson(table, `consumer/consumer-tailrace-${sink.state.stateId}`)).toEqual({ nextSnapshot: 3 });
});

test('fresh state stops at a table with rows, also if it got them after the start', async () => {
  const warehouse = checkedWarehouse();
  const [first, second] = [await openSink(warehouse), await openSink(warehouse)];
  const late = await second.prepare(item(2));
  await first.checkpoint(item(1));
  const fresh = stateError(/already holds rows.*another folder.*--state/);
  await expect(second.commit(late)).rejects.toMatchObject(fresh);
  await expect((await openSink(warehouse, {}, freshState())).write(batchOf(ITEMS))).rejects.toMatchObject(
    fresh,
  );
});

test('rewound state stops, however far back it went', async () => {
  const { sink, restart } = await started();
  const backup = { ...sink.state };
  await sink.checkpoint(item(2));
  await expect(restart(backup)).rejects.toMatchObject(stateError(/checkpoint 2 .* rewound/));
  await expect(restart({ ...backup, receipt: undefined })).rejects.toMatchObject(stateError(/rewound/));
});

test('a copy of the state cannot pass off the original’s commit as its own', async () => {
  const { warehouse, sink, restart, table } = await started();
  const copy = await restart({ ...sink.state });
  const pending = await copy.prepare(item(3));
  const aside = checkedWarehouse();
  fs.cpSync(warehouse, aside, { recursive: true });
  await sink.checkpoint(item(2));
  await expect(copy.commit(pending)).rejects.toMatchObject(stateError(/a copy of it has run/));
  await (await openSink(aside, INPUT, copy.state)).commit(pending);
  await expect(restart(copy.state)).rejects.toMatchObject(stateError(/another commit of checkpoint 2/));
  expect(await ids(table)).toEqual([1, 2]);
});

test('a deleted or replaced table stops writer and committer', async () => {
  const { warehouse, sink, restart, table } = await started();
  const pending = await sink.prepare(item(2));
  fs.rmSync(table, { recursive: true });
  await expect(restart()).rejects.toMatchObject(stateError(/no Paimon table.*deleted/));
  await expect(sink.commit(pending)).rejects.toMatchObject(stateError(/no Paimon table.*deleted/));
  await (await openSink(warehouse, INPUT)).checkpoint(item(9));
  await expect(restart()).rejects.toMatchObject(stateError(/lacks the commit of checkpoint 1.*replaced/));
  await expect(sink.commit(pending)).rejects.toMatchObject(stateError(/replaced/));
});

test('a missing staged file stops the commit', async () => {
  const { sink, table } = await started();
  const pending = await sink.prepare(item(2));
  const [{ _BUCKET, _FILE }] = pending!.staged[0].tables[0].steps[0].changelog;
  fs.rmSync(path.join(table, `bucket-${_BUCKET}`, _FILE._FILE_NAME));
  await expect(sink.commit(pending)).rejects.toMatchObject(stateError(/changelog-.*missing/));
  expect(snapshotCount(table)).toBe(1);
});

test('another engine may compact and analyze', async () => {
  const { sink, restart, table } = await started();
  foreignSnapshot(table, 'COMPACT');
  await sink.checkpoint(item(2));
  foreignSnapshot(table, 'ANALYZE');
  await (await restart()).checkpoint(item(3));
  expect(await ids(table)).toEqual([1, 2, 3]);
});

test.each(['APPEND', 'OVERWRITE'])('another engine’s %s stops writer and committer', async (kind) => {
  const { sink, restart, table } = await started();
  foreignSnapshot(table, kind);
  const foreign = stateError(new RegExp(`changed by flink in snapshot 2 \\(${kind}\\)`));
  await expect(restart()).rejects.toMatchObject(foreign);
  await expect(sink.checkpoint(item(2))).rejects.toMatchObject(foreign);
});

test('the commit user may get another prefix, and the pin moves with it', async () => {
  const { warehouse, sink, table } = await started();
  await (await openSink(warehouse, INPUT, sink.state, '../etl')).checkpoint(item(2));
  expect(readJson(table, 'snapshot/snapshot-2').commitUser).toBe(`../etl-${sink.state.stateId}`);
  expect(fs.readdirSync(path.join(table, 'consumer'))).toEqual([`consumer-%2E.%2Fetl-${sink.state.stateId}`]);
});

test('a different table that appears before ours is created is not adopted', async () => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse);
  const pending = await sink.prepare(item(1));
  await (await openSink(warehouse)).checkpoint(batchOf({ ...ITEMS, columns: ITEMS.columns.slice(0, 1) }));
  await expect(sink.commit(pending)).rejects.toMatchObject(stateError(/created a different table/));
});

test('a changed bucket count stops writer and committer until it is set back', async () => {
  const { sink, restart, table } = await started();
  const pending = await sink.prepare(item(2));
  const altered = path.join(table, 'schema/schema-1');
  editJson(path.join(table, 'schema/schema-0'), { id: 1, options: { ...INPUT, bucket: '8' } }, altered);
  await expect(sink.commit(pending)).rejects.toMatchObject(stateError(/Set it back to 4/));
  await expect(restart()).rejects.toMatchObject(stateError(/Set it back to 4/));
  editJson(altered, { options: { ...INPUT, bucket: '4' } });
  await sink.commit(pending);
  expect(readJson(table, 'snapshot/snapshot-2').schemaId).toBe(1);
});

test('saved commits of an unknown version are refused', async () => {
  const { sink, restart } = await started();
  const receipt = { ...sink.state.receipt!, version: 6 };
  await expect(restart({ ...sink.state, receipt })).rejects.toMatchObject(stateError(/version 5/));
});
