import { PassThrough, Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { defineJob, files, type Source } from '../../../src/index.ts';
import {
  failureOf,
  listSource,
  manualSource,
  passing,
  project,
  range,
  run,
  start,
} from '../../support/engine.ts';
import { startCli } from '../../support/cli.ts';
import { until } from '../../support/workspace.ts';

const copy = <T>(source: Source<T, number>, stream: Writable, options = {}) =>
  defineJob('j', (job) => job.from('in', source).to('out', files.write(stream, options)));

test('a retry repeats no header, and the stream is left open with no listener of ours', async () => {
  const [source, stream] = [manualSource<{ n: number }>(), new PassThrough()];
  source.push({ records: [{ n: 1 }], position: 1 }, passing(), { records: [{ n: 2 }], position: 2 }, 'end');
  await run(copy(source, stream, { format: 'csv', gzip: true }));
  expect(source.opened).toHaveLength(2);
  expect([stream.listenerCount('error'), stream.listenerCount('close')]).toEqual([0, 0]);
  expect(String(gunzipSync(await buffer(stream.end())))).toBe('n\n1\n2\n');
});

test('a stream is given no more until it has taken the last batch', async () => {
  const waiting: (() => void)[] = [];
  const stream = new Writable({ write: (_chunk, _, done) => void waiting.push(done) });
  const { result } = start(copy(listSource(range(9)), stream));
  for (let batch = 0; batch < 3; batch++) {
    const done = await until('a batch is written', () => waiting.shift());
    expect(stream.writableLength).toBe('0\n1\n2\n'.length);
    done();
  }
  await result;
});

test.each<[string, () => Writable, RegExp]>([
  [
    'fails',
    () => new Writable({ write: (_chunk, _, done) => done(new Error('full')) }),
    /has failed \(full\)/,
  ],
  [
    'is closed in a write',
    () =>
      new Writable({
        write() {
          this.destroy();
        },
      }),
    /was closed by its reader/,
  ],
  ['has ended', () => new PassThrough().end(), /has failed \(write after end\)/],
])('a stream that %s stops the job without a retry', async (_, stream, message) => {
  expect(await failureOf(run(copy(listSource(range(9)), stream())))).toMatchObject({
    kind: 'state',
    message: expect.stringMatching(message),
  });
});

test('a closed pipe ends the command with one clear line', async () => {
  const cwd = project({
    'job.mjs': `import { defineJob, files } from 'tailrace';
      const endless = { open: () => ({ read: () => ({ records: ['x'.repeat(1000)], position: 0 }) }) };
      export default defineJob('j', (job) => job.from('in', endless).to('out', files.write('-')));`,
  });
  const { child, exit } = startCli(['run', 'job.mjs'], { cwd });
  child.stdout.once('data', () => child.stdout.destroy());
  const { code, stderr } = await exit;
  expect(code).toBe(1);
  expect(stderr).toMatch(/^.*Starting.*\nerror: Sink "out": standard output was closed by its reader.*\n$/);
});
