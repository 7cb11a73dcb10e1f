import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { parquetMetadata } from 'hyparquet';
import { ByteWriter } from 'hyparquet-writer';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { expect, test } from 'vitest';
import { BadFile, TableFolder } from '../../../src/connectors/paimon/format/table-folder.ts';
import { readFooter } from '../../../src/formats/parquet/footer.ts';
import { TableFiles } from '../../../src/connectors/paimon/read/table-files.ts';
import { compactTable } from '../../../src/connectors/paimon/upkeep/full-compaction.ts';
import { LocalStore } from '../../../src/storage/local-store.ts';
import type { ByteRange } from '../../../src/storage/object-store.ts';
import { tableRows } from '../../support/paimon.ts';
import { besideSecondReader, PAIMON_CHECK } from '../../support/second-reader.ts';
import { dice, scaled } from '../../support/scale.ts';
import { recordingLog, tempFolder } from '../../support/workspace.ts';
import { filesIn, open } from './upkeep/support.ts';
import { batchOf, checkedWarehouse, folderOf, ITEMS, openSink, tableOf } from './harness.ts';

const DATA_FILES = /\.parquet$/;
const MIXED = tableOf('mixed', [
  ['id', { name: 'INT' }],
  ['name', { name: 'STRING' }],
  ['price', { name: 'DECIMAL', precision: 20, scale: 2 }],
  ['score', { name: 'DOUBLE' }],
  ['flag', { name: 'BOOLEAN' }],
  ['tags', { name: 'ARRAY<STRING>' }],
]);

/** Gives other bytes for one file. */
class OverlaidStore extends LocalStore {
  constructor(
    table: string,
    private readonly key: string,
    private readonly bytes: Buffer,
  ) {
    super(table);
  }

  override async read(key: string, range?: ByteRange) {
    return key === this.key ? this.bytes.subarray(range?.start, range?.end) : super.read(key, range);
  }
}

function flipped(bytes: Buffer, bit: number) {
  const copy = Buffer.from(bytes);
  copy[bit >> 3] ^= 1 << (bit & 7);
  return copy;
}

/** A seeded sample of a file's bits, and in the soak all of them. */
function bitsOf({ length }: Buffer) {
  const roll = dice();
  const step = scaled(Math.ceil(length / 50), 1);
  return Array.from({ length: Math.floor((8 * length) / step) }, (_, index) => index * step + roll(step));
}

async function mixedTable() {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse, { bucket: '1' });
  const rowOf = (id: number) =>
    ['+I', id, id % 5 ? `name ${id}` : null, BigInt(id * 150), id / 7, id % 2, [`tag ${id}`]] as const;
  await sink.checkpoint(batchOf(MIXED, [...Array(40).keys()].map(rowOf) as Parameters<typeof batchOf>[1]));
  await sink.settle();
  return folderOf(warehouse, MIXED);
}

/** All that a read gives, also before it fails. */
async function valuesRead(folder: TableFolder, files: Awaited<ReturnType<typeof describeFiles>>) {
  const values: unknown[] = [];
  try {
    for await (const { rows, sequences } of new TableFiles(folder, files.schema).oneByOne(files.entries)) {
      for (const [row, sequence] of sequences.entries())
        values.push([sequence, ...rows.vectors.map((vector) => vector.get(row))]);
    }
    return { values };
  } catch (error) {
    return { values, error };
  }
}

async function describeFiles(folder: TableFolder) {
  const [schema, snapshot] = [await folder.latestSchema(), await folder.latestSnapshot()];
  return { schema: schema!, entries: await folder.liveFiles(snapshot!) };
}

test('a data file with a flipped bit gives the right rows or an error that names it', async () => {
  const table = await mixedTable();
  const [key] = filesIn(table, DATA_FILES);
  const bytes = fs.readFileSync(path.join(table, key));
  const files = await describeFiles(open(table));
  const right = (await valuesRead(open(table), files)).values;
  expect(right).toHaveLength(40);
  let noticed = 0;
  for (const bit of bitsOf(bytes)) {
    const folder = new TableFolder(new OverlaidStore(table, key, flipped(bytes, bit)));
    const { values, error } = await valuesRead(folder, files);
    expect(isDeepStrictEqual(values, error ? right.slice(0, values.length) : right), `bit ${bit}`).toBe(true);
    if (!error) continue;
    noticed++;
    expect(error).toBeInstanceOf(BadFile);
    expect((error as BadFile).fault).toContain(`${key} is damaged`);
  }
  // The rest are in the copy of the key, which no read needs.
  expect(noticed).toBeGreaterThan(0.9 * bitsOf(bytes).length);
});

