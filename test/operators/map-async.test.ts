import path from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { defineJob, files, type Stream } from '../../src/index.ts';
import { testJob } from '../../src/testing/index.ts';
import {
  failureOf,
  jsonLines,
  listSource,
  manualSource,
  memorySink,
  project,
  range,
  run,
  start,
} from '../support/engine.ts';
import { until } from '../support/workspace.ts';

type Step = (numbers: Stream<number>) => Stream<unknown>;
const jobOf = (step: Step, source = listSource(range(3)), sink = memorySink()) =>
  defineJob('j', (job) => step(job.from('in', source)).to('out', sink));
const never = () => new Promise<never>(() => {});

/** Calls that end when the test says so. */
function calls() {
  const open = new Map<number, (result: string) => void>();
  const call = (n: number) => new Promise<string>((resolve) => open.set(n, resolve));
  return {
    open,
    call,
    finish: (...numbers: number[]) => numbers.forEach((n) => open.get(n)!(`result ${n}`)),
  };
}

test('calls overlap across batches up to the limit, and results keep their order', async () => {
  const [{ open, call, finish }, sink] = [calls(), memorySink()];
  const { result } = start(
    jobOf((numbers) => numbers.mapAsync(call, { concurrency: 3 }), listSource(range(5), 1), sink),
    { checkpointInterval: '1h' },
  );
  await until('three calls are open', () => open.size === 3);
  finish(2, 1);
  await setImmediate();
  expect([open.size, sink.written]).toEqual([3, []]);
  finish(0);
  await until('the rest are open', () => open.size === 5);
  finish(4, 3);
  await result;
  expect(sink.published()).toEqual(range(5).map((n) => `result ${n}`));
});

test('a result leaves while the input is quiet, and a stop waits for the calls under way', async () => {
  const [{ open, call, finish }, source, sink] = [calls(), manualSource<number>(), memorySink()];
  const { stop } = start(
    jobOf((numbers) => numbers.mapAsync(call), source, sink),
    { checkpointInterval: '1h' },
  );
  source.push({ records: [0, 1], position: 2 });
  await until('both are open', () => open.size === 2);
  finish(0);
  await until('the first has left', () => sink.written.length === 1);
  const stopped = stop();
  finish(1);
  await stopped;
  expect(sink.prepared[0]).toEqual(['result 0', 'result 1']);
});

test('a timeout aborts the call, is tried again, and then fails as transient', async () => {
  const signals: AbortSignal[] = [];
  const step: Step = (numbers) =>
    numbers.mapAsync((_, { signal }) => (signals.push(signal), never()), {
      timeout: 5,
      retries: 2,
      retryDelay: 1,
      concurrency: 1,
    });
  expect(await failureOf(run(jobOf(step), { retries: 0 }))).toMatchObject({
    kind: 'transient',
    message: expect.stringContaining(
      'Step "mapAsync#1" failed on the record 0 after 3 attempts: it gave no result within 5ms',
    ),
  });
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, true, true]);
});

test('retryIf chooses what is tried again, and onError stands in for what still fails', async () => {
  const t = await testJob(
    jobOf((numbers) =>
      numbers.mapAsync(
        (n, { attempt }) => {
          if (attempt <= n) throw new Error(n === 9 ? 'fatal' : `try ${attempt}`);
          return attempt;
        },
        {
          retries: 2,
          retryIf: (error) => (error as Error).message !== 'fatal',
          onError: async (error, n) => `${n}: ${(error as Error).message}`,
        },
      ),
    ),
  );
  await t.feed('in', [0, 2, 3, 9]);
  expect(t.output('out')).toEqual([1, 3, '3: try 3', '9: fatal']);
  expect(t.logs).toEqual([expect.stringContaining('has tried 1 record again')]);
});

test('a failure does not wait for earlier calls, aborts them, and keeps its cause', async () => {
  const [cause, events] = [new RangeError('no'), [] as string[]];
  const step = {
    open: () => void events.push('open'),
    close: () => void events.push('close'),
    async mapAsync(n: number, { signal }: { signal: AbortSignal }) {
      if (n === 2) throw cause;
      signal.addEventListener('abort', () => events.push(`abort ${n}`));
      return never();
    },
  };
  const error = await failureOf(run(jobOf((numbers) => numbers.mapAsync(step, { timeout: '1h' }))));
  expect(error).toMatchObject({
    kind: 'user',
    message: 'Step "mapAsync#1" failed on the record 2: no',
    cause,
  });
  expect(events).toEqual(['open', 'abort 0', 'abort 1', 'close']);
});

test('a file is read in small batches, so that checkpoints need not wait long for slow calls', async () => {
  const [cwd, sizes] = [project({ 'in.jsonl': jsonLines(range(100)) }), [] as number[]];
  const job = defineJob('j', (job) => {
    const numbers = job.from('in', files.read<number>(path.join(cwd, 'in.jsonl')));
    numbers
      .map(String)
      .mapAsync(async (text) => text, { concurrency: 10 })
      .to('out', memorySink());
    numbers.to('sizes', { openWriter: () => ({ write: (records) => void sizes.push(records.length) }) });
  });
  await run(job);
  expect(sizes).toEqual([40, 40, 20]);
});
