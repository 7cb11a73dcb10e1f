import fs from 'node:fs';
import path from 'node:path';
import { crc32 } from 'node:zlib';
import { parquetMetadata } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { describe, expect, test } from 'vitest';
import type { WriteOptions } from '../../../src/connectors/files/write/options.ts';
import type { ParquetType } from '../../../src/formats/parquet/record-types.ts';
import { files } from '../../../src/index.ts';
import { contractContext } from '../../../src/testing/contract-support.ts';
import { failureOf, range } from '../../support/engine.ts';
import { scaled } from '../../support/scale.ts';
import { tempFolder } from '../../support/workspace.ts';
import { partsOf, recordsOf, writeAll } from './parts.ts';

const AT = new Date('2026-03-01T09:00:00Z');

/** The failure of a writer, without the cost of a job. */
function refusalOf(records: unknown[], options: WriteOptions<unknown>) {
  const context = {
    ...contractContext(),
    stateId: 'abcdef01',
    attempt: 1,
    receipt: undefined,
    published: () => 0,
  };
  return failureOf(async () => (await files.write(tempFolder(), options).openWriter(context)).write(records));
}

async function csvOf(records: unknown[], options: object = {}) {
  const out = await writeAll(records, { format: 'csv', ...options });
  return fs.readFileSync(
    path.join(
      out,
      fs.readdirSync(out).find((name) => name.endsWith('.csv'))!,
    ),
    'utf8',
  );
}

describe('CSV', () => {
  test('each kind of value has its form', async () => {
    const forms: [unknown, string][] = [
      ['a,"b"\n', '"a,""b""\n"'],
      ['a\rb', '"a\rb"'],
      ['=1', '=1'],
      ['', '""'],
      [null, ''],
      [undefined, ''],
      [-1.5, '-1.5'],
      [0, '0'],
      [NaN, 'NaN'],
      [2n ** 64n, '18446744073709551616'],
      [false, 'false'],
      [AT, '2026-03-01T09:00:00.000Z'],
      [Buffer.from('hi'), 'aGk='],
      [{ a: [1n] }, '"{""a"":[1]}"'],
    ];
    const lines = forms.map(([, field], id) => `${id},${field}\n`);
    expect(await csvOf(forms.map(([value], id) => ({ id, value })))).toBe(`id,value\n${lines.join('')}`);
  });

  test('columns give the order, and what a record lacks is empty', async () => {
    const options = { columns: ['b', 'constructor', 'a'], delimiter: '\t' };
    expect(await csvOf([{ a: 1, b: 'x,y' }], options)).toBe('b\tconstructor\ta\nx,y\t\t1\n');
    expect(await csvOf([{ a: null }])).toBe('a\n""\n');
  });

  test('for spreadsheets, formulas are text and negative numbers are numbers', async () => {
    const records = ['=1+1', '+1', '-1', '@a', '\t=1', -1, -2n, -Infinity, 'é'].map((value) => ({
      '=h': value,
    }));
    expect(await csvOf(records, { spreadsheet: true })).toBe(
      "\uFEFF'=h\n'=1+1\n'+1\n'-1\n'@a\n'\t=1\n-1\n-2\n'-Infinity\né\n",
    );
  });

  test.each<[unknown, RegExp]>([
    [{ a: 1, b: 2 }, /field 'b', which is not among the columns \[ 'a' \]. Give every column/],
    [7, /a record is 7, and a row needs an object/],
    [[1], /a row needs an object/],
    [{ a: new Map() }, /field "a" of a record is a Map/],
    [{ a: new Date(NaN) }, /field "a" of a record is an invalid Date/],
    [{ a: () => 1 }, /field "a" of a record is a function/],
    [{ a: '\ud83d' }, /half of a character/],
  ])('refuses %o', async (record, message) => {
    expect(await refusalOf([{ a: 1 }, record], { format: 'csv' })).toMatchObject({
      kind: 'data',
      message: expect.stringMatching(message),
    });
  });

  test('a later run keeps the inferred columns, until others are given', async () => {
    const where = { out: tempFolder(), state: tempFolder() };
    const records = [{ a: 1, b: 2 }, { b: 3 }, { c: 4 }];
    for (const count of [1, 2]) await writeAll(records.slice(0, count), { format: 'csv' }, where);
    expect((await failureOf(writeAll(records, { format: 'csv' }, where))).message).toMatch(/field 'c'/);
    await writeAll(records, { format: 'csv', columns: ['c'] }, where);
    expect((await partsOf(where.out)).map(({ file }) => String(file))).toEqual([
      'a,b\n1,2\n',
      'a,b\n,3\n',
      'c\n4\n',
    ]);
  });
});

