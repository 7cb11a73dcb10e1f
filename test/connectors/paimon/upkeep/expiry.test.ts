import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { SchemaPolicy } from '../../../../src/replication/evolution/schema-policy.ts';
import { takeLease } from '../../../../src/connectors/paimon/format/consumers.ts';
import { TableReader } from '../../../../src/connectors/paimon/read/table-reader.ts';
import { Expiry } from '../../../../src/connectors/paimon/upkeep/expiry.ts';
import {
  batchOf,
  checkedWarehouse,
  editJson,
  folderOf,
  freshState,
  item,
  ITEMS,
  openSink,
} from '../harness.ts';
import { runCli } from '../../../support/cli.ts';
import { tableChangelog, tableRows } from '../../../support/paimon.ts';
import { LEDGER, ledgerStep } from './ledger.mjs';
import { expectWholeLedger, filesIn, ledgerSink, makeOld, open, orphanCount, retaining } from './support.ts';
import { slowTest } from '../../../support/slow-test.ts';

const UNCOMPACTED = { 'num-sorted-run.compaction-trigger': '99' };

function put(table: string, key: string, content: string | Buffer) {
  fs.mkdirSync(path.dirname(path.join(table, key)), { recursive: true });
  fs.writeFileSync(path.join(table, key), content);
  return path.join(table, key);
}

/** What another engine's maintenance job does: a full compaction, and expiry of all that it may. */
async function foreignUpkeep(table: string) {
  expect((await runCli(['compact', table])).code).toBe(0);
  await new Expiry(open(table), expect.unreachable).run({
    minCount: 1,
    maxCount: 1,
    timeMs: 0,
    perPass: 999,
    consumerMs: Infinity,
  });
}

test('a snapshot stays until its successor is an hour old, and ten always do', async () => {
  const { table, folder, advance } = await ledgerSink(UNCOMPACTED);
  await advance(14);
  expect(await folder.snapshotIds()).toHaveLength(14);
  const age = (upTo: number, from = 1) => {
    for (let id = from; id <= upTo; id++)
      editJson(path.join(table, `snapshot/snapshot-${id}`), { timeMillis: Date.now() - 3_700_000 });
  };
  age(3);
  await advance(1);
  expect((await folder.snapshotIds())[0]).toBe(3);
  age(15, 3);
  await advance(1);
  expect((await folder.snapshotIds())[0]).toBe(7);
  expect(fs.readFileSync(path.join(table, 'snapshot/EARLIEST'), 'utf8')).toBe('7');
  expect(await expectWholeLedger(table)).toBe(16);
});

test('a changelog that is to last longer keeps its snapshots', async () => {
  const { folder, advance } = await ledgerSink({
    ...UNCOMPACTED,
    ...retaining(1),
    'changelog.num-retained.max': '4',
  });
  await advance(6);
  expect(await folder.snapshotIds()).toEqual([3, 4, 5, 6]);
});

test.each(['tag/tag-day', 'branch/branch-dev/snapshot/snapshot-3', 'branch/branch-dev/tag/tag-day'])(
  'the files of %s outlive its snapshot',
  async (key) => {
    const { table, folder, advance } = await ledgerSink(retaining(2));
    await advance(3);
    put(table, key, fs.readFileSync(path.join(table, 'snapshot/snapshot-3')));
    await advance(35);
    expect(await folder.snapshotIds()).toHaveLength(2);
    expect(await orphanCount(table)).toBe(0);
    const rows = [];
    for await (const batch of new TableReader(folder, await folder.schema(0)).rows(
      (await folder.snapshotAt(key))!,
    ))
      for (let row = 0; row < batch.length; row++) rows.push(batch.columns.map((column) => column.get(row)));
    expect(rows).toEqual(ledgerStep(3).rows);
    fs.rmSync(path.join(table, key));
    expect(await orphanCount(table)).toBeGreaterThan(5);
    expect(await expectWholeLedger(table)).toBe(38);
  },
);

