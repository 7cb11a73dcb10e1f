import { expect, test } from 'vitest';
import { defineJob, TailraceError } from '../../src/index.ts';
import { until } from '../support/workspace.ts';
import { failureOf, listSource, start } from './harness.ts';

/** A job whose sink has work left when the input ends, until the test ends that. */
function startSettling() {
  const seen = { commits: [] as string[], published: () => 0, end: (() => {}) as (error?: Error) => void };
  let stage = 'writing';
  const sink = {
    openWriter: ({ published }: { published: () => number }) => ({
      write: () => void (seen.published = published),
      prepare: () => stage,
      settle: () =>
        new Promise<void>((resolve, reject) => {
          stage = 'settling';
          seen.end = (error) => ((stage = 'settled'), error ? reject(error) : resolve());
        }),
    }),
    openCommitter: () => ({
      commit: ({ staged }: { staged: readonly string[] }) => void seen.commits.push(...staged),
    }),
  };
  const run = start(defineJob('j', (job) => job.from('in', listSource([1])).to('out', sink)));
  const settling = until(
    'checkpoints go on',
    () => seen.commits.filter((it) => it === 'settling').length > 2,
  );
  return { ...run, seen, settling };
}

test('a job whose input has ended waits for its sink, and publishes what that leaves', async () => {
  const { result, seen, settling } = startSettling();
  await settling;
  expect(seen.published()).toBeGreaterThan(2);
  seen.end();
  expect(await result).toEqual({ status: 'finished' });
  expect(seen.commits.at(-1)).toBe('settled');
});

test('a stop does not wait for the sink', async () => {
  const { stop, settling } = startSettling();
  await settling;
  expect(await stop()).toEqual({ status: 'stopped' });
});

test('a sink that fails to settle fails the job', async () => {
  const { result, seen, settling } = startSettling();
  await settling;
  seen.end(new TailraceError('data', 'no luck'));
  expect((await failureOf(result)).message).toBe('Sink "out": no luck');
});
