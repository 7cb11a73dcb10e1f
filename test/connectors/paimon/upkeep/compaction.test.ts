import fc from 'fast-check';
import { parquetMetadata } from 'hyparquet';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { SchemaPolicy } from '../../../../src/replication/evolution/schema-policy.ts';
import type { ManifestEntry } from '../../../../src/connectors/paimon/format/manifests.ts';
import { pickRuns, sortedRuns } from '../../../../src/connectors/paimon/compaction/pick.ts';
import { upkeepSettings } from '../../../../src/connectors/paimon/upkeep-settings.ts';
import { compactTable } from '../../../../src/connectors/paimon/upkeep/full-compaction.ts';
import { defineJob } from '../../../../src/index.ts';
import { paimon } from '../../../../src/paimon.ts';
import { listSource, range, run } from '../../../support/engine.ts';
import {
  batchOf,
  checkedWarehouse,
  folderOf,
  freshState,
  item,
  ITEMS,
  openSink,
  tableOf,
} from '../harness.ts';
import { runCli } from '../../../support/cli.ts';
import { paimonCheck, tableRows } from '../../../support/paimon.ts';
import { seeded } from '../../../support/scale.ts';
import { slowTest } from '../../../support/slow-test.ts';
import { tempFolder } from '../../../support/workspace.ts';
import { LEDGER } from './ledger.mjs';
import {
  expectWholeLedger,
  filesIn,
  holdCompactions,
  ledgerSink,
  open,
  orphanCount,
  retaining,
} from './support.ts';

async function liveFiles(table: string) {
  const folder = open(table);
  return (await folder.liveFiles((await folder.latestSnapshot())!)).map(({ _FILE }) => _FILE);
}

async function kinds(table: string) {
  const folder = open(table);
  return Promise.all((await folder.snapshotIds()).map(async (id) => (await folder.snapshot(id))!.commitKind));
}

async function compact(table: string) {
  const { code, stderr } = await runCli(['compact', table]);
  expect(code, stderr).toBe(0);
  return stderr;
}

test('whatever the sizes, runs stay few, and higher levels hold older rows', () => {
  const options = fc.record({
    'num-sorted-run.compaction-trigger': fc.integer({ min: 1, max: 7 }).map(String),
    'num-levels': fc.constantFrom(undefined, '2', '3', '12'),
    'compaction.size-ratio': fc.constantFrom('0', '1', '100'),
  });
  const commits = fc.array(fc.array(fc.integer({ min: 1, max: 1e6 }), { minLength: 1, maxLength: 4 }), {
    size: 'large',
  });
  fc.assert(
    fc.property(options, commits, (given, sizes) => {
      const settings = upkeepSettings((name) => given[name as keyof typeof given], String, true);
      const file = (_LEVEL: number, _FILE_SIZE: number, _MAX_SEQUENCE_NUMBER: bigint) =>
        ({ _FILE: { _LEVEL, _FILE_SIZE, _MAX_SEQUENCE_NUMBER } }) as unknown as ManifestEntry;
      let [shard, sequence] = [[] as ManifestEntry[], 0n];
      for (const commit of sizes) {
        shard.push(...commit.map((size) => file(0, size, sequence++)));
        for (const { inputs, level, dropsDeletions } of pickRuns(shard, settings, false)) {
          shard = shard.filter((it) => !inputs.includes(it));
          expect(dropsDeletions).toBe(shard.length === 0);
          expect([
            level > 0,
            level <= settings.topLevel,
            shard.every((it) => it._FILE._LEVEL > level),
          ]).not.toContain(false);
          const size = inputs.reduce((sum, it) => sum + Number(it._FILE._FILE_SIZE), 0);
          shard.push(file(level, size, inputs[0]._FILE._MAX_SEQUENCE_NUMBER));
        }
        const ages = sortedRuns(shard).map(({ files }) => Number(files[0]._FILE._MAX_SEQUENCE_NUMBER));
        expect(ages).toEqual(ages.toSorted((a, b) => b - a));
        expect(ages.length).toBeLessThanOrEqual(settings.compactAtRuns);
      }
    }),
    seeded(30),
  );
});

