import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

export const CACHE = path.join(process.env.XDG_CACHE_HOME ?? path.join(os.homedir(), '.cache'), 'tailrace');

/**
 * The cache folder `name`, which gets these conda-forge packages on first use.
 * Undefined if it lacks them and there is nothing to install them with.
 */
export function installFromConda(name: string, packages: string[], flags: string[] = []): string | undefined {
  const prefix = path.join(CACHE, name);
  // Written last, so that an interrupted install starts over.
  const ready = path.join(prefix, '.ready');
  if (fs.existsSync(ready)) return prefix;
  const conda = ['micromamba', 'mamba', 'conda'].find((tool) => spawnSync(tool, ['--version']).status === 0);
  if (!conda) return undefined;
  console.error(`Installing ${packages.join(' and ')} from conda-forge into ${prefix}`);
  fs.rmSync(prefix, { recursive: true, force: true });
  const channel = ['--override-channels', '-c', 'conda-forge'];
  execFileSync(conda, ['create', '-y', '-q', '-p', prefix, ...channel, ...flags, ...packages], {
    stdio: ['ignore', 2, 2],
  });
  fs.writeFileSync(ready, '');
  return prefix;
}
