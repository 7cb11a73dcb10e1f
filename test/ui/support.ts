import http from 'node:http';
import type { Status } from '../../src/ui/status.ts';
import { startCli } from '../support/cli.ts';
import { project } from '../support/engine.ts';

export const SCRIPT = '<script>';
export const HOSTILE = '"><img src=x onerror="window.pwned=1">\\\n{a="b"}';

/** It reads the files that a test puts into `in/`. Its sink waits while the file `block` exists, and fails while `fail` does. */
const JOB = `
import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { defineJob, files, TailraceError, tumbling } from 'tailrace';

const gated = {
  openWriter: ({ signal }) => ({
    async write() {
      while (fs.existsSync('block')) await setTimeout(5, undefined, { signal });
    },
    prepare() {
      if (fs.existsSync('fail')) throw new TailraceError('transient', 'the <b>line</b> is down');
    },
  }),
};

export default defineJob('<b>watched</b>', (job) => {
  const events = job.from(${JSON.stringify(HOSTILE)}, files.read('in/*.jsonl', { watch: { interval: '10ms' } }), { time: (e) => e.at, maxDelay: 0, maxAhead: '1h' });
  events.deadLetters.to('__proto__', files.write('bad'));
  events.keyBy((e) => e.user).window(tumbling('1m')).count(${JSON.stringify(SCRIPT)}).to('out', gated);
});`;

export async function startJob(...flags: string[]) {
  const cwd = project({ 'job.mjs': JOB, 'in/.keep': '' });
  const cli = startCli(['run', 'job.mjs', '--checkpoint-interval', '100ms', '--ui', '0', ...flags], { cwd });
  return { cwd, ...(await dashboardOf(cli)) };
}

export async function dashboardOf(cli: ReturnType<typeof startCli>) {
  const [url] = await cli.waitFor('it gave its address', () =>
    /(?<=The dashboard is at )\S+/.exec(cli.output.stderr),
  );
  const get = (route: string, options: http.RequestOptions = {}) =>
    new Promise<{ code: number; body: string; headers: http.IncomingHttpHeaders }>((resolve, reject) =>
      http
        .request(url, { path: route, ...options }, async (response) => {
          const body = Buffer.concat(await response.toArray()).toString();
          resolve({ code: response.statusCode!, body, headers: response.headers });
        })
        .on('error', reject)
        .end(),
    );
  const status = async () => JSON.parse((await get('/status.json')).body) as Status;
  /** Waits until /metrics has all these lines. */
  const scraped = (...lines: string[]) =>
    cli.waitFor(`/metrics had ${lines}`, async () => {
      const { body } = await get('/metrics');
      const all = body.replace(/,?job_name="[^"]*"/g, '').split('\n');
      return lines.every((line) => all.includes(line)) && body;
    });
  return { cli, url, get, status, scraped };
}

export const START = Date.UTC(2026, 2, 1, 9);
