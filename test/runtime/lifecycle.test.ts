import { describe, expect, test } from 'vitest';
import { defineJob, type Sink, type Source } from '../../src/index.ts';
import { failureOf, listSource, memorySink, passing, range, start } from '../support/engine.ts';

/** A job with two sources, three steps and two sinks that reports each call as `<part> <method>`. */
function observedJob(observe: (event: string) => void) {
  const events: string[] = [];
  const at = (event: string) => (events.push(event), observe(event));
  const lifecycle = (part: string) => ({ open: () => at(`${part} open`), close: () => at(`${part} close`) });
  const source = (part: string, items: number[]): Source<number, number> => ({
    async open(context) {
      at(`${part} open`);
      const reader = await listSource(items).open(context);
      return { read: () => (at(`${part} read`), reader.read()), close: lifecycle(part).close };
    },
  });
  const targets = [memorySink<number>(), memorySink<number>()];
  const sink = (n: number): Sink<number, number[], number> => ({
    openWriter() {
      at(`writer${n} open`);
      const writer = targets[n].openWriter();
      return {
        write: (records) => (at(`writer${n} write`), writer.write(records)),
        prepare: () => (at(`writer${n} prepare`), writer.prepare()),
        close: lifecycle(`writer${n}`).close,
      };
    },
    openCommitter() {
      at(`committer${n} open`);
      return {
        commit: (commit) => (at(`committer${n} commit`), targets[n].openCommitter().commit(commit)),
        close: lifecycle(`committer${n}`).close,
      };
    },
  });
  const job = defineJob('j', (job) => {
    const stream = job
      .from('a', source('source0', range(10).slice(0, 5)))
      .union(job.from('b', source('source1', range(10).slice(5))))
      .map({ ...lifecycle('map'), map: (n) => (at('map apply'), n) })
      .filter({ ...lifecycle('filter'), filter: () => (at('filter apply'), true) });
    stream.to('x', sink(0));
    stream.flatMap({ ...lifecycle('flatMap'), flatMap: (n) => (at('flatMap apply'), [n]) }).to('y', sink(1));
  });
  return { job, events, targets };
}

const PARTS = {
  committer0: ['commit'],
  committer1: ['commit'],
  map: ['apply'],
  filter: ['apply'],
  writer0: ['write', 'prepare'],
  flatMap: ['apply'],
  writer1: ['write', 'prepare'],
  source0: ['read'],
  source1: ['read'],
};
const NAMES = Object.keys(PARTS);
const POINTS = Object.entries(PARTS).flatMap(([part, methods]) =>
  ['open', ...methods, 'close'].map((method) => `${part} ${method}`),
);

/** The opens and closes of one attempt that fails at `point`. */
function expectedAttempt(point = '') {
  const [part, method] = point.split(' ');
  const opened = method === 'open' ? NAMES.slice(0, NAMES.indexOf(part) + 1) : NAMES;
  // A source or sink whose open throws has given nothing to close. A step is closed even then.
  const closed = method === 'open' && /\d/.test(part) ? opened.slice(0, -1) : opened;
  return [...opened.map((name) => `${name} open`), ...closed.toReversed().map((name) => `${name} close`)];
}

const opensAndCloses = (events: string[]) => events.filter((event) => / (open|close)$/.test(event));

test('everything opens once and closes once, in reverse', async () => {
  const { job, events } = observedJob(() => undefined);
  await start(job).result;
  expect(opensAndCloses(events)).toEqual(expectedAttempt());
});

describe.each(POINTS)('a failure at %s', (point) => {
  test('is reported, and all that opened is closed once and not used again', async () => {
    const cause = new Error('broken');
    const { job, events } = observedJob((event) => {
      if (event === point) throw cause;
    });
    const error = await failureOf(start(job).result);
    expect(error.kind).toBe('user');
    expect(error.cause).toBe(cause);
    expect(opensAndCloses(events)).toEqual(expectedAttempt(point));
    const closing = events.findIndex((event) => event.endsWith('close'));
    if (closing >= 0) expect(events.slice(closing).filter((event) => !event.endsWith('close'))).toEqual([]);
  });

  test('that passes is retried, and every record is published once', async () => {
    let failed = false;
    const { job, events, targets } = observedJob((event) => {
      if (event !== point || failed) return;
      failed = true;
      throw passing();
    });
    await start(job).result;
    expect(opensAndCloses(events)).toEqual([...expectedAttempt(point), ...expectedAttempt()]);
    for (const target of targets) expect(target.published().sort()).toEqual(range(10));
  });
});

test('failures to close do not hide the first failure, or stop the closing', async () => {
  const { job, events } = observedJob((event) => {
    if (event === 'writer1 write' || event.endsWith('close')) throw new Error(event);
  });
  const { result, log } = start(job);
  expect((await failureOf(result)).message).toBe('Sink "y": writer1 write');
  expect(opensAndCloses(events)).toEqual(expectedAttempt());
  expect(log.lines.filter((line) => /^warning: .* failed to close/.test(line))).toHaveLength(NAMES.length);
});

test('a restore publishes what is pending before any writer opens', async () => {
  let failing = true;
  const { job, events } = observedJob((event) => {
    if (failing && event === 'committer0 commit') throw new Error('down');
  });
  const { result, state } = start(job, { checkpointInterval: '1h' });
  await failureOf(result);
  failing = false;
  events.length = 0;
  await start(job, { state }).result;
  expect(events.filter((event) => /commit$|writer. (open|write)/.test(event))).toEqual([
    'committer0 commit',
    'committer1 commit',
    'writer0 open',
    'writer1 open',
  ]);
});

test('staged output without a committer is an error', async () => {
  const { openWriter } = memorySink<number>();
  const job = defineJob('j', (job) => job.from('in', listSource([1])).to('out', { openWriter }));
  expect((await failureOf(start(job).result)).message).toMatch(/Sink "out".*no openCommitter/);
});
