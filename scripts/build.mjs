// Installs the dependencies and compiles src/ to dist/, each only when it is out of date.
import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(command, args, options) {
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options });
  if (status !== 0) process.exit(status ?? 1);
}

/** Removes the declarations that no entry point leads to, which are most of them. */
function pruneDeclarations() {
  const { exports } = JSON.parse(readFileSync('package.json', 'utf8'));
  const reached = new Set(Object.values(exports).flatMap(({ types }) => (types ? [join(types)] : [])));
  for (const file of reached)
    for (const [, target] of readFileSync(file, 'utf8').matchAll(/(?:from |import\(?) ?['"](\..*?)\.ts['"]/g))
      reached.add(join(dirname(file), `${target}.d.ts`));
  for (const file of readdirSync('dist', { recursive: true }).map((name) => join('dist', name)))
    if (file.endsWith('.d.ts') && !reached.has(file)) rmSync(file);
}

const TSC = 'node_modules/typescript/bin/tsc';

// npm's own `prepare` step passes --installed: it runs before npm has recorded the installation.
// It also runs for `npm link` and `npm pack`, which install nothing first.
const installed = process.argv.includes('--installed')
  ? changedAt(TSC) > 0
  : changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json');
// The last flags undo those that an outer npm passes on.
const CLEAN_INSTALL = ['ci', '--include=dev', '--ignore-scripts', '--no-global', '--no-dry-run'];
if (!installed) run('npm', CLEAN_INSTALL, { shell: process.platform === 'win32' });

const STAMP = 'dist/.built';
const inputs = [
  'tsconfig.json',
  'scripts/build.mjs',
  'scripts/bundle.mjs',
  'src',
  ...readdirSync('src', { recursive: true }).map((name) => join('src', name)),
];
if (process.argv.includes('--force') || inputs.some((path) => changedAt(path) > changedAt(STAMP))) {
  rmSync('dist', { recursive: true, force: true });
  run(process.execPath, [TSC, '--emitDeclarationOnly']);
  pruneDeclarations();
  await (await import('./bundle.mjs')).bundle();
  chmodSync('dist/cli/main.js', 0o755);
  writeFileSync(STAMP, '');
}
