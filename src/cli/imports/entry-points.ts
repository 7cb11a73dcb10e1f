import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { ownFile } from '../../base/own-files.ts';

/** The entry points of this very copy of the package, which a compiled job gets wherever its file lies. */
export async function ownEntryPoints(): Promise<Record<string, object>> {
  return {
    tailrace: await import('../../index.ts'),
    // These are getters, so that a job loads only the connectors that it imports.
    get 'tailrace/mysql'(): object {
      return load('mysql.js');
    },
    get 'tailrace/paimon'(): object {
      return load('paimon.js');
    },
    get 'tailrace/kafka'(): object {
      return load('kafka.js');
    },
    get 'tailrace/testing'(): object {
      return load('testing/index.js');
    },
  };
}

function load(file: string): object {
  return createRequire(import.meta.url)(fileURLToPath(ownFile(file))) as object;
}