test('a consumer holds expiry back, until it has been idle for consumer.expiration-time', async () => {
  const { table, folder, advance } = await ledgerSink({
    ...UNCOMPACTED,
    ...retaining(1),
    'consumer.expiration-time': '1 d',
  });
  await advance(2);
  const consumer = put(table, 'consumer/consumer-flink', '{"nextSnapshot": 3}');
  await advance(4);
  expect(await folder.snapshotIds()).toEqual([3, 4, 5, 6]);
  makeOld(consumer);
  await advance(1);
  expect([await folder.snapshotIds(), fs.existsSync(consumer)]).toEqual([[7], false]);
});

test('a consumer that is being written, or has stood still for long, stops only the expiry', async () => {
  const { table, folder, advance, log } = await ledgerSink({ ...UNCOMPACTED, ...retaining(1) });
  await advance(1);
  put(table, 'tag/tag-success-file/day_SUCCESS', '');
  put(table, 'consumer/consumer-flink', '');
  await advance(1);
  expect(log.lines).toEqual([]);
  await advance(2);
  expect(log.lines).toEqual([
    expect.stringMatching(/no snapshot expires for as long as .*consumer-flink is damaged \([^)]*\)\.$/),
  ]);
  const consumer = put(table, 'consumer/consumer-flink', '{"nextSnapshot": 1}');
  editJson(path.join(table, 'snapshot/snapshot-2'), { timeMillis: 0 });
  await advance(2);
  expect(log.lines.slice(1)).toEqual([
    expect.stringMatching(/consumer-flink has kept snapshots from expiring/),
  ]);
  fs.rmSync(consumer);
  await advance(1);
  expect(await folder.snapshotIds()).toEqual([7]);
});

test('a new state on an emptied table clears the pin of the old one', async () => {
  const warehouse = checkedWarehouse();
  const first = await openSink(warehouse, retaining(1), freshState(), undefined, new SchemaPolicy('evolve'));
  await first.checkpoint(item(1), { kind: 'truncate', table: ITEMS, statement: 'TRUNCATE' });
  await first.close();
  const second = await openSink(warehouse);
  await second.checkpoint(item(2));
  await second.settle();
  expect(await open(folderOf(warehouse)).snapshotIds()).toEqual([3]);
});

test('tailrace compact expires a table that says write-only', async () => {
  const { table, folder, advance } = await ledgerSink({ 'write-only': 'true', ...retaining(2) });
  await advance(4);
  expect((await runCli(['compact', table])).code).toBe(0);
  expect(await folder.snapshotIds()).toEqual([4, 5]);
});

test('a lease holds expiry back, and one that a crash left lapses', async () => {
  const { table, folder, advance } = await ledgerSink({
    ...UNCOMPACTED,
    ...retaining(1),
    'snapshot.expire.limit': '1',
  });
  await advance(1);
  const release = await takeLease(folder);
  await advance(3);
  expect(await folder.snapshotIds()).toEqual([1, 2, 3, 4]);
  makeOld(path.join(table, filesIn(table, /lease/)[0]), 0.2);
  await advance(1);
  expect([await folder.snapshotIds(), filesIn(table, /lease/)]).toEqual([[5], []]);
  await release();
});

test('a read that expiry overtakes says so', async () => {
  const { folder, advance } = await ledgerSink(retaining(1));
  await advance(1);
  const rows = new TableReader(folder, await folder.schema(0)).rows((await folder.latestSnapshot())!);
  await advance(1);
  await expect(rows.next()).rejects.toThrow(
    /Snapshot 1 .* expired while it was being read. Raise snapshot.time-retained/,
  );
});

slowTest(
  'no commit is repeated or lost when another engine compacts and expires between commits',
  async () => {
    const sink = await ledgerSink({ 'write-only': 'true' });
    for (let round = 0; round < 3; round++) {
      const pending = await sink.prepare(sink.next());
      if (round > 0) await foreignUpkeep(sink.table);
      await sink.commit(pending);
      await foreignUpkeep(sink.table);
      await (await openSink(sink.warehouse, {}, sink.state)).commit(pending);
      expect(await expectWholeLedger(sink.table)).toBe(round + 1);
      expect(await sink.folder.snapshotIds()).toHaveLength(2);
    }
  },
);

