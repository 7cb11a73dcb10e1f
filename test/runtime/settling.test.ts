import { expect, test } from 'vitest';
import { defineJob, TailraceError } from '../../src/index.ts';
import { until } from '../support/workspace.ts';
import { failureOf, listSource, start } from '../support/engine.ts';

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

test('a job that has read all waits for its committer after the last commit', async () => {
  const events: string[] = [];
  let end = () => {};
  const sink = {
    openWriter: () => ({ write: () => {}, prepare: () => (events.length === 0 ? 'rows' : undefined) }),
    openCommitter: () => ({
      commit: () => void events.push('commit'),
      settle: () => new Promise<void>((resolve) => (events.push('settle'), (end = resolve))),
      close: () => void events.push('close'),
    }),
  };
  const { result } = start(defineJob('j', (job) => job.from('in', listSource([1])).to('out', sink)));
  await until('it settles', () => events.includes('settle'));
  expect(events).toEqual(['commit', 'settle']);
  end();
  expect(await result).toEqual({ status: 'finished' });
});

test.each(['catches up', 'fails', 'is stopped'])(
  'a sink that is behind holds the input and not the checkpoints, until it %s',
  async (ending) => {
    const seen = { batches: 0, checkpointsWhileBehind: 0 };
    let [isBehind, end] = [false, (() => {}) as (error?: Error) => void];
    const sink = {
      openWriter: () => ({
        write: () => void (isBehind = ++seen.batches === 2),
        prepare: () => void (isBehind && seen.checkpointsWhileBehind++),
        catchUp: () =>
          isBehind
            ? new Promise<void>(
                (resolve, reject) =>
                  (end = (error) => ((isBehind = false), error ? reject(error) : resolve())),
              )
            : undefined,
      }),
    };
    let position = 0;
    const source = {
      open: () => ({
        read: () => (position < 5 ? { records: [1], position: ++position } : ('end' as const)),
      }),
    };
    const { result, stop } = start(defineJob('j', (job) => job.from('in', source).to('out', sink)));
    await until('checkpoints go on', () => seen.checkpointsWhileBehind > 2);
    expect(seen.batches).toBe(2);
    if (ending === 'is stopped') return expect(await stop()).toEqual({ status: 'stopped' });
    end(ending === 'fails' ? new TailraceError('data', 'no luck') : undefined);
    if (ending === 'fails') return expect((await failureOf(result)).message).toBe('Sink "out": no luck');
    expect([await result, seen.batches]).toEqual([{ status: 'finished' }, 5]);
  },
);
