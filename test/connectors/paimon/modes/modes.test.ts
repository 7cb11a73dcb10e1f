import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { decodeStoredRow } from '../../../../src/connectors/paimon/format/stored-row.ts';
import { PURGE_LEASE } from '../../../../src/connectors/paimon/format/table-folder.ts';
import { Compactor } from '../../../../src/connectors/paimon/upkeep/compactor.ts';
import {
  compactForPurge,
  compactTable,
  settingsForCommand,
} from '../../../../src/connectors/paimon/upkeep/full-compaction.ts';
import { sweep } from '../../../../src/connectors/paimon/upkeep/sweep.ts';
import { Threads } from '../../../../src/connectors/paimon/threads/tasks.ts';
import { tableChangelog, tableRows, tableTags } from '../../../support/paimon.ts';
import { scaled, SEED } from '../../../support/scale.ts';
import { recordingLog, tempFolder } from '../../../support/workspace.ts';
import { batchOf, folderOf, item, ITEMS, openSink, type Properties } from '../harness.ts';
import { writeHistory } from './histories.ts';
import {
  byId,
  checkHashIndexes,
  DYNAMIC,
  LOOKUP,
  openTable,
  replayedRows,
  unmergedRows,
  VECTORS,
} from './support.ts';

const NEVER = new AbortController().signal;
const items = (from: number, to: number, name = 'old') =>
  batchOf(
    ITEMS,
    Array.from({ length: to - from }, (_, index) => ['+I', from + index, name] as const),
  );
const removal = (id: number) => batchOf(ITEMS, [['-D', id, null]]);

describe.each<[string, Properties]>([
  ['dynamic buckets', DYNAMIC],
  ['deletion vectors', VECTORS],
  [
    'wide deletion vectors and an input changelog',
    { ...VECTORS, 'deletion-vectors.bitmap64': 'true', 'changelog-producer': 'input' },
  ],
  ['a lookup changelog', { ...LOOKUP, bucket: '2' }],
  [
    'all modes',
    {
      ...DYNAMIC,
      ...VECTORS,
      ...LOOKUP,
      'index-file-in-data-file-dir': 'true',
      'metadata.stats-mode': 'none',
    },
  ],
])('with %s', (_, properties) => {
  async function expectRows(table: string, rows: object[]) {
    expect(byId(await tableRows(table))).toEqual(byId(rows));
    if (properties['deletion-vectors.enabled']) expect(await unmergedRows(table)).toEqual(byId(rows));
    if (properties.bucket === '-1') await checkHashIndexes(table);
  }

  test.each(Array.from({ length: scaled(1, 40) }, (_, index) => SEED + index))(
    'random history %i has the rows of a model, also after a compaction',
    async (seed) => {
      const { table, rows, sink } = await writeHistory(tempFolder(), properties, seed, scaled(25, 60));
      await expectRows(table, rows);
      if (properties['changelog-producer']) expect(await replayedRows(table)).toEqual(byId(rows));
      await sink.close();
      const { folder, reader } = await openTable(table);
      expect((await compactTable(folder, reader.schema, NEVER, recordingLog())).after.records).toBe(
        rows.length,
      );
      await expectRows(table, rows);
    },
  );

  test('expiry leaves no index file for the sweep, and takes none that a tag needs', async () => {
    const warehouse = tempFolder();
    const retention = { 'snapshot.num-retained.min': '1', 'snapshot.num-retained.max': '1' };
    const [sink, table] = [await openSink(warehouse, { ...properties, ...retention }), folderOf(warehouse)];
    await sink.checkpoint(items(0, 30));
    await sink.checkpoint(removal(1));
    await sink.checkpoint({ kind: 'truncate', table: ITEMS });
    for (let round = 0; round < 3; round++) await sink.checkpoint(items(round, 30 + round, `round ${round}`));
    await sink.settle();
    const { folder } = await openTable(table);
    expect(await sweep(folder, Infinity, () => false)).toBe(0);
    expect((await tableTags(table)).map(({ rows }) => rows.length)).toEqual([29]);
    expect(await tableRows(table)).toHaveLength(32);
  });
});

describe('dynamic buckets', () => {
  test('fill up one after another, up to their limit, and a key keeps its bucket over a restart', async () => {
    const warehouse = tempFolder();
    const [properties, table] = [{ ...DYNAMIC, 'dynamic-bucket.max-buckets': '3' }, folderOf(warehouse)];
    const first = await openSink(warehouse, properties);
    await first.checkpoint(items(0, 50));
    expect(await checkHashIndexes(table)).toEqual([20, 20, 10]);
    await first.close();
    await (await openSink(warehouse, {}, first.state)).checkpoint(items(0, 100, 'new'));
    expect(await checkHashIndexes(table)).toHaveLength(3);
    expect((await tableRows(table)).map(({ name }) => name)).toEqual(Array(100).fill('new'));
  });

  test('a lost index file is made again from the keys', async () => {
    const warehouse = tempFolder();
    const [first, table] = [await openSink(warehouse, DYNAMIC), folderOf(warehouse)];
    await first.checkpoint(items(0, 50));
    await first.close();
    fs.rmSync(path.join(table, 'index'), { recursive: true });
    await (await openSink(warehouse, {}, first.state)).checkpoint(items(5, 50, 'new'));
    expect(await checkHashIndexes(table)).toEqual([20, 20, 10]);
    expect(await tableRows(table)).toHaveLength(50);
  });

  test('take no bucket-key', async () => {
    await expect(openSink(tempFolder(), { ...DYNAMIC, 'bucket-key': 'id' })).rejects.toThrow(
      /needs a fixed number of buckets/,
    );
  });
});

