import fs from 'node:fs/promises';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { isJob, type Job } from '../api/job.ts';
import { messageOf, TailraceError, within } from '../base/errors.ts';

/** The default export of a TypeScript or JavaScript module. */
export async function loadJob(file: string): Promise<Job> {
  await fs.access(file).catch((error: unknown) => {
    throw new TailraceError('config', `Cannot open ${file} (${messageOf(error)}). Check the path.`);
  });
  const { default: job } = await within(`Loading ${file}`, () => importModule(path.resolve(file)));
  if (isJob(job)) return job;
  throw new TailraceError(
    'config',
    `${file} exports no job. End it with: export default defineJob(name, (job) => ...)`,
  );
}

async function importModule(file: string): Promise<{ default?: unknown }> {
  if (!/\.[cm]?ts$/.test(file)) return (await import(pathToFileURL(file).href)) as { default?: unknown };
  process.setSourceMapsEnabled(true);
  const { createJiti } = await import('jiti');
  // The job gets this very copy of the package, wherever its file lies.
  const virtualModules = { tailrace: await import('../index.ts') };
  return createJiti(file, { sourceMaps: true, virtualModules }).import(file);
}
