import { spawnSync } from 'node:child_process';
import fs from 'node:fs/promises';
import { createRequire } from 'node:module';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { isJob, type Job } from '../api/job.ts';
import { codeOf, explain, located, messageOf, TailraceError } from '../base/errors.ts';
import { ownFile } from '../base/own-files.ts';

export const [JOB_FILE, PIPELINE_FILE] = [/\.[cm]?[jt]s$/, /\.ya?ml$/i];

type JobModule = { default?: unknown };

/** The default export of a TypeScript or JavaScript module. */
export async function loadJob(file: string): Promise<Job> {
  const { default: job } = await loadModule(file);
  if (isJob(job)) return job;
  throw new TailraceError(
    'config',
    `${file} exports no job. End it with: export default defineJob(name, (job) => ...)`,
  );
}

export async function loadModule(file: string): Promise<JobModule> {
  await fs.access(file).catch((error: unknown) => {
    throw new TailraceError('config', `Cannot open ${file} (${messageOf(error)}). Check the path.`);
  });
  return importModule(path.resolve(file)).catch((thrown: unknown) => {
    const error = located(`Loading ${file}${lineOf(thrown, path.resolve(file))}`, thrown);
    // Nothing has run yet, so it is the file that must change.
    throw error.kind === 'user' ? new TailraceError('config', explain(error)) : error;
  });
}

/** Such as `:7`, for a call that we have refused. The stack of our own errors is not shown. */
function lineOf(error: unknown, file: string): string {
  const stack = error instanceof TailraceError ? (error.stack ?? '') : '';
  const [, rest = ''] = stack.replaceAll(pathToFileURL(file).href, () => file).split(file);
  return /^:\d+/.exec(rest)?.[0] ?? '';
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
  // Node prints where a module fails to parse, but does not put that in the error.
  const { stderr } = spawnSync(process.execPath, ['--check', file], { encoding: 'utf8' });
  const end = stderr?.indexOf(`SyntaxError: ${message}`);
  if (end > 0) throw new TailraceError('config', `${message}\n${stderr.slice(0, end).trimEnd()}`);
}

async function importCompiled(file: string): Promise<JobModule> {
  process.setSourceMapsEnabled(true);
  const { createJiti } = await import('jiti');
  // The job gets this very copy of the package, wherever its file lies.
  const virtualModules = {
    tailrace: await import('../index.ts'),
    // Getters, so that a job loads only the connectors that it imports.
    get 'tailrace/mysql'(): unknown {
      return loadEntryPoint('mysql.js');
    },
    get 'tailrace/paimon'(): unknown {
      return loadEntryPoint('paimon.js');
    },
    get 'tailrace/kafka'(): unknown {
      return loadEntryPoint('kafka.js');
    },
  };
  return createJiti(file, { sourceMaps: true, virtualModules }).import(file);
}

function loadEntryPoint(file: string): unknown {
  return createRequire(import.meta.url)(fileURLToPath(ownFile(file))) as unknown;
}
