import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { published } from '../../support/engine.ts';
import { ROOT } from '../../support/workspace.ts';
import { pack, repositoryIn, run, USER_ENV, writeFiles } from './packages.ts';
import { startService } from './service.ts';

const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-install-')));
afterAll(() => fs.rmSync(home, { recursive: true, force: true }));

const USER_FILES = path.join(import.meta.dirname, 'user');
const newProject = (name: string) =>
  writeFiles(path.join(home, name), { 'package.json': '{ "private": true, "type": "module" }' });
const filesIn = (folder: string) =>
  fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => path.relative(folder, path.join(entry.parentPath, entry.name)))
    .filter((file) => !file.startsWith('node_modules'))
    .sort();

const projects = {
  tarball: newProject('tarball'),
  git: newProject('git'),
  link: newProject('link'),
  // A job needs no project around it.
  global: writeFiles(path.join(home, 'global'), { README: '' }),
};
const prefixOf = (way: string) => ({ npm_config_prefix: path.join(home, `prefix-${way}`) });
const commands = {
  tarball: path.join(projects.tarball, 'node_modules/.bin/tailrace'),
  git: path.join(projects.git, 'node_modules/.bin/tailrace'),
  link: path.join(home, 'prefix-link/bin/tailrace'),
  global: path.join(home, 'prefix-global/bin/tailrace'),
};
let packed: string[];

beforeAll(async () => {
  const { tarball, paths } = await pack(home);
  // scripts/undo-global-link.mjs says why one dependency comes along.
  packed = paths.filter((file) => !file.startsWith('node_modules/fastest-levenshtein/'));
  await run(ROOT, 'npm', ['link'], prefixOf('link'));
  const fromTarball = async () => {
    // Without scripts, to show that nothing depends on one.
    await run(projects.tarball, 'npm', ['install', '--ignore-scripts', tarball]);
    await run(projects.link, 'npm', ['link', 'tailrace'], prefixOf('link'));
  };
  const url = await repositoryIn(path.join(home, 'repository'));
  await Promise.all([
    fromTarball(),
    run(projects.git, 'npm', ['install', url]),
    run(home, 'npm', ['install', '--global', '--prefix', path.join(home, 'prefix-global'), url]),
  ]);
}, 600_000);

describe('the package', () => {
  test('holds the build, the manual, the bridge and the schema, and nothing else', () => {
    const whole = ['docs', 'flink'].flatMap((name) =>
      filesIn(path.join(ROOT, name)).map((file) => `${name}/${file}`),
    );
    const isBuilt = (file: string) =>
      /^dist\/(.*\.(js|d\.ts)|page\/.*|commonjs\/(package\.json|LICENSES\.txt))$/.test(file);
    expect(packed.filter((file) => !isBuilt(file)).sort()).toEqual(
      ['CHANGELOG.md', 'LICENSE', 'README.md', 'package.json', 'pipeline.schema.json', ...whole].sort(),
    );
    expect(packed).not.toContain('dist/commonjs/cli/main.d.ts');
  });

  test('has the same files from git', () => {
    expect(filesIn(path.join(projects.git, 'node_modules/tailrace'))).toEqual(packed.toSorted());
    expect(filesIn(path.join(home, 'prefix-global/lib/node_modules/tailrace'))).toEqual(packed.toSorted());
  });

  test('brings no Kafka client, and no install script but those that look for a prebuilt binary', () => {
    const read = (file: string) => JSON.parse(fs.readFileSync(path.join(projects.tarball, file), 'utf8'));
    const installed = Object.entries<{ hasInstallScript?: boolean }>(read('package-lock.json').packages);
    expect(installed.filter(([folder]) => folder.includes('kafka'))).toEqual([]);
    const scripts = installed
      .filter(([, { hasInstallScript }]) => hasInstallScript)
      .map(([folder]) => read(`${folder}/package.json`))
      .map(({ name, scripts }) => [name, scripts.preinstall, scripts.install, scripts.postinstall]);
    expect(scripts).toEqual(
      ['lmdb', 'msgpackr-extract'].map((name) => [
        name,
        undefined,
        'node-gyp-build-optional-packages',
        undefined,
      ]),
    );
    // There the scripts have run.
    expect(fs.existsSync(path.join(projects.git, 'node_modules/lmdb/build/Release'))).toBe(false);
  });
});

