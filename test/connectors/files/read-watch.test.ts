import fs from 'node:fs';
import path from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { WatchOptions } from '../../../src/connectors/files/read/options.ts';
import { defineJob, files, tumbling } from '../../../src/index.ts';
import { failureOf, jsonLines, memorySink, project, published, range, start } from '../../support/engine.ts';
import { runCli, startCli } from '../../support/cli.ts';
import { dice, scaled, seeded } from '../../support/scale.ts';
import { tempFolder, until } from '../../support/workspace.ts';
import { inputs } from './reading.ts';

function watching(watch: WatchOptions = {}) {
  const folder = tempFolder();
  const sink = memorySink();
  const source = files.read(folder, { watch: { interval: 2, ...watch } });
  const running = start(defineJob('j', (job) => job.from('in', source).to('out', sink)));
  const at = (name: string) => path.join(folder, name);
  const has = (count: number) => until(`${count} records are out`, () => sink.published().length >= count);
  return {
    ...running,
    sink,
    at,
    has,
    append: (name: string, content: string | Buffer) => fs.appendFileSync(at(name), content),
  };
}

test('an empty folder gives new files and appended lines, and never half a line', async () => {
  const { sink, log, has, append } = watching();
  await until('it waits', () => log.lines.join().includes('Waiting for one'));
  append('b.jsonl', '1\n2');
  append('c.jsonl.part', '0\n');
  await has(1);
  append('a.csv', 'x,y\n3,"a\n');
  append('b.jsonl', '2\n');
  await has(2);
  append('a.csv', 'b"\n');
  await has(3);
  expect(sink.published()).toEqual([1, 22, { x: 3, y: 'a\nb' }]);
  expect(log.lines.join()).toContain('c.jsonl.part is not read');
});

test('wholeAfter takes the last line of a file that has come to rest', async () => {
  const { sink, has, append } = watching({ wholeAfter: 30 });
  append('a.jsonl', '1\n2');
  await has(2);
  expect(sink.published()).toEqual([1, 2]);
});

test.each([
  ['edited', (file: string) => fs.writeFileSync(file, '7', { flag: 'r+' })],
  ['emptied', (file: string) => fs.truncateSync(file)],
  ['replaced by a longer one', (file: string) => fs.writeFileSync(file, jsonLines(range(9).reverse()))],
])('a watched file that is %s is an error', async (_, change) => {
  const { at, has, append, result } = watching();
  append('a.jsonl', '1\n2\n');
  await has(2);
  change(at('a.jsonl'));
  expect(await failureOf(result)).toMatchObject({
    kind: 'state',
    message: expect.stringContaining('has changed'),
  });
});

test('a large file goes on from its last megabytes', async () => {
  const { at, has, append, result } = watching();
  append('a.jsonl', `"${'x'.repeat(1000)}"\n`.repeat(4000));
  await has(4000);
  append('a.jsonl', '1\n');
  await has(4001);
  const file = fs.openSync(at('a.jsonl'), 'r+');
  fs.writeSync(file, '2\n3\n', fs.fstatSync(file).size - 2);
  fs.closeSync(file);
  expect((await failureOf(result)).message).toContain('has changed');
});

test('a file that is copied in piece by piece, between runs, is read once and whole', async () => {
  const records = range(30).map((n) => ({ note: `😀\r\n${n}`, n }));
  const csv = `Title\r\nnote;n\r\n${records.map(({ note, n }) => `"${note}";${n}\r\n`).join('')}`;
  const file = fc.constantFrom<[string, Buffer]>(
    ['a.jsonl', Buffer.from(`\ufeff${jsonLines(records)}`)],
    ['a.csv', Buffer.from(`\ufeff${csv}`, 'utf16le')],
    ['a.csv.gz', Buffer.concat([gzipSync(csv.slice(0, 20)), gzipSync(csv.slice(20))])],
  );
  const cuts = fc.array(fc.oneof(fc.nat(30), fc.noBias(fc.nat(900))), { maxLength: 4 });
  const property = fc.asyncProperty(file, cuts, async ([name, bytes], cuts) => {
    const { at, read } = inputs({ [name]: '' });
    const all: unknown[] = [];
    for (const end of [...cuts.sort((a, b) => a - b), Infinity]) {
      fs.writeFileSync(at(name), bytes.subarray(0, end));
      all.push(...(await read(at('a.*'), { watch: true })));
    }
    expect(all).toEqual(records);
  });
  await fc.assert(property, seeded(6));
});

