import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { graphOf, isJob, type Job } from '../api/job.ts';
import { messageOf, refusal } from '../base/errors.ts';
import { SavepointHandler } from '../savepoints/request-handler.ts';
import { type JobFile, jobFileAt, systemPlatform } from './lanes/threads.ts';
import type { Monitor } from './monitor.ts';
import { adoptSavepoint, planRun } from './plan-run.ts';
import type { RunOptions } from './run-options.ts';
import { reportResult, type RunResult } from './run-result.ts';
import { supervise } from './supervisor.ts';

/** Runs a job, or resumes it from its state. When the promise settles, everything is closed. */
export function runJob(job: Job, options: RunOptions = {}): Promise<RunResult> {
  return runMonitored(job, options, undefined);
}

/** @internal */
export async function runMonitored(
  job: Job,
  options: RunOptions,
  monitor: Monitor | undefined,
): Promise<RunResult> {
  let failure: { error: unknown } | undefined;
  try {
    return await runHere(job, options, monitor);
  } catch (error) {
    failure = { error };
    throw error;
  } finally {
    for (const node of isJob(job) ? graphOf(job).nodes : []) {
      if (node.kind === 'source') node.source.ended?.();
      if (node.kind === 'sink') node.sink.ended?.(failure);
    }
  }
}

async function runHere(job: Job, options: RunOptions, monitor: Monitor | undefined): Promise<RunResult> {
  const run = planRun(job, options, false);
  const { plan, settings, store, checkpoints } = run;
  const platform = systemPlatform(plan.isSpread ? jobFileOf(options.module) : undefined);
  monitor?.begin(plan, settings.checkpointIntervalMs);
  await adoptSavepoint(run, options);
  const savepoints = new SavepointHandler(store, checkpoints);
  const status = await savepoints.listenDuring(settings, (signal) =>
    supervise(plan, checkpoints, { ...settings, platform, signal, savepoints, monitor }),
  );
  return reportResult(status, checkpoints.nodes, store, settings.log);
}

function jobFileOf(module: RunOptions['module']): JobFile {
  const remedy =
    "Give runJob the file that exports the job as its default: module: new URL('./job.js', import.meta.url).";
  if (module === undefined) throw refusal(`Each worker thread has to import the job. ${remedy}`);
  try {
    return jobFileAt(/^file:/.test(String(module)) ? fileURLToPath(module) : path.resolve(module as string));
  } catch (error) {
    throw refusal(`Cannot open the module of the job (${messageOf(error)}). ${remedy}`);
  }
}
