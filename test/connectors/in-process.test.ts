import { once } from 'node:events';
import fs from 'node:fs';
import { PassThrough, Readable, Writable } from 'node:stream';
import { expect, test } from 'vitest';
import { planRun } from '../../src/hosts/plan-run.ts';
import {
  type BatchContext,
  batchSink,
  defineJob,
  fromIterable,
  pagedSource,
  type Sink,
  type Source,
  toArray,
  toIterable,
  toWritable,
} from '../../src/index.ts';
import { failureOf, manualSource, passing, range, run, start } from '../support/engine.ts';
import { tempFolder, until } from '../support/workspace.ts';

const copying = <T>(source: Source<T>, sink: Sink<T>) =>
  defineJob('copy', (job) => job.from('in', source).to('out', sink));

test('an array is read once over retries and runs, and may grow', async () => {
  const [items, out, state] = [range(10_000), [] as number[], tempFolder()];
  let failures = 0;
  const job = defineJob('copy', (job) =>
    job
      .from('in', fromIterable(items))
      .map((n) => {
        if (n === 9000 && failures++ === 0) throw passing();
        return n;
      })
      .to('out', toArray(out)),
  );
  const { result, log } = start(job, { state });
  await result;
  items.push(10_000);
  await run(job, { state });
  expect(out).toEqual(items);
  expect(log.lines.join()).not.toContain('cannot rewind');
  items[10_000] = -1;
  expect((await failureOf(run(job, { state }))).message).toContain('the last of them has changed');
  items.length = 5;
  expect((await failureOf(run(job, { state }))).message).toContain(
    'has read 10001 items, and the array has 5',
  );
});

test('a job is told at the start if an exactly-once sink is behind a source that cannot rewind', async () => {
  const job = defineJob('copy', (job) => {
    const numbers = job.from('in', fromIterable(new Set([1, 2]))).map((n) => n);
    numbers.to('exact', toArray([]));
    numbers.to(
      'loose',
      batchSink(() => undefined),
    );
    job.from('other', fromIterable([3])).to('safe', toArray([]));
  });
  const { result, log } = start(job);
  await result;
  expect(log.lines[0]).toMatch(
    /^warning: Source "in" cannot rewind, so "exact" will not get its records exactly once/,
  );
  expect(() => planRun(job, {}, true)).toThrow(
    'On Flink, Source "in", which cannot rewind, is not supported',
  );
});

test('an iterable that breaks off fails the job without a retry, and a slow sink holds an endless one back', async () => {
  const broken = new Readable({
    objectMode: true,
    read: () => void broken.destroy(Object.assign(new Error('reset'), { code: 'ECONNRESET' })),
  });
  expect((await failureOf(run(copying(fromIterable(broken), toArray([]))))).message).toBe(
    'Source "in": reset, and it cannot be read again.',
  );

  let [made, taken, isClosed] = [0, 0, false];
  function* endless() {
    try {
      for (;;) yield made++;
    } finally {
      isClosed = true;
    }
  }
  const out = toIterable<number>();
  const { stop } = start(copying(fromIterable(endless()), out));
  for await (const record of out) {
    expect(record).toBe(taken++);
    if (taken === 30_000) void stop();
    if (taken % 1000 === 0) expect(made - taken).toBeLessThan(3 * 4096);
  }
  expect(taken).toBeGreaterThanOrEqual(30_000);
  await until('the generator is closed', () => isClosed);
});

test("a loop over toIterable() gets the job's failure, and leaving it early fails the job", async () => {
  const failing = toIterable<number>();
  const source = manualSource<number>();
  source.push({ records: [1], position: 1 }, new Error('no more'));
  start(copying(source, failing));
  const seen: number[] = [];
  const loop = async () => {
    for await (const record of failing) seen.push(record);
  };
  expect([(await failureOf(loop())).message, seen]).toEqual(['Source "in": no more', [1]]);

  const left = toIterable<number>();
  const { result } = start(copying(fromIterable([1, 2]), left));
  for await (const record of left) if (record === 1) break;
  expect((await failureOf(result)).message).toContain('has ended before the job');
});

test.each([
  [new Writable({ objectMode: true, write: (_, __, done) => done(new Error('full')) }), /^Sink "out": full/],
  [new Writable({ write: (_, __, done) => done() }), /takes text or bytes, and a record is 1/],
  [new PassThrough({ objectMode: true }).end(), /has closed before the job ended/],
])('a stream that cannot be written fails the job (%#)', async (stream, message) => {
  expect((await failureOf(run(copying(fromIterable([1, 2]), toWritable(stream))))).message).toMatch(message);
});

test('pages resume at the saved cursor, after a failure and in a later run', async () => {
  const [rows, out, state, asked] = [range(5), [] as number[], tempFolder(), [] as unknown[]];
  const source = pagedSource(async (cursor?: { after: bigint }) => {
    const from = Number(cursor?.after ?? 0);
    if (asked.push(from) === 2) throw passing();
    const records = rows.slice(from, from + 2);
    return records.length > 0 ? { records, cursor: { after: BigInt(from + records.length) } } : { records };
  });
  await run(copying(source, toArray(out)), { state });
  rows.push(5);
  asked.length = 5;
  await run(copying(source, toArray(out)), { state });
  expect([out, asked.slice(5)]).toEqual([range(6), [5, 6]]);
});

