import { once } from 'node:events';
import http from 'node:http';
import { PassThrough, Readable } from 'node:stream';
import { setTimeout } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';

import {
  batchSink,
  defineJob,
  files,
  fromIterable,
  type Sink,
  type Source,
  toArray,
  tumbling,
} from '../../src/index.ts';
import { readSetAside, setAsideNames } from '../../src/runtime/checkpoints/set-aside.ts';
import { LocalStore } from '../../src/storage/local-store.ts';
import {
  failureOf,
  jsonLines,
  manualSource,
  memorySink,
  passing,
  range,
  run,
  start,
} from '../support/engine.ts';
import { freePort } from '../support/mysql-server.ts';
import { until } from '../support/workspace.ts';

const copying = <T>(source: Source<T>, sink: Sink<T>) =>
  defineJob('copy', (job) => job.from('in', source).to('out', sink));

async function setAsideIn(state: string) {
  const store = new LocalStore(state);
  const entries = await Promise.all((await setAsideNames(store)).map((name) => readSetAside(store, name)));
  return entries.flat().map(({ record }) => record);
}

/** Endless inputs, each with how many items it has given up. */
const INPUTS: Record<string, (count: { taken: number }) => Iterable<number> | AsyncIterable<number>> = {
  *'a generator'(count) {
    for (;;) yield count.taken++;
  },
  async *'an async generator'(count) {
    for (;;) yield await setTimeout(1).then(() => count.taken++);
  },
  'a stream': (count) =>
    new Readable({
      objectMode: true,
      read() {
        this.push(count.taken++);
      },
    }),
};

test.each(Object.keys(INPUTS))('a stop processes all that was taken from %s', async (name) => {
  const [count, out] = [{ taken: 0 }, [] as number[]];
  const job = defineJob('copy', (job) =>
    job
      .from('in', fromIterable(INPUTS[name](count)))
      .mapAsync(async (n) => n, { concurrency: 20 })
      .to('out', toArray(out)),
  );
  const { stop } = start(job, { checkpointInterval: '1h' });
  await until('some are taken', () => count.taken > 20);
  expect(await stop()).toEqual({ status: 'stopped' });
  expect(out).toEqual(range(count.taken));
});

test.each(Object.keys(INPUTS).slice(0, 2))(
  'a failure sets aside all that was taken from %s and is not published',
  async (name) => {
    const [count, out] = [{ taken: 0 }, [] as number[]];
    const fail = (n: number) => (out.length > 0 ? (undefined as unknown as () => number)() : n);
    const job = defineJob('copy', (job) =>
      job
        .from('in', fromIterable(INPUTS[name](count)))
        .map(fail)
        .to('out', toArray(out)),
    );
    const { result, state, log } = start(job);
    await failureOf(result);
    expect([...out, ...(await setAsideIn(state))]).toEqual(range(count.taken));
    expect(log.lines.at(-1)).toContain('They are set aside');
  },
);

test('a stop takes what is written to a stream, and fires no window', async () => {
  const [input, sink, seen] = [new PassThrough({ objectMode: true }), memorySink(), [] as number[]];
  const job = defineJob('j', (job) => {
    const numbers = job.from('in', fromIterable<number>(input), { time: (n) => n });
    numbers
      .keyBy(() => 0)
      .window(tumbling('1h'))
      .count('w')
      .to('out', sink);
    numbers.to('seen', toArray(seen));
  });
  const { stop } = start(job);
  input.write(0);
  await until('it reads', () => seen.length > 0);
  for (const n of range(10_000)) input.write(n + 1);
  await stop();
  expect([seen, sink.published()]).toEqual([range(10_001), []]);
});

test('a stop processes the whole lines that a stream of bytes has given, and says how far that is', async () => {
  const [input, out] = [new PassThrough(), [] as unknown[]];
  let isBegun = false;
  const job = defineJob('j', (job) =>
    job
      .from('in', files.read(input))
      .mapAsync((n) => ((isBegun = true), setTimeout(1, n)), { concurrency: 20 })
      .to('out', toArray(out)),
  );
  const { stop, log } = start(job);
  input.write(`${jsonLines(range(1000))}10`);
  await until('it reads', () => isBegun);
  await stop();
  expect(out).toEqual(range(1000));
  expect(log.lines).toContain('the stream has been read through line 1000.');
});

test('a stop processes what a stream of bytes has buffered, and sets half a line aside', async () => {
  const [input, out] = [new PassThrough(), [] as unknown[]];
  const { stop, state } = start(copying(files.read(input), toArray(out)));
  input.write('0\n');
  await until('it reads', () => out.length > 0);
  for (const n of range(50_000)) input.write(`${n + 1}\n`);
  input.write('{"half":');
  await stop();
  expect([out, await setAsideIn(state)]).toEqual([range(50_001), ['{"half":']]);
});

test('a failure sets aside what a stream of bytes has buffered', async () => {
  const input = new PassThrough();
  for (const n of range(50_000)) input.write(n === 100 ? 'oops\n' : `${n}\n`);
  const { result, state } = start(copying(files.read(input), toArray([])));
  await failureOf(result);
  expect(new Set(await setAsideIn(state))).toEqual(
    new Set(range(50_000).map((n) => (n === 100 ? 'oops' : n))),
  );
});

test('a generator is read no further ahead than a slow step takes in a batch', async () => {
  let [taken, calls] = [0, 0];
  const numbers = (function* () {
    for (;;) yield taken++;
  })();
  const out: number[] = [];
  const { stop } = start(
    defineJob('j', (job) =>
      job
        .from('in', fromIterable(numbers))
        .mapAsync((n) => (calls++, setTimeout(1, n)), { concurrency: 5 })
        .to('out', toArray(out)),
    ),
  );
  await until('it reads', () => calls > 0);
  const ahead = taken - calls;
  await stop();
  expect(ahead).toBeLessThan(100);
  expect(out).toEqual(range(taken));
});

