import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { z } from 'zod';
import type { ReadOptions } from '../../../src/connectors/files/read/options.ts';
import { defineJob, files } from '../../../src/index.ts';
import { checkSource } from '../../../src/testing/index.ts';
import { failureOf, jsonLines, memorySink, range, run, start } from '../../support/engine.ts';
import { describeWithS3 } from '../../support/s3.ts';
import { scaled } from '../../support/scale.ts';
import { tempFolder, until } from '../../support/workspace.ts';
import { inPieces, inputs, readAll, utf16be } from './reading.ts';

const RECORDS = range(scaled(12, 120)).map((n) => ({ note: `é\r\n${n}`, n: n === 0 ? 0.5 : 1000 + n }));
const LONG = 'x'.repeat(700);
const JSONL = `${jsonLines(RECORDS.slice(0, 5))}{bad\r\n\n${LONG}\n${jsonLines(RECORDS.slice(5))}`;
const ROWS = RECORDS.map(({ note, n }) => `"${note}";${n.toLocaleString('de')}\r\n`);
const CSV = `Title\r\nnote;n\r\n${ROWS.slice(0, 5).join('')}short\r\n;\r\n${LONG}\r\n${ROWS.slice(5).join('')}`;
const LIMIT = { maxRecordSize: 200 };
const MIXED = { 'in/a.jsonl': JSONL, 'in/b.csv.gz': gzipSync(CSV), 'in/c.csv': '' };
const members = (text: string) => Buffer.concat([gzipSync(text.slice(0, 40)), gzipSync(text.slice(40))]);

test.each<[string, Record<string, string | Buffer>, ReadOptions?]>([
  ['JSON Lines', { 'in/a.jsonl': JSONL }],
  ['CSV', { 'in/a.csv': CSV }],
  [
    'TSV with a schema',
    { 'in/a.tsv': CSV.replaceAll(';', '\t') },
    { schema: z.object({ note: z.string(), n: z.number() }) } as ReadOptions,
  ],
  ['Windows-1252', { 'in/a.csv': Buffer.from(CSV, 'latin1') }, { encoding: 'cp1252' }],
  ['UTF-16', { 'in/a.csv': Buffer.from(`\ufeff${CSV}`, 'utf16le'), 'in/b.jsonl': utf16be(`\ufeff${JSONL}`) }],
  ['gzip', { 'in/a.csv.gz': members(CSV), 'in/b.jsonl.gz': members(JSONL) }],
  ['a glob of several formats', MIXED],
  ['a watched glob', MIXED, { watch: true }],
])('%s keeps the contract', async (_, contents, options) => {
  const { at } = inputs(contents);
  const filled = Object.values(contents).filter((content) => content.length > 0);
  const { resumes } = await checkSource({
    source: () => files.read(at('in/*'), { ...LIMIT, ...options }),
    records: filled.flatMap(() => RECORDS),
    deadLetters: 2 * filled.length,
  });
  expect(resumes).toBeGreaterThan(5);
});

test('a stream keeps the contract', async () => {
  const source = () => files.read(inPieces(gzipSync(CSV), [7]), { ...LIMIT, format: 'csv' });
  await checkSource({ source, records: RECORDS, deadLetters: 2 });
});

describeWithS3('on S3', (server) => {
  async function bucketWith(contents: Record<string, string | Buffer>) {
    const bucket = await server().newBucket();
    const put = (key: string, content: string | Buffer) =>
      server().open(bucket).write(key, Buffer.from(content));
    for (const [key, content] of Object.entries(contents)) await put(key, content);
    return { bucket, put, s3: server().options };
  }

  test.each([
    ['in/*', false],
    ['in', true],
  ])('%s keeps the contract', async (pattern, watch) => {
    const { bucket, s3 } = await bucketWith({
      ...MIXED,
      'in/.hidden.csv': 'x',
      'in/sub/d.csv': 'x',
      'in2.csv': 'x',
    });
    await checkSource({
      source: () => files.read(`${bucket}/${pattern}`, { ...LIMIT, s3, watch }),
      records: [...RECORDS, ...RECORDS],
      deadLetters: 4,
      maxResumes: scaled(6, 50),
    });
  });

  test('a later run reads what is new, and refuses an object that has changed', async () => {
    const { bucket, put, s3 } = await bucketWith({ 'a [1].jsonl': jsonLines(range(200_000)) });
    const { read } = inputs({});
    expect(await read(`${bucket}/a [1].jsonl`, { s3 })).toEqual(range(200_000));
    await put('b/c.jsonl', '1\n');
    expect(await read(`${bucket}/**/*.jsonl`, { s3 })).toEqual([1]);
    await put('b/c.jsonl', '2\n');
    expect((await failureOf(read(`${bucket}/**/*.jsonl`, { s3 }))).message).toContain(
      `${bucket}/b/c.jsonl has changed`,
    );
    await expect(readAll(files.read(`${bucket}/*.csv`, { s3 }))).rejects.toThrow(/no file matches/);
  });

  test('two versions of an object are never mixed', async () => {
    const { bucket, put, s3 } = await bucketWith({ 'a.jsonl': '1\n'.repeat(1_000_000) });
    const seen = new Set<unknown>();
    const write = async (records: readonly unknown[]) => {
      if (seen.size === 0) await put('a.jsonl', '2\n'.repeat(1_000_000));
      for (const record of records) seen.add(record);
    };
    const job = defineJob('j', (job) =>
      job.from('in', files.read(`${bucket}/a.jsonl`, { s3 })).to('out', { openWriter: () => ({ write }) }),
    );
    expect((await failureOf(run(job, { retries: 0 }))).message).toContain('was replaced or removed while');
    expect([...seen]).toEqual([1]);
  });

  test('a watched prefix gives objects as they come, to their last line', async () => {
    const { bucket, put, s3 } = await bucketWith({});
    const sink = memorySink();
    const source = files.read(`${bucket}/in/`, { s3, watch: { interval: 5 } });
    const { log, result } = start(
      defineJob('j', (job) => job.from('in', source).to('out', sink)),
      { state: tempFolder() },
    );
    await until('it waits', () => log.lines.join().includes('Waiting for one'));
    await put('in/a.csv', 'n\n1');
    await until('it is read', () => sink.published().length === 1);
    await put('in/a.csv', 'n\n2');
    expect((await failureOf(result)).message).toContain('has changed');
  });
});
