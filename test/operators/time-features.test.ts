import { expect, test } from 'vitest';
import { customWindows, defineJob, sliding, state, triggers, tumbling } from '../../src/index.ts';
import { testJob } from '../../src/testing/index.ts';
import { listSource, memorySink } from '../support/engine.ts';
import { type Build, type Event, event, jobOf, none, outputOf, testOf } from './harness.ts';

const at = (...times: number[]) => times.map((time) => event('a', time));

test('a test can hold the watermark', async () => {
  const t = await testOf((byUser) =>
    byUser
      .window(tumbling(10))
      .count('w')
      .map(({ value }) => value),
  );
  await t.feed('in', at(25, 1, 2), { holdWatermark: true });
  expect(t.output('out')).toEqual([]);
  await t.feed('in', []);
  expect(t.output('out')).toEqual([2]);
});

const remembering =
  (options: object): Build =>
  (byUser) =>
    byUser.process('p', {
      state: {
        value: state.value<number>(options),
        list: state.list<number>(options),
        map: state.map<number, true>(options),
        sum: state.reducing((a: number, b) => a + b, options),
      },
      *onRecord({ at }, { state: { value, list, map, sum } }) {
        yield [value.get(), list.get(), map.size, sum.get()];
        value.set(at);
        list.add(at);
        map.set(at, true);
        sum.add(1);
      },
    });

test('a ttl in event time goes by the times of the records, and the watermark removes what has expired', async () => {
  const t = await testOf(remembering({ ttl: 10, clock: 'event' }), { maxDelay: 100 });
  await t.feed('in', at(5, 0));
  await t.advance('1d');
  await t.restart();
  await t.feed('in', at(14, 24));
  expect(t.output('out')).toEqual([
    [undefined, [], 0, undefined],
    [5, [5], 1, 1],
    [0, [5], 1, 2],
    [undefined, [], 0, undefined],
  ]);
  await t.watermark('in', 33);
  expect(t.entries('p')).toHaveLength(4);
  await t.watermark('in', 34);
  expect(t.entries('p')).toEqual([]);
});

test('without maxDelay, a record whose state may have expired stops the job', async () => {
  const build = remembering({ ttl: 10, clock: 'event' });
  const events = [event('a', 0), event('b', 20), event('a', 5)];
  await expect(outputOf(build, events)).rejects.toThrow(
    /state of the key 'a' may have expired.*maxDelay: '15ms'/s,
  );
  expect(await outputOf(build, events, { maxDelay: 15 })).toHaveLength(3);
});

test('a ttl that changes its clock starts again on the new one', async () => {
  const t = await testOf(remembering({ ttl: 10 }));
  await t.feed('in', at(1000));
  await t.restart(jobOf(remembering({ ttl: 20, clock: 'event' })));
  expect(t.entries('p').map(({ due }) => due)).toEqual([1020, 1020, 1020, 1020]);
});

test('a ttl in event time needs event time', () => {
  const step = { state: { last: state.value({ ttl: 1, clock: 'event' }) }, onRecord() {} };
  expect(() =>
    defineJob('j', (job) =>
      job
        .from('in', none())
        .keyBy(() => 0)
        .process('p', step),
    ),
  ).toThrow(/has a ttl in event time, and the source "in" has none/);
});

const unpacking = (options = {}) =>
  defineJob('j', (job) => {
    const events = job
      .from('in', none<Event[]>())
      .flatMap((all) => all)
      .assignTime('times', { time: (e) => e.at, ...options });
    events
      .keyBy((e) => e.user)
      .window(tumbling(10))
      .count('w')
      .map(({ start, value }) => [start, value])
      .to('out', memorySink());
  });

test('assignTime gives times and watermarks after the source, and saves them', async () => {
  const t = await testJob(unpacking({ maxDelay: 5, advanceWhenQuiet: 100 }));
  await t.feed('in', [at(1, 12, 2), at(1e15)]);
  await t.restart();
  expect(t.output('out')).toEqual([]);
  await t.advance(100);
  await t.feed('in', [at(3, 200)]);
  await t.end();
  expect(t.output('out')).toEqual([
    [0, 2],
    [10, 1],
    [200, 1],
  ]);
  expect((await t.setAside()).map(({ from, kind }) => [from, kind])).toEqual([
    ['times', 'rejected'],
    ['w', 'late'],
  ]);
});

test('it stops at a late record without maxDelay, and is refused on changes', async () => {
  await expect((await testJob(unpacking())).feed('in', [at(20, 1)])).rejects.toThrow(
    '"times" has no maxDelay',
  );
  expect(() =>
    defineJob('j', (job) =>
      job.from('db', { ...listSource([1]), ordered: true }).assignTime('t', { time: (n) => n }),
    ),
  ).toThrow('whose snapshot is in no order');
});

/** Each from the last multiple of 30, as Flink SQL's CUMULATE. */
const cumulative = customWindows('cumulative', (_, time) => {
  const start = Math.floor(time / 30) * 30;
  return [10, 20, 30].map((size) => ({ start, end: start + size })).filter(({ end }) => end > time);
});

test.each([undefined, triggers.time()])(
  'custom windows may share a start, also with a trigger and across a restart',
  async (trigger) => {
    const t = await testOf((byUser) =>
      byUser
        .window(cumulative, { trigger })
        .count('w')
        .map(({ start, end, value }) => [start, end, value]),
    );
    await t.feed('in', at(-1, 1, 12));
    await t.restart();
    await t.feed('in', at(25));
    await t.end();
    expect(t.output('out')).toEqual([
      [-30, 0, 1],
      [0, 10, 1],
      [0, 20, 2],
      [0, 30, 3],
    ]);
    expect(t.entries('w')).toEqual([]);
  },
);

test('a custom window takes a record once, and must not have ended by its time', async () => {
  const counting =
    (end: number): Build =>
    (byUser) =>
      byUser
        .window(
          customWindows('c', () => [
            { start: 0, end },
            { start: 0, end },
          ]),
        )
        .count('w')
        .map(({ value }) => value);
  expect(await outputOf(counting(10), at(1, 2, 3))).toEqual([3]);
  await expect(outputOf(counting(3), at(1, 2, 3))).rejects.toThrow('which has ended by its time, 3');
});

test('a custom window must have whole bounds in order', async () => {
  const backwards = customWindows('backwards', () => [{ start: 2, end: 1 }]);
  await expect(outputOf((byUser) => byUser.window(backwards).count('w'), at(1))).rejects.toThrow(
    'it was assigned the window { start: 2, end: 1 }',
  );
});

test('sliding windows hold each record once, and give them in their order of arrival', async () => {
  const t = await testOf(
    (byUser) => byUser.window(sliding(30, 10)).process('w', (all) => [all.map((e) => e.at)]),
    { maxDelay: 100 },
  );
  await t.feed('in', at(25, 5));
  await t.restart();
  await t.feed('in', at(15, 26));
  expect(
    t
      .entries('w')
      .flatMap(({ value }) => value)
      .filter((it) => typeof it === 'object'),
  ).toHaveLength(4);
  await t.end();
  expect(t.output('out')).toEqual([[5], [5, 15], [25, 5, 15, 26], [25, 15, 26], [25, 26]]);
});
