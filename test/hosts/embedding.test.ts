import { execFile } from 'node:child_process';
import { getEventListeners } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { defineJob } from '../../src/index.ts';
import { ROOT } from '../support/workspace.ts';
import { listSource, manualSource, memorySink, passing, project, run } from '../support/engine.ts';

const node = (cwd: string, ...args: string[]) =>
  promisify(execFile)(process.execPath, args, { cwd, timeout: 200_000 });

const PROGRAM = `import fs from 'node:fs';
  import { defineJob, files, runJob, TailraceError } from 'tailrace';
  const ending = process.argv[2];
  const stop = new AbortController();
  const step = (n) => {
    if (n < 200000) return n;
    if (ending === 'user') throw new Error('no');
    if (ending === 'transient') throw new TailraceError('transient', 'later');
    if (ending === 'stopped') stop.abort();
    return n;
  };
  const silent = { open: () => ({ read: () => (ending === 'finished' ? 'end' : new Promise(() => {})) }) };
  const job = defineJob('j', (job) =>
    job.from('in', files.read('in.jsonl')).union(job.from('silent', silent)).map(step).to('out', files.write('out')));
  const outcome = await runJob(job, { checkpointInterval: '1h', retries: 1, signal: stop.signal })
    .then(({ status }) => status, ({ kind }) => kind);
  await new Promise(setImmediate);
  const link = (fd) => (fs.existsSync(fd) ? fs.readlinkSync(fd) : '');
  const open = fs.existsSync('/proc/self/fd') ? fs.readdirSync('/proc/self/fd').map((fd) => link('/proc/self/fd/' + fd)) : [];
  console.log(JSON.stringify({
    outcome,
    active: process.getActiveResourcesInfo().filter((name) => name !== 'PipeWrap'),
    files: open.filter((file) => file.startsWith(process.cwd())),
    handlers: process.listenerCount('SIGINT'),
  }));`;

// The ending comes in the middle of the input, when both it and a staged part are open.
const INPUT = Array.from({ length: 300_000 }, (_, n) => `${n}\n`).join('');

test.each(['finished', 'stopped', 'user', 'transient'])(
  'a program whose job ends as %s has no timer or open file left, and exits by itself',
  async (outcome) => {
    const { stdout } = await node(project({ 'main.mjs': PROGRAM, 'in.jsonl': INPUT }), 'main.mjs', outcome);
    expect(JSON.parse(stdout)).toEqual({ outcome, active: [], files: [], handlers: 0 });
  },
);

test("no listener is left on the caller's signal", async () => {
  const { signal } = new AbortController();
  const source = manualSource<number>();
  source.push(passing(), 'end');
  await run(
    defineJob('j', (job) => job.from('in', source).to('out', memorySink())),
    { signal },
  );
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});

test('a signal that is already aborted reads nothing', async () => {
  const sink = memorySink<number>();
  const job = defineJob('j', (job) => job.from('in', listSource([1])).to('out', sink));
  expect(await run(job, { signal: AbortSignal.abort() })).toEqual({ status: 'stopped' });
  expect(sink.written).toEqual([]);
});

test('importing tailrace loads no database code, and no dependency at all', async () => {
  const cwd = project({
    'hooks.mjs': `import fs from 'node:fs';
      export const load = (url, context, next) => (fs.writeSync(1, url + '\\n'), next(url, context));`,
    'main.mjs': `import { register } from 'node:module';
      register('./hooks.mjs', import.meta.url);
      await import('tailrace');`,
  });
  const loaded = (await node(cwd, 'main.mjs')).stdout
    .split('\n')
    .filter((url) => url.startsWith('file:'))
    .map((url) => path.relative(ROOT, decodeURIComponent(new URL(url).pathname)));
  expect(loaded.filter((file) => !file.startsWith('dist/'))).toEqual([]);
  const code = loaded.map((file) => fs.readFileSync(path.join(ROOT, file), 'utf8')).join('');
  const sources = [...code.matchAll(/^\/\/ (src\/.*)/gm)].map(([, file]) => file);
  expect(sources).toContain('src/hosts/run-job.ts');
  const engine =
    /^src\/(index\.ts|base|storage|state|operators|runtime|savepoints|api|hosts|table|formats|connectors\/(files|memory|callbacks))/;
  expect(sources.filter((file) => !engine.test(file))).toEqual([]);
});