test('five runs are merged in a snapshot of their own, which leaves the changelog as it is', async () => {
  const { table, advance } = await ledgerSink({ bucket: '1' });
  await advance(6);
  expect(await kinds(table)).toEqual([...Array(5).fill('APPEND'), 'COMPACT', 'APPEND']);
  expect((await liveFiles(table)).map((it) => [it._LEVEL, it._FILE_SOURCE])).toEqual([
    [5, 1],
    [0, 0],
  ]);
  expect(await expectWholeLedger(table)).toBe(6);
  await paimonCheck('exact', table);
});

test('a deletion is kept for as long as an older run has its row', async () => {
  const warehouse = checkedWarehouse();
  const [sink, table] = [await openSink(warehouse, { bucket: '1' }), folderOf(warehouse)];
  await sink.checkpoint(
    batchOf(
      ITEMS,
      range(5000).map((id) => ['+I', id, crypto.randomUUID()]),
    ),
  );
  await compact(table);
  for (const id of range(4)) await sink.checkpoint(batchOf(ITEMS, [['-D', id, '']]));
  await sink.settle();
  const shape = async () =>
    (await liveFiles(table)).map((it) => [it._LEVEL, it._ROW_COUNT, it._DELETE_ROW_COUNT]);
  expect(await shape()).toEqual([
    [5, 5000n, 0n],
    [4, 4n, 4n],
  ]);
  expect(await compact(table)).toMatch(/Compacted 2 files \(5,004 records, .*\) into 1 file \(4,996 records/);
  expect(await shape()).toEqual([[5, 4996n, 0n]]);
  expect(await compact(table)).toMatch(/Nothing to compact/);
  expect((await tableRows(table))[0].id).toBe(4);
  expect(filesIn(table, /lease/)).toEqual([]);
});

test('files are cut at the target size, and a large one that overlaps no other only changes its level', async () => {
  const warehouse = checkedWarehouse();
  const properties = { bucket: '1', 'target-file-size': '20 kb', 'write-only': 'true' };
  const [sink, table] = [await openSink(warehouse, properties), folderOf(warehouse)];
  const rows = (ids: number[]) =>
    batchOf(
      ITEMS,
      ids.map((id) => ['+I', id, id % 7 ? crypto.randomUUID() : null]),
    );
  await sink.checkpoint(rows(range(2000).map((n) => 10_000 + n)));
  const [apart] = await liveFiles(table);
  for (const offset of [0, 1]) await sink.checkpoint(rows(range(3000).map((n) => 2 * n + offset)));
  const before = await tableRows(table);
  await compact(table);
  const files = await liveFiles(table);
  expect(files.length).toBeGreaterThan(4);
  expect(files).toContainEqual({ ...apart, _LEVEL: 5 });
  for (const { _FILE_SIZE } of files.filter((it) => it._FILE_SOURCE === 1))
    expect(_FILE_SIZE).toBeLessThan(35_000);
  expect(await tableRows(table)).toEqual(before);
});

test('large files that follow each other are joined without being decoded, also between small ones', async () => {
  const warehouse = checkedWarehouse();
  const [sink, table] = [
    await openSink(warehouse, { bucket: '1', 'write-only': 'true' }),
    folderOf(warehouse),
  ];
  const noise = (id: number) => (id === 1 ? null : id + randomBytes(4000).toString('base64'));
  for (const [from, count] of [
    [400, 200],
    [0, 200],
    [300, 1],
    [301, 2],
    [700, 1],
  ])
    await sink.checkpoint(
      batchOf(
        ITEMS,
        range(count).map((n) => ['+I', from + n, noise(from + n)]),
      ),
    );
  const [before, [large]] = [await tableRows(table), await liveFiles(table)];
  await compact(table);
  const [joined, ...others] = await liveFiles(table);
  expect([joined._ROW_COUNT, joined._VALUE_STATS._NULL_COUNTS, others]).toEqual([404n, [0n, 1n], []]);
  const bytesOf = ({ _FILE_NAME }: typeof large) => fs.readFileSync(path.join(table, 'bucket-0', _FILE_NAME));
  expect(bytesOf(joined).includes(bytesOf(large).subarray(4, 700_000))).toBe(true);
  const groups = parquetMetadata(new Uint8Array(bytesOf(joined)).buffer).row_groups;
  expect(groups.map(({ columns }) => columns[0].meta_data!.statistics!.max_value)).toEqual([
    199, 302, 599, 700,
  ]);
  expect(await tableRows(table)).toEqual(before);
});

test('files of older schemas are merged under the newest', async () => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(
    warehouse,
    { bucket: '1' },
    freshState(),
    undefined,
    new SchemaPolicy('evolve'),
  );
  const first = tableOf('items', [
    ['id', { name: 'INT' }],
    ['n', { name: 'INT' }],
    ['gone', { name: 'INT' }],
  ]);
  const second = tableOf('items', [
    ['id', { name: 'INT' }],
    ['m', { name: 'BIGINT' }],
    ['tags', { name: 'ARRAY<STRING>' }],
  ]);
  await sink.checkpoint(batchOf(first, [['+I', 1, -5, 9]]));
  await sink.write({
    kind: 'define',
    table: second,
    formerNames: ['id', 'n', undefined],
    statement: 'ALTER',
  });
  await sink.checkpoint(
    batchOf(second, [
      ['+I', 2, 2n ** 40n, ['a', null, '']],
      ['+I', 3, null, []],
    ]),
  );
  await compact(folderOf(warehouse));
  expect((await liveFiles(folderOf(warehouse))).map((it) => it._SCHEMA_ID)).toEqual([1n]);
  expect(await tableRows(folderOf(warehouse))).toEqual([
    { id: 1, m: -5, tags: null },
    { id: 2, m: 2 ** 40, tags: ['a', null, ''] },
    { id: 3, m: null, tags: [] },
  ]);
});

