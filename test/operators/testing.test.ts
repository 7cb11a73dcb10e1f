import { expect, test } from 'vitest';
import { defineJob, state } from '../../src/index.ts';
import { testJob } from '../../src/testing/index.ts';
import { type Build, event, jobOf, testOf } from './harness.ts';

test('a crash loses state and output since the checkpoint, and gives the input again', async () => {
  const calls: number[] = [];
  const t = await testOf((byUser) =>
    byUser.process('p', {
      state: { sum: state.reducing((a: number, b: number) => a + b) },
      onRecord: (e, { state }) => (
        calls.push(e.n),
        state.sum.add(e.n),
        [`${state.sum.get()} in call ${calls.length}`]
      ),
    }),
  );
  await t.feed('in', [event('a', 0, 1)]);
  await t.checkpoint();
  await t.feed('in', [event('a', 0, 2)]);
  expect([t.published('out'), t.output('out')]).toEqual([['1 in call 1'], ['1 in call 1', '3 in call 2']]);
  await t.crash();
  expect([calls, t.output('out'), t.state('p', 'a'), t.state('p', 'b')]).toEqual([
    [1, 2, 2],
    ['1 in call 1', '3 in call 3'],
    { sum: 3 },
    { sum: undefined },
  ]);
});

test('a failed job goes on under a corrected one, from its checkpoint', async () => {
  const divide =
    (by: (n: number) => bigint): Build =>
    (_, events) =>
      events.map((e) => 6n / by(e.n));
  const t = await testOf(divide(BigInt));
  await expect(t.feed('in', [event('a', 0, 2), event('a', 0, 0)])).rejects.toThrow('Division by zero');
  await expect(t.end()).rejects.toThrow('Call crash()');
  await t.crash(jobOf(divide((n) => BigInt(n || 1))));
  expect(t.output('out')).toEqual([3n, 6n]);
});

test("the job's own sources and sinks are never opened, and its steps are closed", async () => {
  const calls: string[] = [];
  const refuse = () => {
    throw new Error('opened');
  };
  const step = { open: () => void calls.push('open'), close: () => void calls.push('close'), map: String };
  const t = await testJob(
    defineJob('j', (job) => job.from('in', { open: refuse }).map(step).to('out', { openWriter: refuse })),
    { now: '2026-01-01T00:00Z' },
  );
  await t.advance('1d');
  await t.crash();
  await t.close();
  expect([calls, t.now]).toEqual([['open', 'close', 'open', 'close'], Date.UTC(2026, 0, 2)]);
  await expect(t.feed('in', [])).rejects.toThrow('This test is closed');
});

test('a wrong use of the harness is named', async () => {
  const t = await testOf((byUser) => byUser.reduce('r', (a) => a));
  await expect(t.feed('events', [])).rejects.toThrow("no source 'events'. It has: in.");
  await expect(t.feed('in', event('a', 0) as never)).rejects.toThrow('Give an array of records');
  await expect(t.watermark('in', NaN)).rejects.toThrow('The watermark is NaN');
  await expect(Promise.all([t.checkpoint(), t.advance(1)])).rejects.toThrow('Await each one');
  expect(() => t.output('r')).toThrow("no sink 'r'. It has: out.");
  expect(() => t.state('r', 'a')).toThrow('entries() shows all');
});

test('a watermark without a split moves those of all splits', async () => {
  const t = await testOf(
    (_, events) => events.process('p', { onRecord: (_, ctx) => [ctx.watermark] }),
    {},
    { splits: { in: ['a'] } },
  );
  await t.feed('in', [event('a', 0)], { split: 'b' });
  await t.watermark('in', 7);
  await t.feed('in', [event('a', 0)], { split: 'b' });
  expect(t.output('out')).toEqual([-Infinity, 7]);
});
