// Installs the dependencies and compiles src/ to dist/, each only when it is out of date.
import { spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(command, args, options) {
  const { status } = spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options });
  if (status !== 0) process.exit(status ?? 1);
}

// npm's own `prepare` step passes --installed: it runs before npm has recorded the installation.
const installed =
  process.argv.includes('--installed') ||
  changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json');
if (!installed)
  run('npm', ['ci', '--include=dev', '--ignore-scripts'], { shell: process.platform === 'win32' });

const STAMP = 'dist/.built';
const inputs = [
  'tsconfig.json',
  'scripts/bundle.mjs',
  'src',
  ...readdirSync('src', { recursive: true }).map((name) => join('src', name)),
];
if (process.argv.includes('--force') || inputs.some((path) => changedAt(path) > changedAt(STAMP))) {
  rmSync('dist', { recursive: true, force: true });
  run(process.execPath, ['node_modules/typescript/bin/tsc', '--emitDeclarationOnly']);
  await (await import('./bundle.mjs')).bundle();
  chmodSync('dist/cli/main.js', 0o755);
  writeFileSync(STAMP, '');
}