test('commits go on during a compaction, and the writer waits only above the stop trigger', async () => {
  const sink = await ledgerSink({ bucket: '1' });
  const { held, release } = holdCompactions();
  for (let runs = 1; runs <= 9; runs++) {
    expect(sink.catchUp()).toBeUndefined();
    await sink.checkpoint(sink.next());
    if (runs === 5) await held;
  }
  const waiting = sink.catchUp();
  expect(waiting).toBeInstanceOf(Promise);
  await sink.checkpoint(sink.next());
  expect(await kinds(sink.table)).not.toContain('COMPACT');
  release();
  await waiting;
  await sink.settle();
  expect((await liveFiles(sink.table)).length).toBeLessThan(5);
  expect(await expectWholeLedger(sink.table)).toBe(10);
});

test('a table that is behind with compaction holds no other back', async () => {
  const sink = await ledgerSink({ bucket: '1' });
  const { held, release } = holdCompactions();
  await sink.checkpoint(item(0));
  for (let runs = 1; runs <= 12; runs++) {
    await sink.checkpoint(sink.next());
    if (runs === 5) await held;
    expect(sink.catchUp()).toBeUndefined();
  }
  await sink.checkpoint(item(1));
  expect(await tableRows(folderOf(sink.warehouse))).toHaveLength(2);
  expect(await kinds(sink.table)).not.toContain('COMPACT');
  release();
  await sink.settle();
  expect(await expectWholeLedger(sink.table)).toBe(12);
});

test('a compaction that another engine overtakes is dropped with its files', async () => {
  const sink = await ledgerSink({ bucket: '1' });
  await sink.advance(4);
  const { held, release } = holdCompactions();
  await sink.checkpoint(sink.next());
  await held;
  await compact(sink.table);
  release();
  await sink.settle();
  expect((await kinds(sink.table)).filter((kind) => kind === 'COMPACT')).toHaveLength(1);
  expect(await orphanCount(sink.table)).toBe(0);
  await sink.advance(1);
  expect(await expectWholeLedger(sink.table)).toBe(6);
});

test('a full compaction that the writer overtakes goes on without the newest runs', async () => {
  const warehouse = checkedWarehouse();
  const [sink, table] = [await openSink(warehouse, { bucket: '1' }), folderOf(warehouse)];
  const commit = async (ids: number[]) => {
    await sink.checkpoint(
      batchOf(
        ITEMS,
        ids.map((id) => ['+I', id, crypto.randomUUID()]),
      ),
    );
    await sink.settle();
  };
  for (const count of [20_000, 2000, 2000, 2000, 2000, 1]) await commit(range(count));
  const [folder, levels] = [
    open(table),
    async () => (await liveFiles(table)).map(({ _LEVEL }) => _LEVEL).sort(),
  ];
  // The writer merges its newest runs during every attempt.
  const { write } = folder.store;
  let attempts = 0;
  folder.store.write = async (key, content) => {
    if (key.startsWith('bucket-') && ++attempts) for (const id of range(6)) await commit([id]);
    return write.call(folder.store, key, content);
  };
  await compactTable(folder, await folder.schema(0), new AbortController().signal, sink.log);
  expect(attempts).toBeLessThan(4);
  expect(
    (await liveFiles(table)).filter(({ _ROW_COUNT }) => _ROW_COUNT > 6n).map(({ _LEVEL }) => _LEVEL),
  ).toEqual([5]);
  expect((await levels()).length).toBeLessThanOrEqual(5);
  expect(await tableRows(table)).toHaveLength(20_000);
  expect(await orphanCount(table)).toBe(0);
});

