import { expect, test } from 'vitest';
import { z } from 'zod';
import { defineJob, type FailedRecord, files, type Stream, tumbling } from '../../src/index.ts';
import { testJob } from '../../src/testing/index.ts';
import { memorySink, passing } from '../support/engine.ts';
import { type Event, event, outputOf, testOf } from './harness.ts';

const onError = 'deadLetters';
type Step = (
  events: Stream<Event>,
  check: (e: Event) => Event,
) => Stream<unknown> & { deadLetters: Stream<FailedRecord<Event>> };

const STEPS: Record<string, Step> = {
  'map#1': (events, check) => events.map(check, { onError }),
  'filter#1': (events, check) => events.filter(check, { onError }),
  'flatMap#1': (events, check) =>
    events.flatMap(
      function* (e) {
        yield check(e);
      },
      { onError },
    ),
  'mapAsync#1': (events, check) => events.mapAsync(async (e) => check(e), { onError }),
  array: (events, check) =>
    events.keyBy((e) => e.user).process('array', { onError, onRecord: (e) => [check(e)] }),
  generator: (events, check) =>
    events.process('generator', {
      onError,
      *onRecord(e) {
        yield check(e);
      },
    }),
};

const [first, bad, last] = [event('a', 1), event('a', 2, -1), event('a', 30)];
const throwing = (error: unknown) => (e: Event) => {
  if (e.n < 0) throw error;
  return e;
};

test.each(Object.keys(STEPS))(
  'a record on which %s throws is a dead letter with its time, or is set aside',
  async (step) => {
    const check = throwing(new RangeError('negative'));
    const windowed = await outputOf(
      (_, events) => {
        const results = STEPS[step](events, check);
        return results.union(
          results.deadLetters
            .keyBy(() => 0)
            .window(tumbling(10))
            .process('w', (all, { start }) => [[start, all]]),
        );
      },
      [first, bad, last],
    );
    expect(windowed.filter(Array.isArray)).toEqual([[0, [{ step, reason: 'negative', record: bad }]]]);

    const t = await testOf((_, events) => STEPS[step](events, check));
    await t.feed('in', [first, bad, last]);
    await t.end();
    expect([t.output('out'), await t.setAside()]).toEqual([
      [first, last],
      [{ from: step, kind: 'failed', reason: 'negative', record: bad }],
    ]);
  },
);

test.each(Object.keys(STEPS))('an error of %s that can pass still has the job retried', async (step) => {
  await expect(
    outputOf((_, events) => STEPS[step](events, throwing(passing())), [bad]),
  ).rejects.toMatchObject({ kind: 'transient' });
});

test('a call that times out is a dead letter', async () => {
  const build = (_, events) => {
    const results = events.mapAsync(() => new Promise(() => {}), { timeout: 1, onError });
    return results.union(results.deadLetters);
  };
  expect(await outputOf(build, [first])).toMatchObject([
    { record: first, reason: expect.stringContaining('no result within') },
  ]);
});

test('a mistake in the job is no dead letter, and a step without onError has none', async () => {
  await expect(outputOf((_, events) => events.map(async (e) => e, { onError }), [first])).rejects.toThrow(
    'Only mapAsync waits',
  );
  await expect(
    outputOf((_, events) => events.process('p', { onRecord() {} }).deadLetters, []),
  ).rejects.toThrow("Give it onError: 'deadLetters'");
});

test("testJob applies a source's schema, and has its dead letters", async () => {
  const jobWith = (keepsLetters: boolean) =>
    defineJob('j', (job) => {
      const numbers = job.from('in', files.read('in.jsonl', { schema: z.string().transform(Number) }));
      numbers.to('out', memorySink());
      if (keepsLetters) numbers.deadLetters.map(({ raw }) => String(raw)).to('bad', memorySink());
    });
  const t = await testJob(jobWith(true));
  await t.feed('in', ['1', 2]);
  await t.reject('in', 'oops');
  await t.crash();
  expect([t.output('out'), t.output('bad')]).toEqual([[1], ['2', 'oops']]);
  await expect((await testJob(jobWith(false))).feed('in', [2])).rejects.toThrow(
    /^Source "in": the record 2: it does not fit the schema/,
  );
});