describe.each(['tarball', 'git', 'link', 'global'] as const)('installed by %s', (way) => {
  const tailrace = (cwd: string, ...args: string[]) => run(cwd, commands[way], args);
  const newFolder = () => fs.mkdtempSync(path.join(projects[way], 'work-'));

  test.each(['--parallelism=1', '--parallelism=2 --state-backend=disk'])(
    'it runs the TypeScript job of tailrace init, with %s',
    async (flags) => {
      const cwd = newFolder();
      await tailrace(cwd, 'init');
      await tailrace(cwd, 'run', 'job.ts', ...flags.split(' '));
      expect(published(cwd, 'out').sort((a, b) => a.cents - b.cents)).toEqual([
        { user: 'bo', minute: '2026-03-01T09:01:00.000Z', cents: 99 },
        { user: 'ada', minute: '2026-03-01T09:00:00.000Z', cents: 1700 },
      ]);
    },
  );

  test('it runs a pipeline on two threads, as the checkout does on one', async () => {
    const rowsBy = async (command: string, threads: string) => {
      const cwd = newFolder();
      for (const name of ['pipeline.yaml', 'binlog'])
        fs.cpSync(path.join(ROOT, 'examples/replay', name), path.join(cwd, name), { recursive: true });
      await run(cwd, command, ['run', 'pipeline.yaml', '--until-caught-up', '--parallelism', threads]);
      return run(cwd, command, ['read', 'warehouse/shop.db/orders', '--format', 'jsonl']);
    };
    const rows = await rowsBy(commands[way], '2');
    expect(rows).toContain('{"id":1,');
    expect(rows).toBe(await rowsBy(path.join(ROOT, 'dist/cli/main.js'), '1'));
  });

  test('it serves the dashboard of a job that imports every connector', async () => {
    const cwd = newFolder();
    fs.cpSync(USER_FILES, cwd, { recursive: true });
    const args = ['run', 'job.ts', '--ui', '0', '--parallelism', '2'];
    const { url, waitFor, stop } = await startService(commands[way], args, cwd, USER_ENV);
    await waitFor(
      'it ran',
      async () => (await (await fetch(`${url}status.json`)).json()).phase !== 'starting',
    );
    const served = {
      '': '<script',
      'page.js': 'status.json',
      'page.css': 'color',
      'icon.svg': '<svg',
      'status.json': '"installed"',
      metrics: '# TYPE tailrace_',
      healthz: '',
    };
    for (const [file, text] of Object.entries(served)) {
      const response = await fetch(url + file);
      expect([file, response.status, await response.text()]).toEqual([
        file,
        200,
        expect.stringContaining(text),
      ]);
    }
    expect(await stop()).toMatchObject({ code: 0 });
  });

  if (way === 'global') return;

  test('a program can import every entry point', async () => {
    const cwd = newFolder();
    fs.cpSync(USER_FILES, cwd, { recursive: true });
    expect(await run(cwd, process.execPath, ['program.mjs'])).toBe(
      '[2,4] object object object object function pipeline\n',
    );
  });

  // The same declarations come by each way, so each setting is tried on one more than the tarball.
  const RESOLUTIONS = { tarball: ['nodenext', 'bundler'], git: ['node16'], link: ['bundler'] };
  test.each(RESOLUTIONS[way])(
    'its types resolve under %s, with nothing else installed',
    async (resolution) => {
      const cwd = newFolder();
      fs.cpSync(USER_FILES, cwd, { recursive: true });
      const compilerOptions = {
        strict: true,
        skipLibCheck: false,
        skipDefaultLibCheck: true,
        // As in a library, whose exports must have types that can be named.
        declaration: true,
        noEmit: true,
        target: 'es2022',
        lib: ['es2022'],
        types: [],
        moduleResolution: resolution,
        module: resolution === 'bundler' ? 'preserve' : resolution,
      };
      writeFiles(cwd, { 'tsconfig.json': JSON.stringify({ compilerOptions }) });
      expect(await run(cwd, process.execPath, [path.join(ROOT, 'node_modules/typescript/bin/tsc')])).toBe('');
    },
  );
});
