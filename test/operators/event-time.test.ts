import fs from 'node:fs';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { defineJob, files, type Source, tumbling } from '../../src/index.ts';
import { testJob } from '../../src/testing/index.ts';
import {
  jsonLines,
  listSource,
  manualSource,
  memorySink,
  project,
  range,
  run,
  start,
} from '../support/engine.ts';
import { tempFolder, until } from '../support/workspace.ts';
import { type Build, type Event, event, jobOf, none, outputOf, testOf } from './harness.ts';

/** Emits the watermark that each record meets. */
const watermarks: Build = (_, events) => events.process('p', { onRecord: (_, ctx) => [ctx.watermark] });
const counts: Build = (byUser) =>
  byUser
    .window(tumbling(10))
    .count('w')
    .map(({ start, value }) => [start, value]);
const at = (...times: number[]) => times.map((time) => event('a', time));

test('after each record, the watermark is the highest time less the delay and one millisecond', async () => {
  expect(await outputOf(watermarks, at(-20, 0, -5, 7, 7), { maxDelay: 3 })).toEqual([
    -Infinity,
    -24,
    -4,
    -4,
    3,
  ]);
});

test.each<[unknown, number]>([
  [1.9, 1],
  [-0.5, -1],
  [5n, 5],
  [new Date(7), 7],
  ['1970-01-01T00:00:01.5Z', 1500],
  ['1970-01-01 01:00+01:00', 0],
  ['1972-02-29T00:00:00-0030', 68_171_400_000],
])('the time %o is %i', async (time, ms) => {
  const times: Build = (_, events) => events.process('p', { onRecord: (_, ctx) => [ctx.time] });
  expect(await outputOf(times, at(time as number))).toEqual([ms]);
});

test.each([
  [undefined, 'ISO 8601'],
  [null, 'ISO 8601'],
  [NaN, 'ISO 8601'],
  [Infinity, 'ISO 8601'],
  [-1.7e18, 'ISO 8601'],
  ['', 'Give'],
  ['17', 'Convert'],
  ['2026-03-01', 'Give'],
  ['2026-03-01T12:00:00', 'Give'],
  ['2026-02-30T00:00:00Z', 'no day 30'],
  [new Date(NaN), 'ISO 8601'],
])('the time %o stops the job, which names the record', async (time, remedy) => {
  await expect(outputOf(watermarks, at(time as number))).rejects.toMatchObject({
    kind: 'data',
    message: expect.stringMatching(
      new RegExp(`^Source "in" failed on the record \\{ user: 'a'.*its time is .*${remedy}.*\\.rejected`),
    ),
  });
});

test('the slowest split sets the watermark, also across a restore', async () => {
  const t = await testOf(counts, {}, { splits: { in: ['fast', 'slow'] } });
  await t.feed('in', at(1, 50), { split: 'fast' });
  await t.restart();
  await t.feed('in', at(2, 9), { split: 'slow' });
  expect(t.output('out')).toEqual([]);
  await t.feed('in', at(10), { split: 'slow' });
  expect(t.output('out')).toEqual([[0, 3]]);
});

test('a silent split holds the watermark back until its idle timeout, and again once it speaks', async () => {
  const t = await testOf(counts, { idleTimeout: '1m' }, { splits: { in: ['busy', 'silent'] } });
  await t.advance('30s');
  await t.feed('in', at(1, 15), { split: 'busy' });
  await t.advance(29_999);
  expect(t.output('out')).toEqual([]);
  await t.advance(1);
  expect(t.output('out')).toEqual([[0, 1]]);
  await t.feed('in', at(16), { split: 'silent' });
  await t.feed('in', at(99), { split: 'busy' });
  expect(t.output('out')).toHaveLength(1);
  await t.advance('1m');
  expect(t.output('out').at(-1)).toEqual([10, 2]);
});

test('in a union, a source that is idle or has ended holds the other back no longer, and closes nothing itself', async () => {
  const t = await testJob(
    defineJob('j', (job) => {
      const [a, b, c] = ['a', 'b', 'c'].map((id) =>
        job.from(id, none<Event>(), { time: (e) => e.at, idleTimeout: id === 'c' ? 100 : undefined }),
      );
      const all = a.union(
        b.map((e) => e),
        c.filter(() => true),
      );
      counts(
        all.keyBy((e) => e.user),
        all,
        job,
      ).to('out', memorySink());
    }),
  );
  await t.feed('a', at(1, 35));
  await t.feed('b', at(2, 12));
  expect(t.output('out')).toEqual([]);
  await t.advance(100);
  expect(t.output('out')).toEqual([[0, 2]]);
  await t.end('b');
  await t.restart();
  await t.advance(100);
  await t.end('a');
  await t.feed('c', at(36));
  expect(t.output('out')).toEqual([
    [0, 2],
    [10, 1],
  ]);
  await t.end();
  expect(t.published('out').at(-1)).toEqual([30, 2]);
});

