import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { defineJob, fromIterable, type Source, state, type Stream, tumbling } from '../../src/index.ts';
import { runCli } from '../support/cli.ts';
import { tempFolder, until } from '../support/workspace.ts';
import {
  jsonLines,
  listSource,
  manualSource,
  memorySink,
  project,
  published,
  range,
  run,
  start,
} from '../support/engine.ts';

/** Gives each number that the rules have, and null for any other. */
const lookUp = (id: string, events: Stream<number>, rules: Stream<number>, options = {}) =>
  events.connect(rules.broadcast(options)).process(id, {
    broadcastState: { known: state.map<number, true>() },
    onBroadcast: (rule, ctx) => ctx.broadcastState.known.set(rule, true),
    onRecord: (n, ctx) => [ctx.broadcastState.known.has(n) ? n : null],
  });

const lookUpJob = (
  events: Source<number>,
  rules: Source<number>,
  sink: ReturnType<typeof memorySink>,
  options = {},
) =>
  defineJob('j', (job) =>
    lookUp('find', job.from('events', events), job.from('rules', rules), options).to('out', sink),
  );

test.each(['1', '3'])(
  'every event finds its row in a table that is broadcast from files, at parallelism %s',
  async (threads) => {
    const cwd = project({
      'events.jsonl': jsonLines(range(2000)),
      'rows/1.jsonl': jsonLines(range(1000)),
      'rows/2.jsonl': jsonLines(range(20_000).map((n) => 20_999 - n)),
      'job.mjs': `import { defineJob, files, state } from 'tailrace';
      export default defineJob('j', (job) =>
        job.from('events', files.read('events.jsonl')).keyBy((n) => n)
          .connect(job.from('rows', files.read('rows/*.jsonl')).mapAsync(async (n) => n).broadcast())
          .process('find', {
            broadcastState: { known: state.map() },
            onBroadcast: (n, ctx) => ctx.broadcastState.known.set(n, true),
            onRecord: (n, ctx) => [ctx.broadcastState.known.has(n)],
          })
          .to('out', files.write('out')));`,
    });
    const { code, stderr } = await runCli(
      ['run', 'job.mjs', '--parallelism', threads, '--checkpoint-interval', '1h'],
      { cwd },
    );
    expect(code, stderr).toBe(0);
    expect(published(cwd, 'out')).toEqual(range(2000).map(() => true));
  },
);

test('the other source is not read until the broadcast side has caught up, while checkpoints go on, and again after a retry', async () => {
  const [events, rules, sink] = [manualSource<number>(), manualSource<number>(), memorySink()];
  events.push({ records: [1, 2], position: 1 });
  rules.push({ records: [1], position: 1 });
  start(lookUpJob(events, rules, sink));
  await sink.checkpoints(5);
  expect(sink.written).toEqual([]);
  rules.push({ records: [2], position: 2, caughtUp: true });
  await until('both are published', () => sink.published().length === 2);

  rules.push(Object.assign(new Error('down'), { code: 'ECONNRESET' }));
  await until('it is retried', () => rules.opened.length === 2);
  events.push({ records: [3], position: 2 });
  await sink.checkpoints(5);
  rules.push({ records: [3], position: 3, caughtUp: true });
  await until('the third is published', () => sink.published().length === 3);
  expect(sink.published()).toEqual([1, 2, 3]);
});

test('times that are assigned behind a source that waits do not follow the clock meanwhile', async () => {
  const [events, rules, sink, state] = [
    manualSource<number>(),
    manualSource<number>(),
    memorySink<{ value: number }>(),
    tempFolder(),
  ];
  const seen = memorySink();
  const job = defineJob('j', (job) => {
    const times = job.from('events', events).assignTime('times', { time: (n) => n, advanceWhenQuiet: 400 });
    lookUp('find', times, job.from('rules', rules))
      .keyBy(() => 0)
      .window(tumbling(400))
      .count('w')
      .to('out', sink);
    times.to('seen', seen);
  });
  const first = start(job, { state });
  rules.push({ records: [], position: 0, caughtUp: true });
  events.push({ records: [1], position: 1 });
  await until('the first is read', () => seen.written.length > 0);
  await first.stop();
  const { result } = start(job, { state, checkpointInterval: 100 });
  await sink.checkpoints(6);
  rules.push('end');
  events.push({ records: [2], position: 2 }, 'end');
  await result;
  expect(sink.published().map(({ value }) => value)).toEqual([2]);
});

test('with wait: false it is read at once', async () => {
  const sink = memorySink();
  start(lookUpJob(listSource([1]), manualSource(), sink, { wait: false }));
  await until('the event is published', () => sink.published().length === 1);
  expect(sink.published()).toEqual([null]);
});

test('a broadcast side may wait for another', async () => {
  async function* slowly() {
    for (const n of range(3)) yield await setTimeout(5, n);
  }
  const sink = memorySink();
  const job = defineJob('j', (job) => {
    const rules = lookUp(
      'first',
      job.from('rules', listSource([1, 2, 3])),
      job.from('allowed', fromIterable(slowly())),
    );
    lookUp(
      'second',
      job.from('events', listSource(range(4))),
      rules.filter((n) => n !== null),
    ).to('out', sink);
  });
  await run(job, { checkpointInterval: '1h' });
  expect(sink.published()).toEqual([null, 1, 2, null]);
});

test('sources that would wait for each other, or a source of changes for itself, are refused', () => {
  const circle = (options: object) => () =>
    defineJob('j', (job) => {
      const [a, b] = [job.from('a', listSource([1])), job.from('b', listSource([1]))];
      lookUp('first', a, b)
        .union(lookUp('second', b, a, options))
        .to('out', memorySink());
    });
  const shared = (options: object) => () =>
    defineJob('j', (job) => {
      const changes = job.from('db', { ...listSource([1]), ordered: true });
      lookUp('find', changes, changes, options).to('out', memorySink());
    });
  expect(circle({})).toThrow('would wait for each other');
  expect(shared({})).toThrow('feed both sides of "find"');
  for (const define of [circle, shared]) expect(define({ wait: false })).not.toThrow();
});
