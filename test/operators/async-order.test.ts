import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { defineJob, tumbling } from '../../src/index.ts';
import { listSource, manualSource, memorySink, range, run, start } from '../support/engine.ts';
import { dice } from '../support/scale.ts';
import { until } from '../support/workspace.ts';
import { event, jobOf } from './harness.ts';

function deferred() {
  let resolve!: () => void;
  return { promise: new Promise<void>((given) => (resolve = given)), resolve };
}

test.each([
  ['none', [1, 2, 3, 4, 5]],
  [(n: number) => n % 2, [1, 3, 5]],
] as const)('with the order %s, results pass a slow call', async (order, early) => {
  const [slow, sink] = [deferred(), memorySink()];
  const call = async (n: number) => (n === 0 && (await slow.promise), n);
  const job = defineJob('j', (job) =>
    job
      .from('in', listSource(range(6)))
      .mapAsync(call, { order, concurrency: 4 })
      .to('out', sink),
  );
  const { result } = start(job, { checkpointInterval: '1h' });
  await until('the others have passed', () => sink.written.length === early.length);
  slow.resolve();
  await result;
  expect(sink.published()).toEqual([...early, ...range(6).filter((n) => !early.includes(n as never))]);
});

test.each(['none', (e: { user: string }) => e.user] as const)(
  'the order %s makes no record late, and loses none',
  async (order) => {
    const [roll, sink, running, ended] = [
      dice(),
      memorySink<{ value: number }>(),
      new Set<string>(),
      new Map<string, number>(),
    ];
    const events = range(300).map((at) => event(`user ${roll(9)}`, at));
    let overlaps = 0;
    const job = jobOf(
      (_, stream) =>
        stream
          .mapAsync(
            async (e) => {
              if (running.has(e.user) || ended.get(e.user)! > e.at) overlaps++;
              running.add(e.user);
              await setTimeout(roll(3));
              running.delete(e.user);
              ended.set(e.user, e.at);
              return e;
            },
            { order, concurrency: 20 },
          )
          .keyBy(() => 0)
          .window(tumbling(10))
          .count('w'),
      {},
      listSource(events, 50),
      sink,
    );
    await run(job);
    expect(sink.published().map(({ value }) => value)).toEqual(range(30).map(() => 10));
    expect(overlaps > 0).toBe(order === 'none');
  },
);

test('changes cannot be without order', () => {
  const changes = { ...listSource([1]), ordered: true };
  expect(() =>
    defineJob('j', (job) => job.from('db', changes).mapAsync((n) => n, { order: 'none' })),
  ).toThrow('would reorder the changes of "db"');
});

test.each([true, false])(
  'a checkpoint that waits for a call does not stall another branch (of the same source: %s)',
  async (isShared) => {
    const [slow, source, other, sinks] = [
      deferred(),
      manualSource<number>(),
      manualSource<number>(),
      [memorySink(), memorySink()],
    ];
    const job = defineJob('j', (job) => {
      const numbers = job.from('in', source);
      numbers.mapAsync((n) => slow.promise.then(() => n)).to('slow', sinks[0]);
      (isShared ? numbers : job.from('other', other)).to('quick', sinks[1]);
    });
    source.push({ records: [0], position: 0 });
    start(job);
    await until(
      'the barrier has passed the quick branch',
      () => sinks[1].prepared.length > sinks[0].prepared.length,
    );
    for (const n of range(10)) {
      (isShared ? source : other).push({ records: [n + 1], position: n + 1 });
      await until('the record has come through', () => sinks[1].written.at(-1) === n + 1);
    }
    expect(sinks[0].written).toEqual([]);
    slow.resolve();
    await until('the slow branch has all', () => sinks[0].published().length === (isShared ? 11 : 1));
  },
);
