import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { project } from '../support/engine.ts';
import { runCli } from '../support/cli.ts';

const FIXTURE = path.join(import.meta.dirname, 'fixtures/released');

async function linesOf(cwd: string, ...flags: string[]) {
  const { code, stdout, stderr } = await runCli(['run', 'job.mjs', '--state', 'state', ...flags], { cwd });
  expect(code, stderr).toBe(0);
  return stdout.split('\n').filter(Boolean);
}

test.each(['--state-backend=heap', '--state-backend=disk', '--parallelism=2'])(
  'windows, partial matches and timers that version 0.1 has saved go on, with %s',
  async (flag) => {
    const [old, fresh] = [project({}), project({ 'job.mjs': fs.readFileSync(`${FIXTURE}/job.mjs`) })];
    fs.cpSync(FIXTURE, old, { recursive: true });
    await linesOf(fresh, '--until-caught-up');
    const expected = await linesOf(fresh);
    expect(new Set(expected.map((line) => line.split(' ')[0])).size).toBe(6);
    // The second run reads what the first one made of the old state.
    const found = [...(await linesOf(old, flag, '--until-caught-up')), ...(await linesOf(old, flag))];
    // The windows of "records" become panes, which changes the order of the keys whose windows end together.
    const stepOf = (line: string) => (line.startsWith('records') ? line : line.split(' ')[0]);
    const byStep = (a: string, b: string) => stepOf(a).localeCompare(stepOf(b));
    const order = flag.startsWith('--parallelism') ? undefined : byStep;
    expect(found.sort(order)).toEqual(expected.sort(order));
  },
);