test('polled pages go on until the job stops, or it has caught up', async () => {
  const [rows, out] = [[] as number[], [] as number[]];
  const source = pagedSource((at = 0) => ({ records: rows.slice(at), cursor: rows.length, done: true }), {
    poll: 1,
  });
  const { stop, state } = start(copying(source, toArray(out)));
  for (const n of [1, 2]) {
    rows.push(n);
    await until('it has come', () => out.length === n);
  }
  expect(await stop()).toEqual({ status: 'stopped' });
  rows.push(3);
  await run(copying(source, toArray(out)), { state, untilCaughtUp: true });
  expect(out).toEqual([1, 2, 3]);
});

test.each([
  [() => ({ records: [1], cursor: 'same' }), /the same cursor again/],
  [() => ({ records: [1], next: 2 }), /A page has no option next/],
  [() => [1], /Return \{ records, cursor \}/],
])('a wrong page is refused (%#)', async (load, message) => {
  expect((await failureOf(run(copying(pagedSource(load), toArray([]))))).message).toMatch(message);
});

test('batches end by size, by time, before a checkpoint and at the end', async () => {
  async function batchesOf(maxWait: string, checkpointInterval: string) {
    const [source, batches] = [manualSource<number>(), [] as number[][]];
    const sink = batchSink<number>((records) => void batches.push(records), { maxRecords: 3, maxWait });
    const { result } = start(copying(source, sink), { checkpointInterval });
    source.push({ records: range(4), position: 1 });
    await until('the batches have come', () => batches.length === (maxWait === checkpointInterval ? 1 : 2));
    source.push({ records: [4], position: 2 }, 'end');
    await result;
    return batches.map(String);
  }
  expect(await batchesOf('1ms', '1h')).toEqual(['0,1,2', '3', '4']);
  expect(await batchesOf('1h', '1ms')).toEqual(['0,1,2', '3', '4']);
  expect(await batchesOf('1h', '1h')).toEqual(['0,1,2', '3,4']);
});

test('a batch that comes again has the same key, and one with other records has not', async () => {
  const [calls, items, state] = [[] as BatchContext[], range(4), tempFolder()];
  const sink = batchSink<number>(
    (_, context) => {
      calls.push({ ...context });
      if (calls.length === 4) items[3] = 9;
      if (calls.length === 2 || calls.length === 4) throw passing();
    },
    { maxRecords: 2 },
  );
  await run(copying(fromIterable(items), sink), { state, checkpointInterval: '1h' });
  items.push(0, 1);
  await run(copying(fromIterable(items), sink), { state });
  const keys = calls.map(({ idempotencyKey }) => idempotencyKey);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 0, 1, 0, 5, 6]);
  expect(calls.map(({ offset }) => offset)).toEqual([0, 2, 0, 2, 0, 2, 4]);
  expect(calls.slice(1, 3)).toMatchObject([{ job: 'copy', attempt: 1, checkpoint: 1 }, { attempt: 2 }]);
});

test('a batch that fails on its timer fails the job', async () => {
  const source = manualSource<number>();
  source.push({ records: [1], position: 1 });
  const sink = batchSink(() => Promise.reject(new Error('refused')), { maxWait: 1 });
  expect(await failureOf(run(copying(source, sink), { checkpointInterval: 50 }))).toMatchObject({
    kind: 'user',
    message: 'Sink "out": its function failed: refused',
  });
});

test('a stream that fails before the job reads it fails the job, and not the process', async () => {
  const stream = fs.createReadStream(`${tempFolder()}/missing`);
  const source = fromIterable(stream);
  await until('it has failed', () => stream.closed);
  expect((await failureOf(run(copying(source, toArray([]))))).message).toContain('ENOENT');
});

test.each([
  [
    'batchSink',
    () => batchSink((_, { signal }) => signal.aborted || once(signal, 'abort'), { maxRecords: 1 }),
  ],
  ['toIterable', () => toIterable()],
  ['toWritable', () => toWritable(new Writable({ objectMode: true, write() {} }))],
])('a failure elsewhere ends a write that waits in %s', async (_, sinkOf) => {
  const source = manualSource<number>();
  let hasRecord = false;
  async function commit() {
    source.push({ records: [1], position: 1 });
    await until('the record is on its way', () => hasRecord);
    throw new Error('elsewhere');
  }
  const job = defineJob('j', (job) => {
    const numbers = job.from('in', source);
    numbers.to('fails', {
      openWriter: () => ({ write() {}, prepare: () => 1 }),
      openCommitter: () => ({ commit }),
    });
    numbers.filter(() => (hasRecord = true)).to('waits', sinkOf());
  });
  expect((await failureOf(run(job, { checkpointInterval: 1 }))).message).toContain('elsewhere');
});

test('the key of a batch covers all bytes of its records', async () => {
  const [keys, bytes] = [new Set(), Buffer.alloc(100)];
  const sink = batchSink((_, { idempotencyKey }) => {
    keys.add(idempotencyKey);
    if (bytes[99]++ === 0) throw passing();
  });
  await run(copying(fromIterable([bytes]), sink));
  expect(keys.size).toBe(2);
});
