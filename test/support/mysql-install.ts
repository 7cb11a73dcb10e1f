import fs from 'node:fs';
import path from 'node:path';
import { installFromConda } from './conda.ts';

export const MAIN_VERSION = '8.4';
export const OTHER_VERSIONS = ['8.0', '9'];

/** The path of a mysqld: the one that TAILRACE_MYSQLD names, else conda-forge's, installed on first use. */
export function findMysqld(version = MAIN_VERSION): string | undefined {
  const named = process.env.TAILRACE_MYSQLD;
  if (named && version === MAIN_VERSION) {
    if (!fs.existsSync(named)) throw new Error(`TAILRACE_MYSQLD names ${named}, which does not exist.`);
    return path.resolve(named);
  }
  const prefix = installFromConda(`mysql-${version}`, [`mysql-server=${version}`, `mysql-client=${version}`]);
  return prefix && path.join(prefix, 'bin/mysqld');
}