test('a table without a key comes to rest, whatever share of the target a row group has', async () => {
  const columns = { text: 'STRING' } as const;
  const table = path.join(checkedWarehouse(), 'shop.db/lines');
  const options = {
    'target-file-size': '64 kb',
    'write-buffer-size': '40 kb',
    'compaction.small-file-ratio': '0.9',
  };
  const rows = range(3000).map(() => ({ text: randomBytes(64).toString('hex') }));
  await run(
    defineJob('j', (job) =>
      job.from('in', listSource(rows)).to('out', paimon.write(table, { columns, options })),
    ),
  );
  expect((await liveFiles(table)).filter(({ _FILE_SIZE }) => _FILE_SIZE < 0.9 * 2 ** 16).length).toBeLessThan(
    5,
  );
  expect(await tableRows(table)).toEqual(rows);
});

test.each(['truncate', 'drop'] as const)('a %s during a compaction brings no row back', async (kind) => {
  const warehouse = checkedWarehouse();
  const sink = await openSink(
    warehouse,
    { bucket: '1' },
    freshState(),
    undefined,
    new SchemaPolicy('evolve'),
  );
  const { held, release } = holdCompactions();
  for (const id of range(5)) await sink.checkpoint(item(id));
  await held;
  const pending = await sink.prepare({ kind, table: ITEMS, statement: kind }, item(9));
  const commit = sink.commit(pending);
  release();
  await commit;
  await sink.settle();
  expect(await tableRows(folderOf(warehouse))).toEqual([{ id: 9, name: 'item 9' }]);
  expect(await orphanCount(folderOf(warehouse))).toBe(0);
});

test('write-only leaves a table alone, and a later run without it catches up', async () => {
  const first = await ledgerSink({ 'write-only': 'true', ...retaining(2) });
  await first.advance(12);
  expect(first.catchUp()).toBeUndefined();
  expect(await kinds(first.table)).toEqual(Array(12).fill('APPEND'));
  const second = await openSink(first.warehouse, { 'write-only': 'false' }, first.state);
  await second.write(batchOf(LEDGER));
  await second.settle();
  expect(await kinds(first.table)).toEqual(['APPEND', 'COMPACT']);
  expect(await expectWholeLedger(first.table)).toBe(12);
});

test('a compaction that fails stops the writer, and names the table and the file', async () => {
  const sink = await ledgerSink({ bucket: '1' }, tempFolder());
  await sink.advance(4);
  const [victim] = filesIn(sink.table, /data-/);
  fs.truncateSync(path.join(sink.table, victim), 100);
  await expect(sink.advance(1)).rejects.toThrow(new RegExp(`upkeep of shop.ledger: .*${victim} is damaged`));
  await expect(sink.catchUp()).rejects.toMatchObject({ kind: 'data' });
  expect(filesIn(sink.table, /data-/)).toHaveLength(5);
});

slowTest('manifests are split at their target size, and merged when removals have piled up', async () => {
  const sink = await ledgerSink({
    bucket: '16',
    'manifest.target-file-size': '3 kb',
    'manifest.full-compaction-threshold-size': '12 kb',
    ...retaining(3),
  });
  await sink.advance(60);
  const manifests = await sink.folder.manifestsOf((await sink.folder.latestSnapshot())!);
  const entries = manifests.reduce((sum, it) => sum + Number(it._NUM_ADDED_FILES + it._NUM_DELETED_FILES), 0);
  expect(entries).toBeLessThan(3 * (await liveFiles(sink.table)).length);
  for (const { _FILE_SIZE } of manifests) expect(_FILE_SIZE).toBeLessThan(4500);
  expect(await expectWholeLedger(sink.table)).toBe(60);
  expect(await orphanCount(sink.table)).toBe(0);
});