test('event time stands still on a quiet input, unless it is asked to follow the clock', async () => {
  const minutes: Build = (byUser) =>
    byUser
      .window(tumbling('1m'))
      .count('w')
      .map(({ start }) => start);
  const [still, moving] = [
    await testOf(minutes, { maxDelay: '5s' }),
    await testOf(minutes, { maxDelay: '5s', advanceWhenQuiet: '10s' }),
  ];
  for (const t of [still, moving]) {
    await t.advance('1h');
    await t.feed('in', at(20_000));
    await t.advance('9s');
    await t.feed('in', at(30_000));
    // Thirty seconds to the window's end, and five for the delay.
    await t.advance(34_900);
    expect(t.output('out')).toEqual([]);
    await t.advance(100);
  }
  expect([still.output('out'), moving.output('out')]).toEqual([[], [0]]);
});

test.each([
  ['is behind', { position: 1, caughtUp: false }],
  ['holds its watermark', { position: 1, holdWatermark: true }],
  ['is inside a transaction', { midTransaction: true }],
] as const)('a source that %s is neither quiet nor idle, and one that has caught up is', async (_, news) => {
  const [source, sink] = [manualSource<Event>(), memorySink()];
  const build: Build = (byUser, events, job) =>
    counts(byUser, events, job).union(
      byUser.process('clock', {
        onRecord: (e, ctx) => void (e.at === 1 && ctx.setTimer(ctx.now + 300, 'processing')),
        onTimer: () => ['waited'],
      }),
    );
  start(jobOf(build, { advanceWhenQuiet: 20, idleTimeout: 20 }, source, sink), { checkpointInterval: '1h' });
  source.push({ records: at(1), ...news });
  await until('time has passed', () => sink.written.includes('waited'));
  source.push({ records: at(2), position: 2, caughtUp: true });
  await until('the window has closed', () => sink.written.length > 1);
  expect(sink.written).toEqual(['waited', [0, 2]]);
});

test('a watermark that is held, as in a table scan, moves when it is let go, also after a restart', async () => {
  const [state, sink] = [tempFolder(), memorySink()];
  const runWith = (...batches: object[]) => {
    const source = {
      open: () => ({ read: () => ({ position: 0, ...batches.shift(), caughtUp: batches.length === 0 }) }),
    };
    return run(jobOf(counts, {}, source as Source<Event>, sink), { state, untilCaughtUp: true });
  };
  await runWith({ records: at(35, 1), holdWatermark: true });
  await runWith({ records: at(2, 12), holdWatermark: true });
  expect(sink.published()).toEqual([]);
  expect(await runWith({ records: [] })).toEqual({ status: 'finished' });
  expect(sink.published()).toEqual([
    [0, 2],
    [10, 1],
  ]);
});

test('a time from the future is rejected, and makes nothing late', async () => {
  const t = await testJob(
    defineJob('j', (job) => {
      const events = job.from('in', none<Event>(), { time: (e) => e.at, maxAhead: 10 });
      counts(
        events.keyBy((e) => e.user),
        events,
        job,
      ).to('out', memorySink());
      events.rejected.map((e) => e.at).to('rejected', memorySink());
    }),
    { now: 5 },
  );
  await t.feed('in', at(1, 16, 2, NaN, 15));
  expect([t.output('out'), t.output('rejected'), t.logs]).toEqual([[[0, 2]], [16, NaN], []]);
});

test('late and rejected records that no stream takes are warned of, and counted across runs', async () => {
  const state = tempFolder();
  const events = at(100, 9e14, ...range(12));
  const runUpTo = async (count: number) => {
    const { result, log } = start(
      jobOf(counts, { maxAhead: '1h', maxDelay: 0 }, listSource(events.slice(0, count))),
      {
        state,
      },
    );
    return { result: await result, lines: log.lines.slice(1) };
  };
  expect(await runUpTo(5)).toEqual({
    result: { status: 'finished', late: { w: 3 }, rejected: { in: 1 } },
    lines: [
      expect.stringMatching(
        /^warning: Source "in" has set aside 1 rejected record, such as .*maxAhead.*\.rejected stream/,
      ),
      expect.stringMatching(
        /^warning: Step "w" has set aside 1 late record, such as .*its time is 0, and the watermark had reached 99.*\.late stream/,
      ),
      '"in" has had 1 rejected record in all.',
      '"w" has had 3 late records in all.',
      expect.stringMatching(/^warning: Records are set aside in .*tailrace set-aside/),
    ],
  });
  const { result, lines } = await runUpTo(14);
  expect(result.late).toEqual({ w: 12 });
  expect(lines.join().match(/aside \d+/g)).toEqual(['aside 4', 'aside 10']);
});

