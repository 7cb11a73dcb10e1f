import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { defineJob, type Source } from '../../src/index.ts';
import { tempFolder, until } from '../support/workspace.ts';
import { failureOf, listSource, manualSource, memorySink, run, start } from '../support/engine.ts';

function unionJob<T>(...sources: Source<T>[]) {
  const sink = memorySink<T>();
  const job = defineJob('j', (job) => {
    const [first, ...rest] = sources.map((source, index) => job.from(`in${index}`, source));
    first.union(...rest).to('out', sink);
  });
  return { job, sink };
}

/** Checkpoints fall due only when the test calls what this returns. */
function manualClock() {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  onTestFinished(() => void vi.useRealTimers());
  return () => void vi.advanceTimersToNextTimer();
}

test('a quiet input outlasts a finished one, and checkpoints go on meanwhile', async () => {
  const quiet = manualSource<string>();
  const { job, sink } = unionJob(listSource(['a']), quiet);
  const { result } = start(job);
  await until('the finished input is published', () => sink.published().length > 0);
  await sink.checkpoints(5);
  quiet.push({ records: [], position: 0 }, { records: [], position: 0, caughtUp: true });
  await sink.checkpoints(5);
  quiet.push({ records: ['late'], position: 1 }, 'end');
  expect(await result).toEqual({ status: 'finished' });
  expect(sink.published()).toEqual(['a', 'late']);
});

test('an input that never waits starves neither checkpoints nor another input', async () => {
  const other = manualSource<string>();
  const { job, sink } = unionJob({ open: () => ({ read: () => ({ records: [], position: 0 }) }) }, other);
  const { stop } = start(job);
  await sink.checkpoints(2);
  other.push({ records: ['x'], position: 1 });
  await until('the other input is published', () => sink.published().length > 0);
  expect(await stop()).toEqual({ status: 'stopped' });
});

test('untilCaughtUp ends the job when every source has caught up, and reads no further', async () => {
  const [a, b] = [manualSource<string>(), manualSource<string>()];
  const { job, sink } = unionJob(a, b);
  const { result } = start(job, { untilCaughtUp: true });
  a.push({ records: ['a1'], position: 1, caughtUp: true }, { records: ['a2'], position: 2 });
  await sink.checkpoints(3);
  b.push({ records: ['b1'], position: 1, caughtUp: true });
  expect(await result).toEqual({ status: 'finished' });
  expect(sink.published()).toEqual(['a1', 'b1']);
});

test('a barrier waits for the end of a transaction', async () => {
  const tick = manualClock();
  const source = manualSource<string>();
  const { job, sink } = unionJob(source);
  const { result } = start(job);
  source.push({ records: ['begin'], midTransaction: true });
  await until('the transaction has begun', () => sink.written.length === 1);
  tick();
  source.push({ records: ['more'], midTransaction: true });
  await until('it has gone on', () => sink.written.length === 2);
  source.push({ records: ['commit'], position: 1 }, { records: ['next'], position: 2 }, 'end');
  await result;
  expect(sink.prepared.slice(0, 2)).toEqual([['begin', 'more', 'commit'], ['next']]);
});

test('with two sources, the one at a position is held until the other reaches one', async () => {
  const tick = manualClock();
  const [a, b] = [manualSource<string>(), manualSource<string>()];
  const { job, sink } = unionJob(a, b);
  const { result } = start(job);
  const written = (record: string) => until(`${record} is written`, () => sink.written.includes(record));
  a.push({ records: ['a1'], midTransaction: true });
  await written('a1');
  b.push({ records: ['b1'], midTransaction: true });
  await written('b1');
  tick();
  // If `a` could begin its next transaction now, the two might never stand at positions together.
  a.push({ records: ['a2'], position: 1 }, { records: ['a3'], midTransaction: true });
  await written('a2');
  b.push({ records: ['b2'], position: 1 });
  await written('a3');
  a.push({ records: [], position: 2 }, 'end');
  b.push('end');
  await result;
  expect(sink.prepared.slice(0, 2)).toEqual([['a1', 'b1', 'a2', 'b2'], ['a3']]);
});

test('a stop waits for the end of a transaction, and the next run resumes behind it', async () => {
  const source = manualSource<string>();
  const { job, sink } = unionJob(source);
  const { stop, state } = start(job);
  source.push({ records: ['begin'], midTransaction: true });
  await until('the transaction has begun', () => sink.written.length === 1);
  const stopped = stop();
  await setImmediate();
  source.push({ records: ['commit'], position: 9 }, 'end');
  expect(await stopped).toEqual({ status: 'stopped' });
  expect(sink.published()).toEqual(['begin', 'commit']);
  await run(job, { state });
  expect(source.opened).toEqual([undefined, 9]);
});

test.each(['throws', 'returns'])('a stop reaches a source that waits in open, and then %s', async (how) => {
  const events: string[] = [];
  const { job } = unionJob({
    async open({ signal }) {
      events.push('open');
      await once(signal, 'abort');
      if (how === 'throws') throw signal.reason;
      return { read: () => (events.push('read'), 'end'), close: () => void events.push('close') };
    },
  });
  const { stop } = start(job);
  await until('the source is opening', () => events.length > 0);
  expect(await stop()).toEqual({ status: 'stopped' });
  expect(events).toEqual(how === 'throws' ? ['open'] : ['open', 'close']);
});

test('each split keeps the position that came with its last batch, whatever becomes of that object', async () => {
  const state = tempFolder();
  const restored: unknown[] = [];
  const { job } = unionJob({
    open({ positions }) {
      restored.push(Object.fromEntries(positions));
      const position = { at: 0 };
      const splits = positions.size > 0 ? [] : ['x', 'y', 'x'];
      return {
        read: () => (
          position.at++,
          splits.length > 0 ? { records: [], split: splits.shift(), position } : 'end'
        ),
      };
    },
  });
  for (let runs = 0; runs < 3; runs++) await run(job, { state });
  const saved = { x: { at: 3 }, y: { at: 2 } };
  expect(restored).toEqual([{}, saved, saved]);
});

test.each([
  ['nothing', [undefined], /returned no batch/],
  ['an array', [[1]], /returned no batch/],
  ['no position', [{ records: [1] }], /without a position/],
  [
    'the end inside a transaction',
    [{ records: [1], midTransaction: true }, 'end'],
    /ended after a midTransaction/,
  ],
  [
    'a position that cannot be saved',
    [{ records: [1], position: { url: new URL('a:b') } }],
    /position\.url is/,
  ],
])('a read that gives %s fails the job, and is not taken for the end', async (_, results, message) => {
  const { job, sink } = unionJob({ open: () => ({ read: () => results.shift() as never }) });
  const error = await failureOf(run(job));
  expect(error.message).toMatch(/^Source "in0": /);
  expect(error.message).toMatch(message);
  expect(sink.published()).toEqual([]);
});
