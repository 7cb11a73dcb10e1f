import { expect, test } from 'vitest';
import { session, sliding, tumbling } from '../../src/index.ts';
import { type Build, type Event, event, jobOf, testOf } from './harness.ts';

/** What a run on the second input emits, after one that ended on the first. */
async function secondRun(build: Build, first: Event[], second: Event[]) {
  const t = await testOf(build);
  await t.feed('in', first);
  await t.end();
  await t.restart();
  const before = t.output('out').length;
  for (const e of second) await t.feed('in', [e]).then(() => t.restart());
  await t.end();
  return t.output('out').slice(before);
}

const at = (...times: number[]) => times.map((time) => event('a', time));
const merge = (a: number, b: number) => a + b;
const counts =
  (windows: Parameters<Parameters<Build>[0]['window']>[0], allowedLateness = 0, merging = {}): Build =>
  (byUser) => {
    const results = byUser
      .window(windows, { allowedLateness })
      .aggregate('w', { init: () => 0, add: (n) => n + 1, ...merging });
    return results
      .map((result) => `${Reflect.get(result, 'start')}: ${result.value}`)
      .union(results.late.map((e) => `late ${e.at}`));
  };

test('only windows that have fired stay closed, whatever the allowed lateness', async () => {
  expect(await secondRun(counts(tumbling(10), 1000), at(1, 25), at(2, 12, 29, 30, 31))).toEqual([
    'late 2',
    '10: 1',
    'late 29',
    '30: 2',
  ]);
});

test.each([{}, { merge }])('sliding windows that have fired are passed over: %j', async (merging) => {
  expect(await secondRun(counts(sliding(10, 5), 100, merging), at(1, 11), at(3, 12, 16, 21))).toEqual([
    'late 3',
    'late 12',
    '15: 2',
    '20: 1',
  ]);
});

test("a record for a session that has been published is late, and another key's long one makes nothing late", async () => {
  const build = counts(
    session((e: Event) => e.n),
    0,
    { merge },
  );
  const second = [event('a', 3, 5), event('a', 6, 5), event('c', 7, 5)];
  expect(await secondRun(build, [event('a', 0, 5), event('b', 0, 1000)], second)).toEqual([
    'late 3',
    '6: 1',
    '7: 1',
  ]);
});

const pairs =
  (takesTimeouts: boolean): Build =>
  (byUser) => {
    const matches = byUser.match('m', (p) => p.begin('a').next('b').within(5));
    const all = matches.map(({ a, b }) => `${a.at} ${b.at}`).union(matches.late.map((e) => `late ${e.at}`));
    return takesTimeouts ? all.union(matches.timedOut.map(({ a }) => `timeout ${a?.at}`)) : all;
  };

test('the end of a published session is kept only until the watermark passes it', async () => {
  const t = await testOf(counts(session(5), 0, { merge }));
  const closedKeys = () =>
    t
      .entries('w')
      .filter(({ name }) => name === 'closed by the end of input')
      .map(({ key }) => key);
  await t.feed('in', at(0));
  await t.end();
  await t.restart();
  expect(closedKeys()).toEqual(['a']);
  await t.feed('in', [event('b', 100)]);
  expect(closedKeys()).toEqual([]);
});

test('a later run completes a partial match, within its deadline', async () => {
  expect(await secondRun(pairs(false), at(1), at(2))).toEqual(['1 2']);
  expect(await secondRun(pairs(false), at(1), at(6))).toEqual([]);
});

test('an event for a partial match that has been published as timed out is late', async () => {
  expect(await secondRun(pairs(true), at(1), at(2, 6))).toEqual(['late 2', 'timeout 6']);
});

test('a window that a far timer has reached closes no other', async () => {
  const build: Build = (byUser, ...rest) =>
    counts(tumbling(10))(
      byUser
        .process('p', {
          onRecord: (e, ctx) => (e.at === 0 && ctx.setTimer(1000), [e]),
          onTimer: () => at(1000),
        })
        .keyBy((e) => e.user),
      ...rest,
    );
  expect(await secondRun(build, at(0), at(500))).toEqual(['500: 1']);
});

test('an interval join finds partners from the run before', async () => {
  const side = (events: Parameters<Build>[1], n: number) =>
    events.filter((e) => e.n === n).keyBy((e) => e.user);
  const build: Build = (_, events) =>
    side(events, 0)
      .connect(side(events, 1))
      .intervalJoin('j', { from: 0, to: 100 })
      .map(({ left, right }) => [left.at, right.at]);
  expect(await secondRun(build, [event('a', 1, 0)], [event('a', 50, 1)])).toEqual([[1, 50]]);
});

test.each([{}, { merge }])(
  'a longer lateness does not reopen a window that was emptied: %j',
  async (merging) => {
    const t = await testOf(counts(sliding(10, 5), 0, merging));
    await t.feed('in', at(1, 2, 50));
    await t.restart(jobOf(counts(sliding(10, 5), 1000, merging)));
    await t.feed('in', at(3));
    expect(t.output('out')).toEqual(['-5: 2', '0: 2', 'late 3']);
  },
);