describe('Parquet', () => {
  test('every page has its checksum', async () => {
    const written = range(300).map((id) => ({ id, kind: `kind ${id % 3}`, note: `note ${id}` }));
    const [{ file, records }] = await partsOf(await writeAll(written, { format: 'parquet' }));
    expect(records).toEqual(written);
    const bytes = new Uint8Array(file);
    const reader = { view: new DataView(bytes.buffer), offset: 4 };
    const kinds = new Set<string>();
    while (reader.offset < bytes.length - 8 - parquetMetadata(bytes).metadata_length) {
      const { type, crc, compressed_page_size: size } = parquetHeader(reader);
      expect(crc).toBe(crc32(bytes.subarray(reader.offset, (reader.offset += size))) | 0);
      kinds.add(type);
    }
    expect(kinds).toContain('DICTIONARY_PAGE');
  });

  test('infers types, from a later record where the first has null', async () => {
    const full = {
      text: 'é😀',
      flag: true,
      real: 1,
      long: 2n ** 62n + 1n,
      at: AT,
      bytes: Uint8Array.of(255),
      nested: { a: [1] },
    };
    const empty = Object.fromEntries(Object.keys(full).map((name) => [name, null]));
    const [{ file, records }] = await partsOf(
      await writeAll([empty, full, { real: 0.1, long: 3 }], { format: 'parquet' }),
    );
    expect(records).toEqual([empty, { ...full, nested: '{"a":[1]}' }, { ...empty, real: 0.1, long: 3n }]);
    expect(parquetMetadata(new Uint8Array(file).buffer).row_groups[0].columns[0].meta_data!.codec).toBe(
      'SNAPPY',
    );
    expect((await refusalOf([empty], { format: 'parquet' })).message).toMatch(
      /"text" has no value.*columns option/,
    );
  });

  const write = (type: ParquetType, values: unknown[]) =>
    writeAll(
      values.map((value) => ({ value })),
      { format: 'parquet', columns: { value: type } },
    );

  test.each<[ParquetType, unknown[], unknown[]]>([
    ['int32', [-(2 ** 31), 5n], [-(2 ** 31), 5]],
    ['int64', [-(2n ** 63n), 7], [-(2n ** 63n), 7n]],
    ['double', [NaN, -Infinity, 3n], [NaN, -Infinity, 3]],
    ['timestamp', [AT.getTime(), new Date(-1)], [AT, new Date(-1)]],
    ['date', ['1969-12-31', new Date(0)], [new Date('1969-12-31'), new Date(0)]],
    ['decimal(5,2)', ['-1.500', 2.25, 999n, '1e2'], [-1.5, 2.25, 999, 100]],
    ['json', ['a', 1n], ['"a"', '1']],
  ])('a declared %s takes %o', async (type, values, read) => {
    expect(await recordsOf(await write(type, values))).toEqual(read.map((value) => ({ value })));
  });

  test.each<[ParquetType, unknown]>([
    ['int32', 2 ** 31],
    ['int64', 1.5],
    ['int64', 2 ** 53],
    ['int64', 2n ** 63n],
    ['double', 2n ** 53n + 1n],
    ['string', 1],
    ['boolean', 0],
    ['bytes', 'a'],
    ['timestamp', new Date(NaN)],
    ['date', '2026-02-30'],
    ['date', AT],
    ['decimal(5,2)', 0.1 + 0.2],
    ['decimal(5,2)', '1000'],
  ])('a %s refuses %o', async (type, value) => {
    const { kind, message } = await refusalOf([{ value }], { format: 'parquet', columns: { value: type } });
    expect(kind).toBe('data');
    expect(message).toContain(`and its column of type ${type} takes`);
  });
});

