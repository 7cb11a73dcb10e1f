import fc from 'fast-check';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { batchSink, defineJob, type Source, type Stream, validated } from '../../src/index.ts';
import { manualSource, range, run, start } from '../support/engine.ts';
import { seeded } from '../support/scale.ts';
import { until } from '../support/workspace.ts';

test('an idle sink sends at once, and what comes during a call is one batch', async () => {
  const [source, batches] = [manualSource<number>(), [] as number[][]];
  let finishCall = () => {};
  const sink = batchSink<number>(
    (records) => (batches.push(records), new Promise<void>((resolve) => (finishCall = resolve))),
  );
  let seen = 0;
  start(
    defineJob('j', (job) =>
      job
        .from('in', source)
        .map((n) => (seen = n))
        .to('out', sink),
    ),
    { checkpointInterval: '1h' },
  );
  source.push({ records: [1], position: 1 });
  // A few turns of the event loop, and no timer.
  await until('the record is read', () => seen === 1);
  for (let turn = 0; turn < 3; turn++) await new Promise(setImmediate);
  expect(batches).toEqual([[1]]);
  for (const n of [2, 3, 4]) {
    source.push({ records: [n], position: n });
    await until('the record is read', () => seen === n);
  }
  finishCall();
  await until('the second call', () => batches.length === 2);
  finishCall();
  expect(batches).toEqual([[1], [2, 3, 4]]);
});

/** Each record is the number of its transaction. Reads are cut anywhere. */
function transactions(sizes: number[], readSize: number): Source<number, number> {
  const all = sizes.flatMap((size, number) => range(size).map(() => number));
  const endsAt = (index: number) => all[index - 1] !== all[index];
  return {
    hasTransactions: true,
    open() {
      let next = 0;
      return {
        async read() {
          if (next === all.length) return 'end';
          await new Promise(setImmediate);
          const [from, records] = [next, all.slice(next, next + readSize)];
          next += records.length;
          const transactionEnds = records.flatMap((_, index) =>
            endsAt(from + index + 1) ? [index + 1] : [],
          );
          return {
            records,
            transactionEnds,
            ...(endsAt(next) ? { position: next } : { midTransaction: true as const }),
          };
        },
      };
    },
  };
}

async function batchesOf(source: Source<number>, through = (stream: Stream<number>) => stream, options = {}) {
  const batches: number[][] = [];
  const sink = batchSink<number>((records) => void batches.push(records), options);
  await run(
    defineJob('j', (job) => through(job.from('in', source, { time: (n) => n })).to('out', sink)),
    { checkpointInterval: '1h' },
  );
  return batches;
}

const PATHS: Record<string, (stream: Stream<number>) => Stream<number>> = {
  'no step': (stream) => stream,
  'steps without state': (stream) =>
    stream
      .flatMap((n) => [n, -1])
      .filter((n) => n >= 0)
      .mapAsync(async (n) => n),
  'a keyed step': (stream) => stream.keyBy((n) => n % 2).reduce('last', (_, n) => n),
};

test.each(Object.keys(PATHS))(
  'batches end between transactions, and pass maxRecords for none, through %s',
  async (path) => {
    const sizes = fc.array(fc.integer({ min: 1, max: 7 }), { minLength: 1, maxLength: 20 });
    await fc.assert(
      fc.asyncProperty(sizes, fc.integer({ min: 1, max: 30 }), async (sizes, readSize) => {
        const source = validated(transactions(sizes, readSize), z.number());
        const batches = await batchesOf(source, PATHS[path], { maxRecords: 7 });
        expect(batches.flat()).toEqual(sizes.flatMap((size, number) => range(size).map(() => number)));
        expect(batches.flatMap((batch) => [...new Set(batch)])).toEqual(range(sizes.length));
        expect(batches.filter((batch) => batch.length > 7)).toEqual([]);
      }),
      seeded(10),
    );
  },
);

test('by default a transaction of up to 100,000 is a batch of its own', async () => {
  const batches = await batchesOf(transactions([600, 300, 600, 100_000, 100_001], 4096));
  expect(batches.map((batch) => batch.length)).toEqual([900, 600, 100_000, 100_000, 1]);
});

test('where the ends of transactions are lost on the way, a batch ends at a checkpoint', async () => {
  const parted = (stream: Stream<number>) =>
    stream.filter((n) => n % 2).union(stream.filter((n) => !(n % 2)));
  expect((await batchesOf(transactions([3, 3, 3], 2), parted)).map((batch) => batch.length)).toEqual([9]);
});
