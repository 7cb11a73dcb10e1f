import { expect, test } from 'vitest';
import { countWindow, session, sliding, triggers, tumbling } from '../../src/index.ts';
import { failureOf, listSource, memorySink, range, run } from '../support/engine.ts';
import { tempFolder } from '../support/workspace.ts';
import { type Build, type Event, event, jobOf, outputOf, testOf } from './harness.ts';

const NOW = Date.now();
const at = (...times: number[]) => times.map((time) => event('a', time));
const counts: Build = (byUser) => byUser.window(tumbling('1m')).count('w');
const total = (results: unknown[]) =>
  (results as { value: number }[]).reduce((sum, { value }) => sum + value, 0);

test.each([1e3, 1e6])(
  'a time in units %i times too small is set aside, and the other records count',
  async (factor) => {
    const events = at(...range(30).map((n) => NOW + n * 10_000));
    const t = await testOf(counts);
    await t.feed('in', events.toSpliced(1, 0, event('a', NOW * factor)));
    await t.end();
    expect(total(t.output('out'))).toBe(30);
    expect(await t.setAside()).toEqual([
      {
        from: 'in',
        kind: 'rejected',
        reason: expect.stringContaining('more than a day ahead'),
        record: event('a', NOW * factor),
      },
    ]);
  },
);

test('maxAhead lets times in the future through', async () => {
  expect(total(await outputOf(counts, at(NOW + 1e10), { maxAhead: Infinity }))).toBe(1);
});

test('without maxDelay a shuffled input stops the job and publishes nothing, and the delay that it names counts all', async () => {
  const events = at(...range(30).map((n) => ((n * 7) % 30) * 60_000));
  const [state, sink] = [tempFolder(), memorySink()];
  const runWith = (time: object) => run(jobOf(counts, time, listSource<Event>(events, 30), sink), { state });
  const { kind, message } = await failureOf(runWith({}));
  expect([kind, sink.published()]).toEqual(['data', []]);
  expect(message).toContain(
    "The window from 300000 to 360000 of the key 'a' lacks it, and is not published.",
  );
  expect(await runWith({ maxDelay: /maxDelay: '(\w+)' would have done/.exec(message)![1] })).toEqual({
    status: 'finished',
  });
  expect(total(sink.published())).toBe(30);
});

const AFFECTED: [string, Build, number[]][] = [
  ['one of its sliding windows', (byUser) => byUser.window(sliding(30, 10)).count('w'), [0, 25, 15]],
  [
    'one of those with records',
    (byUser) => byUser.window(sliding(30, 10)).process('w', (all) => [all]),
    [0, 25, 15],
  ],
  [
    'one of those without panes',
    (byUser) => byUser.window(sliding(30, 10)).reduce('w', (a) => a),
    [0, 25, 15],
  ],
  ['a session that has fired', (byUser) => byUser.window(session(10)).count('w'), [0, 15, 9]],
  ['a session of its own', (byUser) => byUser.window(session(10)).count('w'), [100, 0]],
  ['a join', (byUser) => byUser.connect(byUser).intervalJoin('w', { from: 0, to: 5 }), [100, 0]],
  ['a pattern', (byUser) => byUser.match('w', (p) => p.begin('any')), [100, 0]],
];

test.each(AFFECTED)('so does a record that misses %s, unless a bound is chosen', async (_, build, times) => {
  await expect(outputOf(build, at(...times))).rejects.toThrow(
    /it is late: .* lacks? it.*\n.*"in" has no maxDelay/,
  );
  expect(await outputOf(build, at(...times), { maxDelay: 0 })).not.toEqual([]);
});

test.each<[string, Build, number[]]>([
  ['its window is still open', counts, [50, 10]],
  ['it lies within an open session', (byUser) => byUser.window(session(10)).count('w'), [0, 20, 28, 22]],
  ['it lies between two windows', (byUser) => byUser.window(sliding(5, 10)).count('w'), [100, 7]],
  [
    'the window has allowedLateness',
    (byUser) => byUser.window(tumbling(10), { allowedLateness: 0 }).count('w'),
    [100, 0],
  ],
  [
    'the late stream has a sink',
    (byUser) => {
      const results = byUser.window(tumbling(10)).count('w');
      return results.union(results.late);
    },
    [100, 0],
  ],
  ['time does not matter', (byUser) => byUser.window(countWindow(2)).count('w'), [100, 0]],
])('a record behind the watermark stops nothing if %s', async (_, build, times) => {
  expect(await outputOf(build, at(...times))).not.toEqual([]);
});

test('the message says if the result may be published already', async () => {
  const t = await testOf((byUser) => byUser.window(tumbling(10), { trigger: triggers.time() }).count('w'));
  await t.feed('in', at(1, 20));
  await t.checkpoint();
  await expect(t.feed('in', at(2))).rejects.toThrow(/may be published[^]*new state directory/);
});

test('late records are set aside once, through crashes, however many there are', async () => {
  const t = await testOf(counts, { maxDelay: 0 });
  await t.feed('in', at(1e9, ...range(5000)));
  await t.crash();
  expect(await t.setAside()).toEqual([]);
  await t.restart();
  await t.feed('in', at(5000));
  await t.crash();
  await t.end();
  expect((await t.setAside()).map(({ record }) => record)).toEqual(at(...range(5001)));
});

test('one that cannot be saved stops the job, which names the field', async () => {
  const t = await testOf(counts, { maxDelay: 0 });
  await t.feed('in', [event('a', 1e9), { ...event('a', 0), link: new URL('file:///a') }]);
  await expect(t.checkpoint()).rejects.toThrow(
    '"w" cannot set its late record aside: record.link is an instance of URL',
  );
});
