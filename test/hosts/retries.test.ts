import { beforeEach, expect, test, vi } from 'vitest';
import { backoffMs, pause } from '../../src/base/waiting.ts';
import { defineJob, type Source, TailraceError } from '../../src/index.ts';
import { until } from '../support/workspace.ts';
import { failureOf, manualSource, memorySink, passing, run, start } from '../support/engine.ts';

vi.mock('../../src/base/waiting.ts', async (original) => ({ ...(await original<object>()), pause: vi.fn() }));
// Its polls pause too.
vi.mock('../../src/runtime/requests.ts', () => ({ watchRequests: async () => undefined }));
beforeEach(() => void vi.mocked(pause).mockReset());
const waits = () => vi.mocked(pause).mock.calls.map(([ms]) => ms);

const copy = <T>(source: Source<T>, sink = memorySink<T>()) =>
  defineJob('j', (job) => job.from('in', source).to('out', sink));
const failing = (error: unknown) => copy({ open: () => Promise.reject(error) });

test('the wait doubles up to 30 s, and the job gives up after the last retry', async () => {
  const { result, log } = start(failing(passing()), { retries: 10 });
  const error = await failureOf(result);
  expect(error.kind).toBe('transient');
  expect(error.message).toMatch(/^Source "in": the line is down\nGave up after 11 attempts; run again/);
  expect(waits()).toEqual([200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000]);
  expect(log.lines.join('\n')).toContain(
    'the line is down\nRetry 3 of 10, from the last checkpoint, in 800ms.',
  );
  expect(backoffMs(5000)).toBe(30_000);
});

test.each([
  ['a reset connection', Object.assign(new Error('x'), { code: 'ECONNRESET' }), 'transient', 2],
  ['a full disk', Object.assign(new Error('x'), { code: 'ENOSPC', syscall: 'write' }), 'transient', 2],
  ['a denied file', Object.assign(new Error('x'), { code: 'EACCES', syscall: 'open' }), 'config', 0],
  ['bad data', new TailraceError('data', 'x'), 'data', 0],
  ['a bug', new TypeError('x'), 'user', 0],
])('%s is told apart', async (_, thrown, kind, retries) => {
  expect((await failureOf(run(failing(thrown), { retries: 2 }))).kind).toBe(kind);
  expect(waits()).toHaveLength(retries);
});

test('a retry resumes from the last checkpoint, and published records restart the count', async () => {
  const source = manualSource<number>();
  const sink = memorySink<number>();
  const { result } = start(copy(source, sink), { retries: 1 });
  for (const n of [1, 2, 3]) {
    source.push({ records: [n], position: n });
    await until(`${n} is published`, () => sink.published().includes(n));
    source.push({ records: [-n], midTransaction: true }, passing());
  }
  source.push('end');
  await result;
  expect(source.opened).toEqual([undefined, 1, 2, 3]);
  expect(sink.published()).toEqual([1, 2, 3]);
  expect(waits()).toEqual([200, 200, 200]);
});

test('failures that lie far apart are not in a row', async () => {
  let attempts = 0;
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => attempts * 3_600_000);
  const open = () => (++attempts < 4 ? Promise.reject(passing()) : { read: () => 'end' as const });
  await run(copy({ open }), { retries: 1 }).finally(() => clock.mockRestore());
  expect(waits()).toEqual([200, 200, 200]);
});

test('a stop ends the wait for a retry', async () => {
  const real = await vi.importActual<{ pause: typeof pause }>('../../src/base/waiting.ts');
  vi.mocked(pause).mockImplementation((_, signal) => real.pause(3_600_000, signal));
  const { stop } = start(failing(passing()));
  await until('it waits', () => waits().length > 0);
  expect(await stop()).toEqual({ status: 'stopped' });
  expect(waits()).toHaveLength(1);
});
