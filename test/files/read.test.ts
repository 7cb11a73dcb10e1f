import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineJob, files } from '../../src/index.ts';
import { failureOf, jsonLines, project, range, run } from '../engine/harness.ts';
import { seeded } from '../support/scale.ts';

/** Files, and a job that reads them. Each `read` resumes from the last, and gives only what is new. */
function inputs(contents: Record<string, string | Uint8Array>) {
  const folder = project(contents, { installed: false });
  const at = (name: string) => path.join(folder, name);
  const read = async (pathOrGlob = at(Object.keys(contents)[0])) => {
    const batches: (readonly unknown[])[] = [];
    const sink = {
      openWriter: () => ({ write: (records: readonly unknown[]) => void batches.push(records) }),
    };
    await run(
      defineJob('j', (job) => job.from('in', files.read(pathOrGlob)).to('out', sink)),
      { state: at('state') },
    );
    return batches.flat();
  };
  return { at, read };
}

test.each([
  ['a byte order mark', '\ufeff{"a":1}\n"é"\n'],
  ['CRLF', '{"a":1}\r\n"é"\r\n'],
  ['blank lines', '\n{"a":1}\n \t\n\r\n"é"\n\n'],
  ['no final line feed', '{"a":1}\n"é"'],
  ['two files joined with their byte order marks', '\ufeff{"a":1}\n\ufeff"é"\n'],
])('reads %s', async (_, content) => {
  expect(await inputs({ 'in.jsonl': content }).read()).toEqual([{ a: 1 }, 'é']);
});

test('any lines, with any endings and across read blocks and restarts, arrive once and in order', async () => {
  // Up to 400 kB of four-byte characters, so that blocks end inside lines and inside characters.
  const long = fc.noBias(fc.nat(100_000)).map((length) => '😀'.repeat(length));
  const record = fc.oneof(long, fc.integer(), fc.dictionary(fc.string(), fc.string({ unit: 'binary' })));
  const line = fc.tuple(record, fc.constantFrom('\n', '\r\n', '\n\n', ' \n\t\r\n'));
  const property = fc.asyncProperty(
    fc.array(fc.array(line, { maxLength: 6 }), { maxLength: 3 }),
    async (parts) => {
      const { at, read } = inputs({ 'in.jsonl': '' });
      for (const lines of parts) {
        fs.appendFileSync(at('in.jsonl'), lines.map(([value, end]) => JSON.stringify(value) + end).join(''));
        expect(await read()).toEqual(lines.map(([value]) => value));
      }
    },
  );
  await fc.assert(property, seeded(20));
});

test('a glob is read in the order of names, without hidden files, and a later run reads only what is new', async () => {
  const { at, read } = inputs({
    'b.jsonl': '2',
    'a.jsonl': '1',
    'e.jsonl': '',
    '.c.jsonl': '0',
    'd.txt': '0',
  });
  expect(await read(at('*.jsonl'))).toEqual([1, 2]);
  fs.writeFileSync(at('0.jsonl'), '3');
  fs.appendFileSync(at('a.jsonl'), `\n${2n ** 64n}`);
  fs.rmSync(at('b.jsonl'));
  expect(await read(at('*.jsonl'))).toEqual([3, 2n ** 64n]);
  expect(await read(at('sub/../a.jsonl'))).toEqual([]);
  expect(await read(path.relative('.', at('*.jsonl')))).toEqual([]);
});

test('a name that looks like a glob is taken literally if the file exists', async () => {
  expect(await inputs({ 'a (2) [x].jsonl': '1' }).read()).toEqual([1]);
});

test('a bad line is named by its number, also after a restart, and can be corrected', async () => {
  const good = `${jsonLines(range(100_000))}\r\n`;
  const { at, read } = inputs({ 'in.jsonl': good });
  await read();
  fs.writeFileSync(at('in.jsonl'), `${good}1\n{"a":\n3\n`);
  const error = await failureOf(read());
  expect(error.kind).toBe('data');
  expect(error.message).toContain(`Source "in": ${at('in.jsonl')}, line 100003, is not JSON`);
  fs.writeFileSync(at('in.jsonl'), `${good}1\n2\n3\n`);
  expect(await read()).toEqual([1, 2, 3]);
});

test.each([
  ['edited', '1\n7\n3\n'],
  ['cut short', '1\n'],
  ['emptied', ''],
])('a file that was %s since it was read is refused', async (_, content) => {
  const { at, read } = inputs({ 'in.jsonl': '1\n2\n' });
  await read();
  fs.writeFileSync(at('in.jsonl'), content);
  expect(await failureOf(read())).toMatchObject({
    kind: 'state',
    message: expect.stringMatching(/has changed within the 4 bytes/),
  });
});

test('a line of 64 MB is read, and a longer one is refused', async () => {
  const lineOf = (megabytes: number) => '2'.padEnd(megabytes * 2 ** 20);
  expect(await inputs({ 'in.jsonl': `1\n${lineOf(64)}\n3` }).read()).toEqual([1, 2, 3]);
  const { message } = await failureOf(inputs({ 'in.jsonl': `1\n${lineOf(65)}\n` }).read());
  expect(message).toMatch(/line 2, is longer than the limit of 64 MB/);
});

test.each([
  ['in.csv', '1\n2\n', /Reading \.csv files.* is not supported/],
  ['in.jsonl.GZ', gzipSync('1\n'), /Reading \.GZ files.* is not supported/],
  ['gzip.jsonl', gzipSync('1\n'), /line 1, is not UTF-8/],
  ['utf16-bom.jsonl', Buffer.from('\ufeff1\n', 'utf16le'), /UTF-16.* is not supported/],
  ['utf16.jsonl', Buffer.from('1\n', 'utf16le'), /UTF-16.* is not supported/],
  ['latin1.jsonl', Buffer.from('1\n"é"\n', 'latin1'), /line 2, is not UTF-8/],
  ['old-mac.jsonl', '{}\r{}\r', /line 1, .*carriage returns/],
  ['pretty.jsonl', '[\n  {},\n  {}\n]\n', /line 1, .*jq -c/],
  ['compact.json', '[{},{}]', /line 1, holds a JSON array.*jq -c/],
])('%s is refused with the cause', async (name, content, message) => {
  expect((await failureOf(inputs({ [name]: content }).read())).message).toMatch(message);
});

test('arrays are records in a .jsonl file, and a .json file may hold JSON Lines', async () => {
  expect(await inputs({ 'in.jsonl': '[1,2]' }).read()).toEqual([[1, 2]]);
  expect(await inputs({ 'in.json': '{}\n{}' }).read()).toEqual([{}, {}]);
});

test.each([
  ['none/*.jsonl', /no file matches .*looking from/],
  ['missing.jsonl', /no file matches/],
  ['in', /is a folder\. Name its files: .*\*\.jsonl/],
])('the path %s is an error, not an empty input', async (name, message) => {
  const { at, read } = inputs({ 'in/a.jsonl': '1' });
  expect(await failureOf(read(at(name)))).toMatchObject({
    kind: 'config',
    message: expect.stringMatching(message),
  });
});
