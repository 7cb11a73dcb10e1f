import fs from 'node:fs';
import path from 'node:path';
import { installFromConda } from './conda.ts';

/** The path of a MinIO server: the one that TAILRACE_MINIO names, else conda-forge's, installed on first use. */
export function findMinio(): string | undefined {
  const named = process.env.TAILRACE_MINIO;
  if (named) {
    if (!fs.existsSync(named)) throw new Error(`TAILRACE_MINIO names ${named}, which does not exist.`);
    return path.resolve(named);
  }
  const prefix = installFromConda('minio-2025', ['minio-server=2025']);
  return prefix && path.join(prefix, 'bin/minio');
}
