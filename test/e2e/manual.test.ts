import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { slowTest } from '../support/slow-test.ts';
import { ROOT, tempFolder } from '../support/workspace.ts';
import { project, published, typeErrors } from '../support/engine.ts';

const PAGES = [
  'start/tutorial',
  ...['jobs', 'state', 'time', 'windows', 'patterns', 'testing'].map((name) => `jobs/${name}`),
  ...['connectors', 'writing-files', 'iceberg-jobs'].map((name) => `connectors/${name}`),
  'lake/query',
  ...['scaling', 'savepoints', 'operations'].map((name) => `operations/${name}`),
].map((name) => `docs/${name}.md`);
const EXAMPLE = path.join(ROOT, 'examples/jobs/orders.ts');

function blocksOf(page: string) {
  const matches = fs.readFileSync(path.join(ROOT, page), 'utf8').matchAll(/^```(\w*)\n([^]*?)^```$/gm);
  return [...matches].map(([, language, text]) => ({ language, text }));
}

/** Every block but a console session is a file, and names itself in its first line. */
function sourcesOf(page: string) {
  const files = blocksOf(page).filter(({ language }) => language !== 'console');
  return Object.fromEntries(files.map(({ text }) => [/^\/\/ (\S+)\n/.exec(text)![1], text]));
}

test.each(PAGES)('the commands in %s print what the page shows', async (page) => {
  const cwd = project(sourcesOf(page));
  const env = { ...process.env, NO_COLOR: '1', FORCE_COLOR: undefined, NODE: process.execPath, ROOT };
  const tools = [
    'tailrace() { "$NODE" "$ROOT/dist/cli/main.js" "$@"; }',
    'npx() { "$ROOT/node_modules/.bin/$@"; }',
  ];
  const sessions = blocksOf(page).filter(({ language }) => language === 'console');
  expect(sessions.length).toBeGreaterThan(0);
  for (const { text } of sessions) {
    const script = [...tools, ...text.match(/(?<=^\$ ).*/gm)!].join('\n');
    const { stdout } = await promisify(execFile)('sh', ['-ec', script], { cwd, env });
    expect(stdout).toBe(text.replace(/^\$ .*\n/gm, ''));
  }
});

slowTest('the TypeScript in those pages and in examples/jobs type-checks', async () => {
  const sources = Object.assign({}, ...PAGES.map(sourcesOf));
  const typescript = Object.keys(sources).filter((name) => name.endsWith('.ts'));
  expect(
    await typeErrors(project(sources), [...typescript, EXAMPLE, path.join(ROOT, 'examples/jobs/live.ts')]),
  ).toBe('');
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