describe('deletion vectors', () => {
  test('a row that is deleted while its file is being merged stays deleted', async () => {
    const warehouse = tempFolder();
    const [sink, table] = [await openSink(warehouse, { ...VECTORS, bucket: '1' }), folderOf(warehouse)];
    await sink.checkpoint(items(0, 100));
    await sink.checkpoint(items(0, 5, 'new'));
    await sink.settle();
    const { folder, reader } = await openTable(table);
    class OvertakenThreads extends Threads {
      override async rewrite(...args: Parameters<Threads['rewrite']>) {
        const rewritten = await super.rewrite(...args);
        await sink.checkpoint(removal(2), removal(50));
        return rewritten;
      }
    }
    const compactor = new Compactor(folder, 'other', recordingLog(), new OvertakenThreads());
    const full = {
      left: new Set((await compactor.shards()).keys()),
      choose: (_, files) => files,
      isPurge: false,
    };
    expect(await compactor.round(await settingsForCommand(folder, reader.schema), NEVER, full)).toBe(
      'committed',
    );
    const ids = (await unmergedRows(table)).map(({ id }) => id);
    expect(ids).toEqual([...Array(100).keys()].filter((id) => id !== 2 && id !== 50));
  });

  test('a purge ends although a commit comes during each of its merges', async () => {
    const warehouse = tempFolder();
    const [sink, table] = [await openSink(warehouse, { ...VECTORS, bucket: '2' }), folderOf(warehouse)];
    await sink.checkpoint(items(0, 100));
    const { folder, reader } = await openTable(table);
    await folder.store.write(PURGE_LEASE, Buffer.alloc(0));
    for (let round = 0; round < 6; round++)
      await sink.checkpoint(items(10 * round, 10 * round + 20, `round ${round}`));
    let merges = 0;
    class OvertakenThreads extends Threads {
      override async rewrite(...args: Parameters<Threads['rewrite']>) {
        await sink.checkpoint(items(200, 210, `merge ${++merges}`));
        return super.rewrite(...args);
      }
    }
    const compactor = new Compactor(folder, 'other', recordingLog(), new OvertakenThreads());
    await compactForPurge(compactor, await settingsForCommand(folder, reader.schema), NEVER);
    const stored = [];
    for await (const { rows } of reader.files.oneByOne((await openTable(table)).files))
      stored.push(...rows.columns[0].words.subarray(0, rows.length));
    expect(stored.filter((id) => id < 100)).toHaveLength(100);
    expect(await unmergedRows(table)).toHaveLength(110);
  });

  test('a damaged one is named, and no deleted row comes back', async () => {
    const warehouse = tempFolder();
    const [sink, table] = [await openSink(warehouse, { ...VECTORS, bucket: '1' }), folderOf(warehouse)];
    await sink.checkpoint(items(0, 10));
    await sink.checkpoint(removal(3));
    const file = path.join(table, 'index', fs.readdirSync(path.join(table, 'index'))[0]);
    const bytes = fs.readFileSync(file);
    bytes[bytes.length - 6] ^= 1;
    fs.writeFileSync(file, bytes);
    await expect(tableRows(table)).rejects.toThrow(
      `${file} is damaged (a deletion vector does not match its checksum)`,
    );
  });
});

test('a lookup changelog has the old values that upserts and deletions by key lack', async () => {
  const warehouse = tempFolder();
  const sink = await openSink(warehouse, { ...LOOKUP, bucket: '1' });
  await sink.checkpoint(item(1, 'a'), item(2, 'b'));
  await sink.checkpoint(item(1, 'x'), item(1, 'c'), removal(2), removal(3));
  await sink.checkpoint({ kind: 'truncate', table: ITEMS }, item(2, 'd'));
  const changes = (await tableChangelog(folderOf(warehouse))).map(
    ({ kind, row }) => `${kind} ${row.id} ${row.name}`,
  );
  expect(changes).toEqual(['+I 1 a', '+I 2 b', '-U 1 a', '+U 1 c', '-D 2 b', '-D 1 c', '+I 2 d']);
});

test.each([
  ['none', undefined],
  ['counts', [null, null]],
  ['truncate(3)', ['ada', 'adb']],
  ['Full', ['ada.lovelace@example.com', 'ada.lovelace@example.com']],
])(
  'metadata.stats-mode %s decides what manifests say of values, also after a merge',
  async (mode, bounds) => {
    const warehouse = tempFolder();
    const [sink, table] = [
      await openSink(warehouse, { bucket: '1', 'metadata.stats-mode': mode }),
      folderOf(warehouse),
    ];
    await sink.checkpoint(item(1, 'ada.lovelace@example.com'));
    await sink.checkpoint(item(1, 'ada.lovelace@example.com'));
    const before = await openTable(table);
    await compactTable(before.folder, before.reader.schema, NEVER, recordingLog());
    for (const { _FILE } of [...before.files, ...(await openTable(table)).files]) {
      const { _MIN_VALUES, _MAX_VALUES, _NULL_COUNTS } = _FILE._VALUE_STATS;
      const types = ITEMS.columns.map(({ type }) => type);
      expect([_FILE._VALUE_STATS_COLS, _NULL_COUNTS]).toEqual(bounds ? [null, [0n, 0n]] : [[], []]);
      if (bounds)
        expect(
          [_MIN_VALUES, _MAX_VALUES].map((row) => decodeStoredRow(row, types)[1]?.toString() ?? null),
        ).toEqual(bounds);
    }
  },
);
