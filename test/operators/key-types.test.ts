import { expect, test } from 'vitest';
import { defineJob, type Key } from '../../src/index.ts';
import { testJob } from '../../src/testing/index.ts';
import { memorySink } from '../support/engine.ts';
import { none } from './harness.ts';

const totals = (keyOf: (id: number) => Key, options = {}, id = 'totals') =>
  defineJob('j', (job) =>
    job
      .from('in', none<number>())
      .keyBy(keyOf, options)
      .reduce(id, (a, b) => a + b)
      .to('out', memorySink()),
  );

async function afterChange(before: (id: number) => Key, after: ReturnType<typeof totals>, first = [7]) {
  const t = await testJob(totals(before));
  await t.feed('in', first);
  await t.restart();
  await t.restart(after);
  await t.feed('in', [8, 7]);
  return t.output('out').at(-1);
}

test.each<[string, string, (id: number) => Key, (id: number) => Key]>([
  ['number', '[number]', (id) => id, (id) => [id]],
  ['number', 'string', (id) => id, String],
  ['[number, string]', '[string, number]', (id) => [id, 'eu'], (id) => ['eu', id]],
  ['[number]', '[number, number]', (id) => [id], (id) => [id, 0]],
])('state under keys of %s refuses those of %s, unless both are meant', async (saved, now, before, after) => {
  await expect(afterChange(before, totals(after))).rejects.toMatchObject({
    kind: 'state',
    message: expect.stringContaining(
      `is of the type ${now}, and its state is saved under keys of the type ${saved}`,
    ),
  });
  expect(await afterChange(before, totals(after, { mixed: true }))).toBe(7);
});

test('a bigint is a number, a step without state takes any key, and one that had several types takes more', async () => {
  expect(await afterChange((id) => id, totals(BigInt))).toBe(14);
  expect(await afterChange((id) => id, totals(String), [])).toBe(7);
  const mixed = (id: number) => (id === 7 ? id : id === 8 ? [id] : String(id));
  expect(await afterChange(mixed, totals(mixed), [7, 9])).toBe(14);
});
