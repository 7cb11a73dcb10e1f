import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ROOT } from '../../support/workspace.ts';
import { pack, run, writeFiles } from './packages.ts';

const project = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-commonjs-')));
afterAll(() => fs.rmSync(project, { recursive: true, force: true }));

beforeAll(async () => {
  const { devDependencies } = JSON.parse(fs.readFileSync(path.join(ROOT, 'package.json'), 'utf8'));
  const shared = ['typescript', '@platformatic/kafka'].map((name) => `${name}@${devDependencies[name]}`);
  writeFiles(project, { 'package.json': '{ "private": true }' });
  const { tarball } = await pack(project);
  await run(project, 'npm', ['install', '--ignore-scripts', tarball, 'jest@30', 'ts-jest@29', ...shared]);
}, 600_000);

/** A folder of the project, with the files of both kinds of user. */
function newFolder(tsconfig?: object) {
  const folder = fs.mkdtempSync(path.join(project, 'work-'));
  for (const name of ['user', 'commonjs'])
    fs.cpSync(path.join(import.meta.dirname, name), folder, { recursive: true });
  return writeFiles(folder, {
    'package.json': '{}',
    ...(tsconfig && { 'tsconfig.json': JSON.stringify(tsconfig) }),
  });
}

const tool = (cwd: string, name: string, ...args: string[]) =>
  run(cwd, path.join(project, 'node_modules/.bin', name), args);

const STRICT = { strict: true, declaration: true, target: 'es2022', types: [], skipDefaultLibCheck: true };

test.each([
  ['commonjs', 'node10'],
  ['node16', 'node16'],
  ['nodenext', 'nodenext'],
  ['preserve', 'bundler'],
])(
  'a program compiles with module %s and resolution %s, and runs with one engine',
  async (module, moduleResolution) => {
    // The package's declarations are the same for each, and checking them takes most of the time.
    const skipLibCheck = !['node10', 'node16'].includes(moduleResolution);
    const compilerOptions = { ...STRICT, module, moduleResolution, skipLibCheck, outDir: 'built' };
    const cwd = newFolder({ compilerOptions, files: ['program.ts', 'types.ts', 'inferred.ts'] });
    expect(await tool(cwd, 'tsc')).toBe('');
    expect(fs.readFileSync(path.join(cwd, 'built/inferred.d.ts'), 'utf8')).not.toMatch(
      /tailrace\/dist|\bany\b/,
    );
    if (module === 'preserve') writeFiles(cwd, { 'built/package.json': '{ "type": "module" }' });
    expect(await run(cwd, process.execPath, ['built/program.js'])).toBe(
      '2,4 function function function true\n',
    );
  },
);

test('a module that imports only a connector can export its source, as CommonJS and as an ES module', async () => {
  for (const file of ['only.cts', 'only.mts']) {
    const cwd = newFolder({
      compilerOptions: { ...STRICT, module: 'node16', skipLibCheck: true },
      files: [file],
    });
    fs.renameSync(path.join(cwd, 'connector-only.ts'), path.join(cwd, file));
    expect(await tool(cwd, 'tsc')).toBe('');
  }
});

test('Jest runs jobs with no configuration', async () => {
  await tool(newFolder(), 'jest', 'engine.spec.js');
});

test('so does ts-jest', async () => {
  const cwd = newFolder({
    compilerOptions: { strict: true, module: 'commonjs', target: 'es2022', esModuleInterop: true },
  });
  await tool(cwd, 'jest', '--preset=ts-jest', 'typed.spec.ts');
});
