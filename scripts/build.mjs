// Installs the dependencies and compiles src/ to dist/, each only when it is out of date.
import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { undoGlobalLink } from './undo-global-link.mjs';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(command, args, options) {
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options });
  if (status !== 0) process.exit(status ?? 1);
}

if (process.argv.includes('--installed')) undoGlobalLink();

const TSC = 'node_modules/typescript/bin/tsc';

// npm's own `prepare` step passes --installed: it runs before npm has recorded the installation.
// It also runs for `npm link` and `npm pack`, which install nothing first.
const installed = process.argv.includes('--installed')
  ? changedAt(TSC) > 0
  : changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json');
// The last flags undo those that an outer npm passes on.
const CLEAN_INSTALL = ['ci', '--include=dev', '--ignore-scripts', '--no-global', '--no-dry-run'];
if (!installed) run('npm', CLEAN_INSTALL, { shell: process.platform === 'win32' });

const ENTRY_POINTS = ['index', 'mysql', 'paimon', 'iceberg', 'kafka', 'query', 'testing/index'];
const COMMONJS = 'dist/commonjs';
const STAMP = 'dist/.built';
const inputs = [
  'tsconfig.json',
  ...['build', 'bundle', 'bundle-commonjs', 'declarations'].map((name) => `scripts/${name}.mjs`),
  'src',
  ...readdirSync('src', { recursive: true }).map((name) => join('src', name)),
];
if (process.argv.includes('--force') || inputs.some((path) => changedAt(path) > changedAt(STAMP))) {
  rmSync('dist', { recursive: true, force: true });
  run(process.execPath, [TSC, '--emitDeclarationOnly', '--outDir', COMMONJS]);
  (await import('./declarations.mjs')).arrangeDeclarations(ENTRY_POINTS, COMMONJS);
  await (await import('./bundle.mjs')).bundle(ENTRY_POINTS);
  await (await import('./bundle-commonjs.mjs')).bundleCommonJs(ENTRY_POINTS, COMMONJS);
  chmodSync('dist/cli/main.js', 0o755);
  writeFileSync(STAMP, '');
}