test('a stop fires no open window, and the next run goes on with it', async () => {
  const [state, source, sink] = [tempFolder(), manualSource<Event>(), memorySink()];
  const first = start(jobOf(counts, {}, source, sink), { state });
  source.push({ records: at(1, 11), position: 1 });
  await until('the first window has fired', () => sink.written.length > 0);
  await first.stop();
  source.push({ records: at(12), position: 2 }, 'end');
  await run(jobOf(counts, {}, source, sink), { state });
  expect(sink.published()).toEqual([
    [0, 1],
    [10, 2],
  ]);
});

function filesJob(cwd: string, sink: ReturnType<typeof memorySink>, build = counts) {
  return jobOf(build, {}, files.read<Event>(path.join(cwd, '*.jsonl')), sink);
}

test('files that cover the same time lose nothing to lateness', async () => {
  const cwd = project({
    '1.jsonl': jsonLines(at(1, 11, 21)),
    '2.jsonl': '',
    '3.jsonl': `\ufeff\r\n${jsonLines(at(2, 12, 22))}`,
  });
  const sink = memorySink();
  expect(await run(filesJob(cwd, sink))).toEqual({ status: 'finished' });
  expect(sink.published()).toEqual([
    [0, 2],
    [10, 2],
    [20, 2],
  ]);
});

test('files that follow one another do not hold the watermark back', async () => {
  const cwd = project({
    '1.jsonl': jsonLines(at(1, 2)),
    '2.jsonl': jsonLines(at(11, 12, 13)),
    '3.jsonl': jsonLines(at(21, 22)),
  });
  const sink = memorySink();
  await run(filesJob(cwd, sink, watermarks));
  expect(sink.published()).toEqual([-Infinity, 0, 10, 10, 11, 20, 20]);
});

test('a later run with a new file opens new windows, and never fires a closed one again', async () => {
  const [cwd, state, sink] = [project({ '1.jsonl': jsonLines(at(1, 11)) }), tempFolder(), memorySink()];
  await run(filesJob(cwd, sink), { state });
  fs.writeFileSync(path.join(cwd, '2.jsonl'), jsonLines(at(19, 20, 21)));
  await expect(run(filesJob(cwd, sink), { state })).rejects.toThrow(
    /earlier run's input closed its window.*may be published\.\n.*--until-caught-up/,
  );
  const bounded = jobOf(counts, { maxDelay: 0 }, files.read<Event>(path.join(cwd, '*.jsonl')), sink);
  expect(await run(bounded, { state })).toMatchObject({ late: { w: 1 } });
  await run(filesJob(cwd, sink), { state });
  expect(sink.published()).toEqual([
    [0, 1],
    [10, 1],
    [20, 2],
  ]);
});

test('a file that waits for its turn is not idle', async () => {
  const [cwd, state, sink] = [
    project({ '1.jsonl': jsonLines(at(1)), '2.jsonl': jsonLines(at(2)) }),
    tempFolder(),
    memorySink(),
  ];
  // Small batches that take time let the timeout pass while the first file is read.
  const build: Build = (_, events, job) => {
    const slow = events.mapAsync((e) => setTimeout(2, e), { concurrency: 1 });
    return counts(
      slow.keyBy((e) => e.user),
      slow,
      job,
    );
  };
  const job = jobOf(build, { idleTimeout: 1 }, files.read<Event>(path.join(cwd, '*.jsonl')), sink);
  await run(job, { state });
  for (const name of ['1.jsonl', '2.jsonl'])
    fs.appendFileSync(path.join(cwd, name), jsonLines(at(...range(30).map((n) => 10 + n))));
  expect(await run(job, { state })).toEqual({ status: 'finished' });
  expect(sink.published()).toEqual([
    [0, 2],
    [10, 20],
    [20, 20],
    [30, 20],
  ]);
});

test('what onBroadcast emits before there is any event time is late, and stops nothing', async () => {
  const t = await testOf((byUser, events, job) => {
    const echoed = byUser
      .connect(job.from('rules', none<Event>()).broadcast())
      .process('p', { onRecord() {}, onBroadcast: (rule) => [rule] });
    return counts(
      echoed.keyBy((e) => e.user),
      events,
      job,
    );
  });
  await t.feed('rules', at(0));
  expect(t.logs).toEqual([expect.stringContaining('emitted before its step had seen any event time')]);
});

test('rejected records that meet the others again keep their place among them', async () => {
  const t = await testJob(
    defineJob('j', (job) => {
      const events = job.from('in', none<Event>(), { time: (e) => e.at });
      events
        .union(events.rejected)
        .process('p', { onRecord: (e) => [e.at] })
        .to('out', memorySink());
    }),
  );
  await t.feed('in', at(1, NaN, 2));
  expect(t.output('out')).toEqual([1, NaN, 2]);
});

test('a job that has caught up says which steps still wait for event time', async () => {
  const source = { open: () => ({ read: () => ({ records: at(1), position: 1, caughtUp: true }) }) };
  const { result, log } = start(jobOf(counts, {}, source), { untilCaughtUp: true });
  await result;
  expect(log.lines.slice(1)).toEqual([
    'Windows, timers or events of "w" wait for event time to move on. They are saved for the next run.',
  ]);
});