describe('partitions', () => {
  test('any text stays one folder inside the target', async () => {
    const long = 'é/'.repeat(200);
    const folders = new Map<string | number | null, unknown>([
      ['..', 'k=%2E%2E'],
      ['../../x', 'k=%2E.%2F..%2Fx'],
      ['/a\\b:\0=%', 'k=%2Fa%5Cb%3A%00%3D%25'],
      ['.hidden', 'k=%2Ehidden'],
      ['NULL', 'k=NULL'],
      ['Zürich', 'k=Zürich'],
      [-1.5, 'k=-1.5'],
      ['', 'k=__HIVE_DEFAULT_PARTITION__'],
      [null, 'k=__HIVE_DEFAULT_PARTITION__'],
      ['__HIVE_DEFAULT_PARTITION__', 'k=%5F_HIVE_DEFAULT_PARTITION__'],
      [`${long}a`, expect.stringMatching(/^k=(é%2F)+é?~[\da-f]{16}$/)],
      [`${long}b`, expect.stringMatching(/^k=(é%2F)+é?~[\da-f]{16}$/)],
    ]);
    const out = await writeAll([...folders.keys()], { partitionBy: (k) => ({ k }) });
    const parts = await partsOf(out);
    expect(
      new Map(parts.flatMap(({ folder, records }) => records.map((record) => [record, folder]))),
    ).toEqual(folders);
    expect(parts).toHaveLength(folders.size - 1);
    expect(fs.readdirSync(path.dirname(out))).toEqual(['out']);
  });

  test('folders that differ only in case get parts of different names', async () => {
    const parts = await partsOf(await writeAll(['a', 'A'], { partitionBy: (k) => ({ k, level: 2 }) }));
    expect(parts.map(({ folder }) => folder)).toEqual(['k=A/level=2', 'k=a/level=2']);
    expect(new Set(parts.map(({ key }) => key.toLowerCase())).size).toBe(2);
  });

  test.each<[() => unknown, RegExp]>([
    [() => 'day', /partitionBy returned 'day'. Return an object/],
    [() => ({ '../a': 1 }), /partitionBy gave the name '..\/a'/],
    [() => ({ day: AT }), /for 'day'.*toISOString/],
    [() => Object.fromEntries(range(4).map((n) => [`k${n}`, 'x'.repeat(170)])), /path of over 600 bytes/],
    [() => JSON.parse('{'), /partitionBy failed on 1: /],
  ])('refuses %s', async (partitionBy, message) => {
    expect((await refusalOf([1], { partitionBy } as never)).message).toMatch(message);
  });

  test.skipIf(!fs.existsSync('/proc/self/fd'))('many of them keep few files open', async () => {
    const count = scaled(150, 5000);
    const openFiles = () => fs.readdirSync('/proc/self/fd').length;
    const before = openFiles();
    let most = 0;
    const watch = setInterval(() => (most = Math.max(most, openFiles())), 2);
    const options = { roll: { age: '1h' }, partitionBy: (n: number) => ({ k: n % count }) };
    const out = await writeAll(range(3 * count), options, { checkpointInterval: 2 }).finally(() =>
      clearInterval(watch),
    );
    expect(most - before).toBeLessThan(140);
    expect((await partsOf(out)).map(({ records }) => records.length)).toEqual(range(count).map(() => 3));
  });
});

test.each<[unknown, unknown, RegExp]>([
  ['', {}, /needs a folder/],
  [{}, {}, /or a writable stream/],
  ['gs://user:secret@bucket', {}, /^A location at gs:\/\/ is not supported/],
  ['out', 'csv', /second argument of files.write\(\) is 'csv'/],
  ['out', { format: 'xml' }, /Give 'jsonl', 'csv' or 'parquet'/],
  ['out', { delimiter: ';' }, /format jsonl has no option delimiter/],
  ['out', { format: 'parquet', gzip: true }, /format parquet has no option gzip/],
  ['out', { gzip: 'yes' }, /gzip .* is not a boolean. Give true or false/],
  ['out', { format: 'csv', delimiter: '"' }, /delimiter .* is '"'. Give one character/],
  ['out', { format: 'csv', columns: ['a', 'a'] }, /different names/],
  ['out', { format: 'parquet', columns: ['a'] }, /the type of each/],
  ['out', { format: 'parquet', columns: { a: 'decimal(39,0)' } }, /column "a" .* Give one of the types/],
  ['out', { roll: {} }, /a size, an age or both/],
  ['out', { roll: { time: '1m' } }, /no option time/],
  ['out', { roll: { size: 'big' } }, /roll.size of files.write\(\) is "big"/],
  ['out', { partitionBy: 'day' }, /Give a function/],
  ['out', { s3: {} }, /not on S3/],
  ['-', { format: 'parquet' }, /cannot use Parquet on a stream/],
  ['-', { roll: { age: '1m' } }, /cannot use roll on a stream/],
])('files.write(%o, %o) is refused', (target, options, message) => {
  expect(() => files.write(target as string, options as WriteOptions<unknown>)).toThrow(message);
});
