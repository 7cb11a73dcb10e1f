import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { bundleJob } from '../../../src/hosts/flink/submit/bundle.ts';
import { packageFiles } from '../../../src/hosts/flink/submit/packages.ts';
import { failureOf, project } from '../../support/engine.ts';
import { ROOT, tempFolder } from '../../support/workspace.ts';

const MANIFEST = JSON.parse(fs.readFileSync(`${ROOT}/package.json`, 'utf8'));
const OWN_DEPENDENCIES = Object.keys({ ...MANIFEST.dependencies, ...MANIFEST.peerDependencies });

const installed = (folder: string, code: string, manifest = {}) => ({
  [`${folder}/package.json`]: JSON.stringify(manifest),
  [`${folder}/index.js`]: code,
});

/** Unpacks a job somewhere else, as a TaskManager does, and gives what its default export holds there. */
async function exportOf(file: string, whenBundled = () => {}) {
  const { code, packages } = await bundleJob(file);
  const folder = tempFolder();
  for (const [place, source] of packageFiles(packages, OWN_DEPENDENCIES))
    fs.cpSync(source, path.join(folder, place), { dereference: true });
  fs.writeFileSync(path.join(folder, 'job.mjs'), code);
  whenBundled();
  const script = "import('./job.mjs').then(async (it) => console.log(JSON.stringify(await it.default)))";
  return JSON.parse(execFileSync(process.execPath, ['-e', script], { cwd: folder, encoding: 'utf8' }));
}

test('packages travel with their own versions of what they need, and with the files that they read', async () => {
  const needs = { dependencies: { shared: '*' }, optionalDependencies: { absent: '*' } };
  const cwd = project({
    'job.ts': `import a from 'a'; import b from '@scope/b/index.js'; import shared from 'shared';
      import { linked } from 'linked'; import { defineJob } from 'tailrace';
      export default [a, b, shared, linked, typeof defineJob];`,
    ...installed('packages/linked', '', { main: 'main.ts' }),
    'packages/linked/main.ts': "export const linked: string = 'from a workspace';",
    ...installed(
      'store/node_modules/a',
      "module.exports = require('shared') + require('fs').readFileSync(__dirname + '/data.txt')",
      needs,
    ),
    'store/node_modules/a/data.txt': ' and data',
    ...installed('store/node_modules/shared', "module.exports = 'old'", { dependencies: { a: '*' } }),
  });
  const write = (files: Record<string, string>) =>
    Object.entries(files).forEach(([name, text]) => {
      fs.mkdirSync(path.dirname(`${cwd}/${name}`), { recursive: true });
      fs.writeFileSync(`${cwd}/${name}`, text);
    });
  write(installed('node_modules/@scope/b', "module.exports = require('shared')", needs));
  write(installed('node_modules/shared', "module.exports = 'new'"));
  fs.symlinkSync(`${cwd}/store/node_modules/a`, `${cwd}/node_modules/a`);
  fs.symlinkSync(`${cwd}/packages/linked`, `${cwd}/node_modules/linked`);
  const removeAll = () =>
    ['store', 'packages', 'node_modules'].forEach((it) => fs.rmSync(`${cwd}/${it}`, { recursive: true }));
  expect(await exportOf(`${cwd}/job.ts`, removeAll)).toEqual([
    'old and data',
    'new',
    'new',
    'from a workspace',
    'function',
  ]);
});

test('a CommonJS package gives a TypeScript job what it gives without a bundle', async () => {
  const cwd = project(
    {
      'job.ts': `import { twice } from 'old'; import part from 'old/part'; import compiled, { more } from 'compiled';
      import { whole } from './plain.mjs'; import { fresh } from 'fresh';
      export default [twice(2), part, compiled(), more, Object.keys(whole), fresh];`,
      'plain.mjs': "export { default as whole } from 'compiled';",
      ...installed('node_modules/old', 'const all = {}; all.twice = (n) => 2 * n; module.exports = all;'),
      'node_modules/old/part.js': "module.exports = 'part';",
      ...installed(
        'node_modules/compiled',
        "Object.defineProperty(exports, '__esModule', { value: true }); exports.default = () => 'main'; exports.more = 1;",
      ),
      ...installed('node_modules/fresh', "export const fresh = await 'module';", {
        type: 'module',
        exports: './index.js',
      }),
    },
    { installed: false },
  );
  expect(await exportOf(`${cwd}/job.ts`)).toEqual([4, 'part', 'main', 1, ['default', 'more'], 'module']);
});

test('each file keeps its own place, its names and its text', async () => {
  const cwd = project({
    'job.ts': `import { here, Point as Other } from './lib/here.js'; import old from './lib/old.cjs'; import data from './data.json';
      class Point {}
      export default import('./later.ts').then(({ later }) =>
        [import.meta.url, here, old, 'import.meta.url', Point.name, Other.name, data.n, later]);`,
    'lib/here.ts': 'export const here: string = import.meta.dirname; export class Point {}',
    'lib/old.cjs': "module.exports = require('node:path').join(__dirname, 'x');",
    'data.json': '{"n":1}',
    'later.ts': 'export const later = 2;',
  });
  expect(await exportOf(`${cwd}/job.ts`)).toEqual([
    `file://${cwd}/job.ts`,
    `${cwd}/lib`,
    `${cwd}/lib/x`,
    'import.meta.url',
    'Point',
    'Point',
    1,
    2,
  ]);
});

test.each([
  ["export default () => import('nowhere');", 'nowhere'],
  ["export default () => import('./nowhere.ts');", './nowhere.ts'],
  ['export default (name) => import(`./rules/${name}.ts`);', 'a path that is computed'],
])('%s is refused', async (code, named) => {
  expect(await failureOf(bundleJob(`${project({ 'job.ts': code })}/job.ts`))).toMatchObject({
    kind: 'config',
    message: expect.stringContaining(named),
  });
});