test.each([
  ['manifest', /manifest-(?!list)/],
  ['manifest list', /manifest-list/],
])('a %s with a flipped bit gives the right entries or an error that names it', async (_, pattern) => {
  const table = await mixedTable();
  const entriesOf = (folder: TableFolder, key: string) => folder.manifestList(path.basename(key));
  for (const key of filesIn(table, pattern)) {
    const bytes = fs.readFileSync(path.join(table, key));
    const right = await entriesOf(open(table), key);
    for (const bit of bitsOf(bytes)) {
      const folder = new TableFolder(new OverlaidStore(table, key, flipped(bytes, bit)));
      const outcome = await entriesOf(folder, key).catch((error: unknown) => error);
      if (outcome instanceof BadFile) expect(outcome.fault).toContain(`${key} is damaged`);
      else expect(outcome, `bit ${bit}`).toEqual(right);
    }
  }
});

/** Two files whose keys are apart. With 20,000 rows each, they are large enough to be joined without decoding. */
async function twoFiles(rowCount: number) {
  const warehouse = tempFolder();
  const sink = await openSink(warehouse, { bucket: '1' });
  for (const first of [0, rowCount]) {
    const ids = Array.from({ length: rowCount }, (_, row) => first + row);
    await sink.checkpoint(
      batchOf(
        ITEMS,
        ids.map((id) => ['+I', id, randomBytes(32).toString('hex')]),
      ),
    );
  }
  await sink.settle();
  return folderOf(warehouse);
}

const compact = async (table: string) =>
  compactTable(
    open(table),
    (await open(table).latestSchema())!,
    new AbortController().signal,
    recordingLog(),
  );

const footerOf = (bytes: Buffer) =>
  readFooter(async (start, end) => bytes.subarray(start, end), bytes.length);

test.each([
  ['merges rows', 100, 1],
  ['joins row groups', 20_000, 2],
])('a compaction that %s stops at damage, and writes checksums', async (_, rowCount, rowGroups) => {
  const table = await twoFiles(rowCount);
  const inputs = filesIn(table, DATA_FILES);
  const file = path.join(table, inputs[1]);
  const bytes = fs.readFileSync(file);
  const { start, metadata } = await footerOf(bytes);
  const header = Number(metadata.row_groups[0].columns.at(-1)!.meta_data!.data_page_offset) + 3;
  for (const byte of [header, start - 100, start + 100]) {
    fs.writeFileSync(file, flipped(bytes, 8 * byte));
    await expect(compact(table)).rejects.toThrow(new RegExp(`${inputs[1]} is damaged .*checksum`));
    expect(filesIn(table, DATA_FILES)).toEqual(inputs);
  }
  fs.writeFileSync(file, bytes);
  const rows = JSON.stringify(await tableRows(table));
  await compact(table);
  const result = path.join(
    table,
    filesIn(table, DATA_FILES).find((key) => !inputs.includes(key))!,
  );
  const footer = await footerOf(fs.readFileSync(result));
  expect([footer.hasChecksum, footer.metadata.row_groups.length]).toEqual([true, rowGroups]);
  expect(JSON.stringify(await tableRows(table)) === rows).toBe(true);
  if (!PAIMON_CHECK) return;
  const script =
    'import sys, pyarrow.parquet as p; p.read_table(sys.argv[1], page_checksum_verification=True)';
  const readWithArrow = () =>
    execFileSync(besideSecondReader('python'), ['-c', script, result], { stdio: 'pipe' });
  readWithArrow();
  fs.writeFileSync(result, flipped(fs.readFileSync(result), 8 * (footer.start - 100)));
  expect(readWithArrow).toThrow('CRC checksum verification failed');
});

test("the page checksums of another writer's file are checked too", async () => {
  const table = await mixedTable();
  const [key] = filesIn(table, DATA_FILES);
  const ours = fs.readFileSync(path.join(table, key));
  const { start } = await footerOf(ours);
  const footer = new ByteWriter();
  const metadata = { ...parquetMetadata(ours), created_by: 'another', key_value_metadata: undefined };
  for (const { meta_data } of metadata.row_groups[0].columns) meta_data!.statistics = undefined;
  writeMetadata(footer, metadata as Parameters<typeof writeMetadata>[1]);
  const padding = Buffer.alloc(ours.length - start - footer.offset - 4);
  const bytes = Buffer.concat([ours.subarray(0, start), padding, footer.getBytes(), Buffer.from('PAR1')]);
  const rowsOf = (content: Buffer) => tableRows(new TableFolder(new OverlaidStore(table, key, content)));
  expect(await rowsOf(bytes)).toEqual(await tableRows(table));
  await expect(rowsOf(flipped(bytes, 8 * (start - 1)))).rejects.toThrow(
    'a page of column tags does not match',
  );
});
