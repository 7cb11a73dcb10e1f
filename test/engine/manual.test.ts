import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { ROOT, tempFolder } from '../support/workspace.ts';
import { project, published, typeErrors } from './harness.ts';

const page = fs.readFileSync(path.join(ROOT, 'docs/jobs.md'), 'utf8');
const blocks = [...page.matchAll(/^```(\w*)\n([^]*?)^```$/gm)].map(([, language, text]) => ({
  language,
  text,
}));
const sessions = blocks.filter(({ language }) => language === 'console').map(({ text }) => text);
// Every other block is a file, and names itself in its first line.
const sources = Object.fromEntries(
  blocks
    .filter(({ language }) => language !== 'console')
    .map(({ text }) => [/^\/\/ (\S+)\n/.exec(text)![1], text]),
);
const EXAMPLE = path.join(ROOT, 'examples/jobs/orders.ts');

test('the commands in docs/jobs.md print what the page shows', async () => {
  const cwd = project(sources);
  const env = { ...process.env, NODE: process.execPath, MAIN: path.join(ROOT, 'dist/cli/main.js') };
  expect(sessions.length).toBeGreaterThan(0);
  for (const session of sessions) {
    const commands = session.match(/(?<=^\$ ).*/gm)!;
    const script = ['tailrace() { "$NODE" "$MAIN" "$@"; }', ...commands].join('\n');
    const { stdout } = await promisify(execFile)('sh', ['-ec', script], { cwd, env });
    expect(stdout).toBe(session.replace(/^\$ .*\n/gm, ''));
  }
});

test('the TypeScript in docs/jobs.md and examples/jobs type-checks', async () => {
  const typescript = Object.keys(sources).filter((name) => name.endsWith('.ts'));
  expect(await typeErrors(project(sources), [...typescript, EXAMPLE])).toBe('');
});

test('the example job runs from any folder', async () => {
  const cwd = tempFolder();
  expect(await runCli(['run', EXAMPLE], { cwd })).toMatchObject({ code: 0 });
  expect(published(cwd, 'out/items')).toEqual([
    { order: 1, sku: 'tea', cents: 450 },
    { order: 1, sku: 'pot', cents: 3200 },
    { order: 3, sku: 'cup', cents: 900 },
  ]);
  expect(published(cwd, 'out/empty')).toEqual([{ id: 2, customer: 'bo', items: [] }]);
});
