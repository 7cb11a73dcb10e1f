import fs from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { files } from '../../../src/index.ts';
import { jsonLines, range } from '../../support/engine.ts';
import { inputs, openReader } from './reading.ts';

async function reading(contents: Record<string, string | Buffer>, isWatching: boolean) {
  const { at } = inputs(contents);
  const stopper = new AbortController();
  const reader = await openReader(
    files.read<number>(at('*.jsonl*'), { watch: isWatching && { interval: 2 } }),
    {
      eventTime: true,
      untilCaughtUp: false,
      maxRecords: 1,
      signal: stopper.signal,
    },
  );
  const close = async () => (stopper.abort(), reader.close!());
  onTestFinished(close);
  const idle = new Set<string>();
  const step = async () => {
    const batch = await reader.read();
    if (batch === 'end') return batch;
    if (batch.idle) idle.add(batch.split!);
    else if (batch.caughtUp === false) idle.delete(batch.split!);
    return batch.records;
  };
  const take = async (count: number) => {
    const records: number[] = [];
    for (let some; records.length < count && (some = await step()) !== 'end';) records.push(...some);
    return records;
  };
  const pause = (...names: string[]) => reader.pause!(new Set(names.map(at)));
  return { at, take, step, pause, idle, close };
}

const TWO = { 'a.jsonl': '1\n2\n3\n', 'b.jsonl': '11\n12\n' };

test.each([false, true])(
  'with watch %s, a paused file lets the next pass, and a wait ends when it is resumed',
  async (watch) => {
    const { take, pause } = await reading(TWO, watch);
    expect(await take(1)).toEqual([1]);
    pause('a.jsonl');
    expect(await take(2)).toEqual([11, 12]);
    const waiting = take(2);
    await new Promise(setImmediate);
    pause();
    expect(await waiting).toEqual([2, 3]);
  },
);

test.each([false, true])('with watch %s, it closes while all is paused', async (watch) => {
  const { take, pause, close } = await reading(TWO, watch);
  await take(1);
  pause('a.jsonl', 'b.jsonl');
  const waiting = take(1);
  await close();
  expect(await waiting).toEqual([]);
});

test.each([false, true])('with watch %s, many files take turns, and few are open', async (watch) => {
  const names = range(50).map((n) => `${100 + n}.jsonl${n % 5 === 0 ? '.gz' : ''}`);
  const contents = names.map((name, n) => {
    const text = jsonLines([n, 50 + n, 100 + n]);
    return [name, name.endsWith('.gz') ? gzipSync(text) : text];
  });
  const { at, take, pause } = await reading(Object.fromEntries(contents), watch);
  const countOpen = () =>
    fs.readdirSync('/proc/self/fd').filter((fd) => {
      const link = `/proc/self/fd/${fd}`;
      return fs.existsSync(link) && fs.readlinkSync(link).startsWith(at(''));
    }).length;
  for (const n of range(150)) {
    pause(...names.filter((name) => name !== names[n % 50]));
    expect(await take(1)).toEqual([n]);
    if (n === 60 && process.platform === 'linux') expect(countOpen()).toBeLessThanOrEqual(32);
  }
});

test('a watched file that is read stops holding the watermark for one that is paused, and new files are found', async () => {
  const { at, take, step, pause, idle } = await reading(TWO, true);
  pause('b.jsonl');
  expect(await take(3)).toEqual([1, 2, 3]);
  while (!idle.has(at('a.jsonl'))) await step();
  fs.writeFileSync(at('c.jsonl'), '21\n');
  expect(await take(1)).toEqual([21]);
  pause();
  expect(await take(2)).toEqual([11, 12]);
});

test('a watched file that is removed before its turn stops the job, and one that is renamed does not', async () => {
  const renamed = await reading(TWO, true);
  fs.renameSync(renamed.at('b.jsonl'), renamed.at('c.jsonl'));
  expect(await renamed.take(5)).toEqual([1, 2, 3, 11, 12]);
  const removed = await reading(TWO, true);
  fs.rmSync(removed.at('b.jsonl'));
  await expect(removed.take(5)).rejects.toThrow(/b.jsonl was removed before it could be read/);
});