test('the good records beside a bad line are set aside with it', async () => {
  const { result, state } = start(copying(files.read(Readable.from(['1\noops\n3\n'])), toArray([])));
  expect((await failureOf(result)).message).toContain('line 2');
  expect(await setAsideIn(state)).toEqual([1, 3, 'oops']);
});

test.each(['write', 'commit'])(
  'records since the checkpoint are given again after a failure in a %s',
  async (place) => {
    const sink = memorySink<number>();
    let failures = 2;
    const failIn = (here: string) => {
      if (here === place && failures-- > 0) throw passing();
    };
    const failing = {
      openWriter() {
        const writer = sink.openWriter();
        return { ...writer, write: (records: readonly number[]) => (writer.write(records), failIn('write')) };
      },
      openCommitter: () => ({
        commit: (commit: never) => (sink.openCommitter().commit(commit), failIn('commit')),
      }),
    };
    const { result, state } = start(copying(fromIterable(range(20_000).values()), failing));
    await result;
    expect([sink.published(), await setAsideIn(state)]).toEqual([range(20_000), []]);
  },
);

test("a source of one's own that cannot rewind is opened again at the last position that it gave", async () => {
  const [source, sink] = [manualSource<number>(), memorySink()];
  source.push(
    { records: [1], position: 1 },
    { records: [2], position: 2 },
    passing(),
    { records: [3], position: 3 },
    'end',
  );
  await run(copying({ ...source, canRewind: false }, sink), { checkpointInterval: '1h' });
  expect([sink.published(), source.opened]).toEqual([
    [1, 2, 3],
    [undefined, 2],
  ]);
});

test('a read that was waiting when its attempt failed gives nothing to the next', async () => {
  const [sink, waiting] = [memorySink(), [] as (() => void)[]];
  const source: Source<number, number> = {
    canRewind: false,
    open({ positions }) {
      let last = positions.get('main') ?? 0;
      return {
        async read() {
          if (last === 1 && waiting.length === 0) await new Promise<void>((resolve) => waiting.push(resolve));
          waiting[0]?.();
          return last === 3 ? 'end' : { records: [++last], position: last };
        },
      };
    },
  };
  let failures = 0;
  const prepare = () => (waiting.length > 0 && failures++ === 0 ? Promise.reject(passing()) : undefined);
  const job = defineJob('j', (job) => {
    const numbers = job.from('in', source);
    numbers.to('out', sink);
    numbers.to('failing', { openWriter: () => ({ write() {}, prepare }) });
  });
  await run(job);
  expect(sink.published()).toEqual([1, 2, 3]);
});

test('a retry gets the records as they were, also after a schema has thrown and if they look huge', async () => {
  const sink = memorySink<{ n: number }>();
  const failures = new Set(['schema', 'step']);
  const failOnce = (place: string) => (failures.delete(place) ? Promise.reject(passing()) : undefined);
  const padding = 'x'.repeat(2 ** 21);
  const items = range(3000).map((n) => ({ n, padding: n === 0 ? padding : '' }));
  const validate = async (item: unknown) => (await failOnce('schema'), { value: item as (typeof items)[0] });
  const schema = { '~standard': { version: 1, vendor: 'test', validate } } as const;
  const job = defineJob('j', (job) =>
    job
      .from('in', fromIterable(items.values(), { schema }))
      .mapAsync(async (item) => (item.n++, await failOnce('step'), item))
      .to('out', sink),
  );
  await run(job);
  expect(sink.published().map(({ n }) => n - 1)).toEqual(range(3000));
});

test('a failure sets aside what is written to a stream too, as text if need be', async () => {
  const input = new PassThrough({ objectMode: true });
  for (const item of [...range(20_000), new URL('file:///a')]) input.write(item);
  const { result, state } = start(
    copying(fromIterable(input), { openWriter: () => ({ write: () => Promise.reject(new Error('no')) }) }),
  );
  await failureOf(result);
  expect(await setAsideIn(state)).toEqual([...range(20_000), expect.stringContaining("href: 'file:///a'")]);
});

test('what is kept for a retry is bounded, by checkpoints that come early', async () => {
  const megabyte = 'x'.repeat(2 ** 20);
  let [written, mostPerCheckpoint] = [0, 0];
  const sink: Sink<string> = {
    openWriter: () => ({
      write: (records) => void (mostPerCheckpoint = Math.max(mostPerCheckpoint, (written += records.length))),
      prepare: () => void (written = 0),
    }),
  };
  let count = 0;
  const source: Source<string> = {
    canRewind: false,
    open: () => ({ read: () => (count < 1000 ? { records: [megabyte], position: ++count } : 'end') }),
  };
  await run(copying(source, sink), { checkpointInterval: '1h' });
  expect([count, mostPerCheckpoint <= 130]).toEqual([1000, true]);
});

test('a fetch that cannot connect is retried, and loses nothing', async () => {
  const [port, received] = [await freePort(), [] as string[]];
  const server = http.createServer((request, response) => response.end(void received.push(request.url!)));
  onTestFinished(() => void server.close());
  const sink = batchSink<number>((records) => fetch(`http://127.0.0.1:${port}/${records.join()}`));
  const { result, log } = start(copying(fromIterable([1, 2].values()), sink));
  await until('it has failed', () =>
    log.lines.some((line) => /fetch failed \(connect ECONNREFUSED.*\nRetry 1/.test(line)),
  );
  await once(server.listen(port, '127.0.0.1'), 'listening');
  await result;
  expect(received).toEqual(['/1,2']);
});
