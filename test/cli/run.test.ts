import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { runCli, startCli } from '../support/cli.ts';
import { project, published } from '../support/engine.ts';

const DOUBLE = `import { defineJob, files } from 'tailrace';
  export default defineJob('double', (job) =>
    job.from('in', files.read('in.jsonl')).map((n) => n * 2).to('out', files.write('out')));`;

test.each([
  ['job.ts', true],
  ['job.ts', false],
  ['job.mjs', true],
  ['job.mjs', false],
])('runs %s, and then resumes it (tailrace installed beside it: %s)', async (name, installed) => {
  const source = name === 'job.ts' ? DOUBLE.replace('read(', 'read<number>(') : DOUBLE;
  const cwd = project({ [name]: source, 'in.jsonl': '1\n2\n' }, { installed });
  const first = await runCli(['run', name], { cwd });
  expect(first).toMatchObject({
    code: 0,
    stdout: '',
    stderr: expect.stringMatching(/^Starting.*every 5s.\nFinished/),
  });
  expect(fs.existsSync(path.join(cwd, '.tailrace/double'))).toBe(true);
  fs.appendFileSync(path.join(cwd, 'in.jsonl'), '3\n');
  expect((await runCli(['run', name], { cwd })).stderr).toMatch(/^Resuming "double"/);
  expect(published(cwd, 'out')).toEqual([2, 4, 6]);
});

/** Gives one record for each run, then stays quiet. */
const quietJob = (batch: string) => `import { defineJob, files } from 'tailrace';
  const source = { open({ positions }) {
    const at = positions.get('main') ?? 0;
    let reads = 0;
    return { read: () => (reads++ ? new Promise(() => console.error('waiting')) : { records: [at], ${batch} }) };
  } };
  export default defineJob('quiet', (job) => job.from('in', source).to('out', files.write('out')));`;

test('SIGINT and SIGTERM publish what was read, and the next run goes on from there', async () => {
  const cwd = project({ 'job.mjs': quietJob('position: at + 1, caughtUp: true') });
  const args = ['run', 'job.mjs', '--checkpoint-interval', '1h', '--state', 'kept'];
  const expected: number[] = [];
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    const command = startCli(args, { cwd });
    await command.logged(/waiting/);
    expect(published(cwd, 'out')).toEqual(expected);
    expect(await command.kill(signal)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('Stopped.'),
    });
    expected.push(expected.length);
    expect(published(cwd, 'out')).toEqual(expected);
  }
  expect((await runCli([...args, '--until-caught-up'], { cwd })).stderr).toContain('Finished');
  expect(published(cwd, 'out')).toEqual([0, 1, 2]);
  expect(fs.existsSync(path.join(cwd, 'kept/checkpoints'))).toBe(true);
});

test('a second SIGINT ends a run that cannot checkpoint, and publishes nothing', async () => {
  const cwd = project({ 'job.mjs': quietJob('midTransaction: true') });
  const command = startCli(['run', 'job.mjs'], { cwd });
  await command.logged(/waiting/);
  command.child.kill('SIGINT');
  await command.logged(/Interrupt again/);
  // One that follows at once is taken for an echo.
  await command.waitFor('it has exited', () => !command.child.kill('SIGINT'));
  expect((await command.exit).code).toBe(130);
  expect(published(cwd, 'out')).toEqual([]);
});

test.each([
  ['missing.ts', /Cannot open missing\.ts/],
  ['in.jsonl', /Cannot run in\.jsonl/],
  ['none.mjs', /none\.mjs exports no job/],
  ['job.mjs --checkpoint-interval 0', /checkpoint interval is "0"/],
  ['job.mjs --retries many', /--retries is "many"/],
  ['job.mjs --state in.jsonl', /ENOTDIR.*in\.jsonl.*is a file, where a folder is needed/],
])('`run %s` fails with one line and no stack', async (args, message) => {
  const cwd = project({ 'job.mjs': DOUBLE, 'none.mjs': 'export default 1', 'in.jsonl': '1\n' });
  const { code, stderr } = await runCli(['run', ...args.split(' ')], { cwd });
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(/^error: .*\n$/) });
  expect(stderr).toMatch(message);
});
