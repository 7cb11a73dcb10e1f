import { spawnSync } from 'node:child_process';
import fs from 'node:fs/promises';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { isJob, type Job } from '../api/job.ts';
import { codeOf, messageOf, TailraceError, unsupported, within } from '../base/errors.ts';

type JobModule = { default?: unknown };

const WINDOWS = ['tumbling', 'sliding', 'session'];

function refuseWindow(name: string): never {
  throw unsupported(`The window ${name}()`, 'Use map, filter, flatMap and union.');
}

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

async function importModule(file: string): Promise<JobModule> {
  if (/\.[cm]?ts$/.test(file)) return importCompiled(file);
  try {
    return (await import(pathToFileURL(file).href)) as JobModule;
  } catch (error) {
    // This arises while linking, so none of the job has run yet.
    if (codeOf(error) === 'ERR_MODULE_NOT_FOUND' && messageOf(error).includes("package 'tailrace'")) {
      return importCompiled(file);
    }
    if (error instanceof SyntaxError) explainSyntaxError(file, error);
    throw error;
  }
}

function explainSyntaxError(file: string, { message }: SyntaxError): void {
  const [, missing = ''] = /'tailrace' does not provide an export named '(\w+)'/.exec(message) ?? [];
  if (WINDOWS.includes(missing)) refuseWindow(missing);
  // Node prints where a module fails to parse, but does not put that in the error.
  const { stderr } = spawnSync(process.execPath, ['--check', file], { encoding: 'utf8' });
  const end = stderr?.indexOf(`SyntaxError: ${message}`);
  if (end > 0) throw new TailraceError('config', `${message}\n${stderr.slice(0, end).trimEnd()}`);
}

async function importCompiled(file: string): Promise<JobModule> {
  process.setSourceMapsEnabled(true);
  const { createJiti } = await import('jiti');
  // Compiled code gets undefined for a missing export, and would fail with "not a function".
  const refused = Object.fromEntries(WINDOWS.map((name) => [name, () => refuseWindow(name)]));
  // The job gets this very copy of the package, wherever its file lies.
  const virtualModules = { tailrace: { ...refused, ...(await import('../index.ts')) } };
  return createJiti(file, { sourceMaps: true, virtualModules }).import(file);
}