test('a commit of several snapshots is not repeated when its first has expired', async () => {
  const warehouse = checkedWarehouse();
  const properties = { 'changelog-producer': 'input', ...retaining(1) };
  const sink = await openSink(warehouse, properties, freshState(), undefined, new SchemaPolicy('evolve'));
  const pending = await sink.prepare(
    item(1),
    { kind: 'truncate', table: ITEMS, statement: 'TRUNCATE' },
    item(2),
  );
  await sink.commit(pending);
  await sink.settle();
  await sink.commit(pending);
  await sink.checkpoint();
  expect(await open(folderOf(warehouse)).snapshotIds()).toEqual([4]);
  expect(await tableChangelog(folderOf(warehouse))).toHaveLength(1);
  await sink.checkpoint(item(3));
  expect((await tableRows(folderOf(warehouse))).map(({ id }) => id)).toEqual([2, 3]);
});

test('a rewound state is noticed although its commits have expired', async () => {
  const sink = await ledgerSink(retaining(1));
  const pending = await sink.prepare(sink.next());
  const rewound = { ...sink.state };
  await sink.commit(pending);
  await sink.advance(2);
  await (await openSink(sink.warehouse, {}, rewound)).commit(pending);
  await expect((await openSink(sink.warehouse, {}, rewound)).write(batchOf(LEDGER))).rejects.toThrow(
    /does not remember/,
  );
  expect(await expectWholeLedger(sink.table)).toBe(3);
});

test('a run sweeps away what failed commits left over a day ago, and nothing else', async () => {
  const first = await ledgerSink({});
  const { table } = first;
  await first.advance(6);
  const pending = await first.prepare(first.next());
  const kept = ['bucket-0/notes.txt', 'statistics/stat-1'];
  kept.forEach((key) => put(table, key, 'theirs'));
  const needed = filesIn(table);
  await first.prepare(first.next());
  [
    'manifest/manifest-1-0',
    'manifest/manifest-list-1-1',
    'index/index-1',
    'resync/rows-1-0',
    'bucket-1/.1.tmp',
  ].forEach((key) => put(table, key, 'left'));
  for (const key of filesIn(table)) makeOld(path.join(table, key));
  makeOld(put(table, 'bucket-0/data-young-0.parquet', 'left'), 23);
  const orphans = filesIn(table).filter((key) => !needed.includes(key) && !key.includes('young'));

  // The engine publishes what is pending before the writer opens a table.
  const publisher = await openSink(first.warehouse, {}, first.state);
  await publisher.commit(pending);
  await publisher.settle();
  const second = await openSink(first.warehouse, {}, first.state);
  await second.write(batchOf(LEDGER));
  await second.settle();
  const left = filesIn(table);
  expect(left).toEqual(expect.arrayContaining([...needed, 'bucket-0/data-young-0.parquet']));
  expect(left.filter((key) => orphans.includes(key))).toEqual([]);
  expect(second.log.lines).toEqual([`shop.ledger: deleted ${orphans.length - 1} files that nothing names.`]);
  expect(await expectWholeLedger(table)).toBe(7);
});

test('the sweep spares the rows of a resync that a checkpoint names', async () => {
  const warehouse = checkedWarehouse();
  const [first, table] = [await openSink(warehouse), folderOf(warehouse)];
  await first.checkpoint(item(1));
  await first.checkpoint({ kind: 'define', table: ITEMS, copy: { reason: { kind: 'repair' } } }, item(2));
  expect(filesIn(table, /^resync/)).toHaveLength(2);
  for (const key of filesIn(table)) makeOld(path.join(table, key));
  const second = await openSink(warehouse, {}, first.state);
  await second.write(batchOf(ITEMS));
  await second.settle();
  await second.write({ kind: 'copied', table: ITEMS });
  await second.settle();
  await second.checkpoint();
  expect((await tableRows(table)).map(({ id }) => id)).toEqual([2]);
});