test('a run that catches up says what it has left', async () => {
  const { at } = inputs({ 'a.jsonl': '1\n2' });
  const job = defineJob('j', (job) =>
    job.from('in', files.read(at('a.jsonl'), { watch: true })).to('out', memorySink()),
  );
  const { result, log } = start(job, { untilCaughtUp: true });
  await result;
  expect(log.lines.join()).toMatch(/warning: .*a.jsonl is not read from line 2 on.*wholeAfter/);
});

test('files that overlap in time lose nothing, and finished ones hold no window open', async () => {
  const { at } = inputs({
    'in/a.jsonl': '1\n25\n',
    'in/b.jsonl.gz': gzipSync('2\n26\n'),
    'next/c.jsonl': '27\n45\n',
    'next/d.jsonl': '28\n46\n',
  });
  const [counts, late] = [memorySink<{ start: number; value: number }>(), memorySink()];
  const source = files.read<number>(at('in/**'), { watch: { interval: 2 } });
  start(
    defineJob('j', (job) => {
      const windows = job
        .from('in', source, { time: (ms) => ms })
        .keyBy(() => 0)
        .window(tumbling(10))
        .aggregate('count', { init: () => 0, add: (count) => count + 1 });
      windows.to('counts', counts);
      windows.late.to('late', late);
    }),
  );
  await until('the first window closes', () => counts.published().length === 1);
  fs.renameSync(at('next'), at('in/next'));
  await until('the second closes', () => counts.published().length === 2);
  expect(counts.published()).toMatchObject([
    { start: 0, value: 2 },
    { start: 20, value: 4 },
  ]);
  expect(late.published()).toEqual([]);
});

const jobOf = (from: string) => `import { defineJob, files } from 'tailrace';
  export default defineJob('copy', (job) => job.from('in', ${from}).map(({ n }) => n).to('out', files.write('out')));`;
const sorted = (cwd: string) => (published(cwd, 'out') as number[]).sort((a, b) => a - b);

test('kill -9 while growing files are watched by changing numbers of threads loses and doubles nothing', async () => {
  const roll = dice();
  const cwd = project({ 'job.mjs': jobOf("files.read('in', { watch: { interval: 2 } })"), 'in/.keep': '' });
  const names = ['a.csv', 'b.csv.gz', 'c.csv', 'd.csv'];
  const append = (name: string, text: string) =>
    fs.appendFileSync(path.join(cwd, 'in', name), name.endsWith('.gz') ? gzipSync(text) : text);
  for (const name of names) append(name, 'note;n\n"a');
  let count = 0;
  for (let kills = 0; kills < scaled(2, 30); kills++) {
    const goal = published(cwd, 'out').length + 20 + roll(50);
    const command = startCli(
      ['run', 'job.mjs', '--checkpoint-interval', '5ms', '--parallelism', `${2 - (kills % 2)}`],
      { cwd },
    );
    await command.waitFor('it has got far enough', () => {
      for (const name of names) append(name, `\nb";${count++}\n"a`);
      return published(cwd, 'out').length >= Math.max(goal, count - 40);
    });
    await command.kill('SIGKILL');
  }
  expect(await runCli(['run', 'job.mjs', '--until-caught-up', '--parallelism', '2'], { cwd })).toMatchObject({
    code: 0,
  });
  expect(sorted(cwd)).toEqual(range(count));
});

test('with event time and several threads, a watched folder catches up', async () => {
  const from = "files.read('in', { watch: true }), { time: ({ n }) => n }";
  const cwd = project({ 'job.mjs': jobOf(from), 'in/a.jsonl': '{"n":1}\n', 'in/b.csv': 'n,x\n0,\n' });
  expect(await runCli(['run', 'job.mjs', '--until-caught-up', '--parallelism', '2'], { cwd })).toMatchObject({
    code: 0,
  });
  expect(sorted(cwd)).toEqual([0, 1]);
});

test('standard input is read as it comes, with several threads, and a stop does not wait for its end', async () => {
  const cwd = project({ 'job.mjs': jobOf("files.read('-')") });
  const command = startCli(['run', 'job.mjs', '--checkpoint-interval', '5ms', '--parallelism', '2'], { cwd });
  command.child.stdin.write('{"n":1}\n{"n"');
  await command.waitFor('the record is out', () => sorted(cwd).length === 1);
  expect(await command.kill('SIGTERM')).toMatchObject({ code: 0 });
});
