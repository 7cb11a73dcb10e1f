import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

export const CACHE = path.join(process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), '.cache'), 'tailrace');
export const MAIN_VERSION = '8.4';
export const OTHER_VERSIONS = ['8.0', '9'];

/** The path of a mysqld: the one that TAILRACE_MYSQLD names, else conda-forge's, installed on first use. */
export function findMysqld(version = MAIN_VERSION): string | undefined {
  const named = process.env.TAILRACE_MYSQLD;
  if (named && version === MAIN_VERSION) {
    if (!fs.existsSync(named)) throw new Error(`TAILRACE_MYSQLD names ${named}, which does not exist.`);
    return path.resolve(named);
  }
  const prefix = path.join(CACHE, `mysql-${version}`);
  const ready = path.join(prefix, '.ready');
  if (!fs.existsSync(ready)) {
    const conda = ['micromamba', 'mamba', 'conda'].find(
      (tool) => spawnSync(tool, ['--version']).status === 0,
    );
    if (!conda) return undefined;
    console.error(`Installing MySQL ${version} from conda-forge into ${prefix}`);
    fs.rmSync(prefix, { recursive: true, force: true });
    const packages = [`mysql-server=${version}`, `mysql-client=${version}`];
    const args = [
      'create',
      '-y',
      '-q',
      '-p',
      prefix,
      '--override-channels',
      '-c',
      'conda-forge',
      ...packages,
    ];
    execFileSync(conda, args, { stdio: ['ignore', 2, 2] });
    fs.writeFileSync(ready, '');
  }
  return path.join(prefix, 'bin/mysqld');
}
