import { expect, test } from 'vitest';
import type { Activity } from '../../../examples/fraud/activity.ts';
import job from '../../../examples/fraud/generated-job.ts';
import { generateTraffic } from '../../../examples/fraud/traffic.ts';
import { testJob } from 'tailrace/testing';
import { range } from '../../support/engine.ts';
import { scaled, SEED } from '../../support/scale.ts';
import { expectAlertsFor } from './fraud.ts';

async function alertsFor(events: Activity[]) {
  const t = await testJob(job);
  await t.feed('activity', events);
  await t.end();
  expect(t.logs).toEqual([]);
  return t.output('alerts');
}

test.each(range(scaled(5, 50)).map((n) => SEED * 100 + n))(
  'with seed %i, every planted fraud is found once, and nothing else',
  async (seed) => {
    const { events, planted } = generateTraffic({ seed, users: 1000 });
    expectAlertsFor(planted, await alertsFor(events));
  },
);

test("some of a user's events arrive out of order", () => {
  const newest = new Map<string, string>();
  const overtaken = generateTraffic({ seed: SEED, users: 1000 }).events.filter(({ user, at }) => {
    if (at < (newest.get(user) ?? '')) return true;
    newest.set(user, at);
  });
  expect(overtaken.length).toBeGreaterThan(100);
});

test('payments of the same millisecond each count towards the mean, as does an unusual one', async () => {
  const at = '2026-03-02T09:00:00Z';
  const payments = [1_00, 1_00, 1_00, 1_00, 1_00, 19_00, 40_00].map((cents, id): Activity => ({
    id,
    user: 'ada',
    kind: 'payment',
    cents,
    city: 'Oslo',
    at,
  }));
  expect(await alertsFor(payments)).toEqual([
    { rule: 'unusual-amount', user: 'ada', why: 'paid 19.00, usually 1.00', events: [5] },
  ]);
});
