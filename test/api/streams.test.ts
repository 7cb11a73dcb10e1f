import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineJob, type JobBuilder, type Stream } from '../../src/index.ts';
import { BATCH_RECORDS } from '../../src/operators/batch.ts';
import { seeded } from '../support/scale.ts';
import { until } from '../support/workspace.ts';
import { failureOf, listSource, memorySink, range, run, start } from '../support/engine.ts';

const STEPS = {
  double: (input: Stream<number>) => input.map((n) => n * 2),
  third: (input: Stream<number>) => input.filter((n) => n % 3 === 0),
  repeat: (input: Stream<number>) => input.flatMap((n) => Array<number>(n % 3).fill(n + 1)),
};

test('any chain of map, filter and flatMap does what it does to an array, at any batch size', async () => {
  const chains = fc.array(fc.constantFrom(...Object.values(STEPS)), { maxLength: 5 });
  const property = fc.asyncProperty(fc.array(fc.nat(99)), chains, fc.nat(6), async (items, chain, size) => {
    const apply = (input: Stream<number>) => chain.reduce((stream, step) => step(stream), input);
    const sink = memorySink<number>();
    await run(defineJob('j', (job) => apply(job.from('in', listSource(items, size + 1))).to('out', sink)));
    expect(sink.published()).toEqual(apply(items as never));
  });
  await fc.assert(property, seeded(30));
});

test('every consumer of a stream gets every record, falsy ones too', async () => {
  const items = [0, '', null, false, undefined, 'x'];
  const sinks = [memorySink(), memorySink(), memorySink()];
  const job = defineJob('j', (job) => {
    const input = job.from('in', listSource(items, 2));
    const mapped = input.map((item) => item);
    input.to('a', sinks[0]);
    mapped.to('b', sinks[1]);
    mapped.flatMap((item) => [item]).to('c', sinks[2]);
  });
  expect(await run(job)).toEqual({ status: 'finished' });
  for (const sink of sinks) expect(sink.published()).toEqual(items);
});

test('a union keeps the order of each input, and delivers a stream that is in it twice, twice', async () => {
  const sink = memorySink<string | number>();
  const job = defineJob('j', (job) => {
    const letters = job.from('letters', listSource([...'abc'], 3));
    job
      .from('numbers', listSource(range(20)))
      .union(letters, letters)
      .to('out', sink);
  });
  await run(job);
  expect(sink.published().filter((item) => typeof item === 'number')).toEqual(range(20));
  expect(sink.published().filter((item) => typeof item === 'string')).toEqual([...'abcabc']);
});

test('a step written as an object keeps its `this`, and is told its name', async () => {
  class Tag {
    prefix = '';
    open({ job, id }: { job: string; id: string }) {
      this.prefix = `${job} ${id}`;
    }
    map(n: number) {
      return `${this.prefix} ${n}`;
    }
  }
  const sink = memorySink<string>();
  await run(
    defineJob('j', (job) =>
      job
        .from('in', listSource([7]))
        .map(new Tag())
        .to('out', sink),
    ),
  );
  expect(sink.published()).toEqual(['j map#1 7']);
});

test('a waiting sink holds back a generator and the source behind it', async () => {
  const total = 10 * BATCH_RECORDS;
  let [reads, generated, accepted] = [0, 0, 0];
  let release: (() => void) | undefined;
  const job = defineJob('j', (job) =>
    job
      .from('in', { open: () => ({ read: () => (reads++ ? 'end' : { records: [total], position: 1 }) }) })
      .flatMap(function* (count) {
        while (generated < count) yield generated++;
      })
      .to('out', {
        openWriter: () => ({
          async write(records) {
            await new Promise<void>((resolve) => (release = resolve));
            accepted += records.length;
          },
        }),
      }),
  );
  const { result } = start(job);
  for (let batches = 1; batches <= 10; batches++) {
    const resume = await until('the sink waits', () => release);
    await setImmediate();
    expect.soft({ reads, generated }).toEqual({ reads: 1, generated: batches * BATCH_RECORDS });
    release = undefined;
    resume();
  }
  await result;
  expect(accepted).toBe(total);
});

test('a generator is closed when the sink behind it fails', async () => {
  let closed = 0;
  const job = defineJob('j', (job) =>
    job
      .from('in', listSource([1]))
      .flatMap(function* () {
        try {
          for (;;) yield 0;
        } finally {
          closed++;
        }
      })
      .to('out', { openWriter: () => ({ write: () => Promise.reject(new Error('full')) }) }),
  );
  expect((await failureOf(run(job))).message).toBe('Sink "out": full');
  expect(closed).toBe(1);
});

const input = (job: JobBuilder, id = 'in') => job.from(id, listSource([1]));

test.each<[string, (stream: Stream<number>) => Stream<unknown>, RegExp]>([
  ['an async map', (s) => s.map(() => Promise.reject(new Error('late'))), /map#1.*remove `async`/],
  ['an async filter', (s) => s.filter(async () => false), /filter#1.*remove `async`/],
  ['a flatMap of promises', (s) => s.flatMap((n) => [Promise.resolve(n)]), /remove `async`/],
  ['a flatMap that returns text', (s) => s.flatMap(() => 'ab'), /returned 'ab'\. Return an array/],
  ['a flatMap that returns nothing', (s) => s.flatMap(() => undefined as never), /returned undefined/],
])('%s is refused at its first record', async (_, step, message) => {
  const error = await failureOf(run(defineJob('j', (job) => step(input(job)).to('out', memorySink()))));
  expect(error).toMatchObject({ kind: 'config', message: expect.stringMatching(message) });
});

test.each<[string, (job: JobBuilder) => unknown, RegExp]>([
  ['no source', () => undefined, /is empty/],
  ['a loose end', (job) => input(job).map(String), /Step "map#1" leads to no sink/],
  ['a name used twice', (job) => input(job).to('in', memorySink()), /"in" is used twice/],
  ['an empty name', (job) => input(job, ' '), /from\(\) needs a name/],
  ['a path for a source', (job) => job.from('in', 'a.jsonl' as never), /needs a source/],
  ['a path for a sink', (job) => input(job).to('out', 'out' as never), /needs a sink/],
  ['a step without a function', (job) => input(job).map(null as never), /map\(\) needs a function/],
  ['a union of an array', (job) => input(job).union([] as never), /separate arguments/],
  ['an async callback', async (job) => input(job).to('out', memorySink()), /callback is async/],
])('defineJob refuses %s', (_, build, message) => {
  expect(() => defineJob('j', build)).toThrow(message);
});

test('a stream cannot be used after defineJob, or in another job', () => {
  let leaked!: Stream<number>;
  defineJob('j', (job) => (leaked = input(job)).to('out', memorySink()));
  expect(() => leaked.map(String)).toThrow(/after defineJob returned/);
  expect(() => defineJob('k', (job) => input(job).union(leaked))).toThrow(/streams of the same job/);
});
