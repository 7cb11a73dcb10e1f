import { spawn } from 'node:child_process';
import path from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { ROOT, until } from './workspace.ts';

export interface CliOptions {
  cwd?: string;
  env?: Record<string, string>;
  /** See disk-faults.mjs. */
  fault?: { action: 'kill' | 'fail' | 'fill'; at: number; path?: string; step?: string };
}

/** Starts the built command. It is killed when the test ends. */
export function startCli(args: string[], { cwd, env, fault }: CliOptions = {}) {
  const preload = fault ? ['--import', path.join(ROOT, 'test/support/disk-faults.mjs')] : [];
  const child = spawn(process.execPath, [...preload, path.join(ROOT, 'dist/cli/main.js'), ...args], {
    cwd,
    env: { ...process.env, ...env, DISK_FAULT: JSON.stringify(fault) },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  let running = true;
  const exit = new Promise<typeof output & { code: number | null; signal: string | null }>((resolve) =>
    child.on('close', (code, signal) => {
      running = false;
      resolve({ ...output, code, signal });
    }),
  );
  const kill = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exit;
  };
  onTestFinished(async () => void (await kill('SIGKILL')));

  /** Like `until`, but fails at once, with the log, if the command ends first. */
  const waitFor = <T>(what: string, condition: () => T | Promise<T>) =>
    until(what, async () => {
      const wasRunning = running;
      const result = await condition();
      if (!result && !wasRunning) throw new Error(`The command ended before ${what}:\n${output.stderr}`);
      return result;
    });
  const logged = (pattern: RegExp) => waitFor(`it logged ${pattern}`, () => pattern.test(output.stderr));
  return { child, output, exit, kill, waitFor, logged };
}

export const runCli = (args: string[], options?: CliOptions) => startCli(args, options).exit;

/** Whether a run met its `kill` fault. One that did not get that far must have ended well. */
export function metFault({ code, signal, stderr }: Awaited<ReturnType<typeof runCli>>): boolean {
  const hasMet = stderr.includes('fault: kill');
  expect(signal ?? code, stderr).toBe(hasMet ? 'SIGKILL' : 0);
  return hasMet;
}

/** The environment in which a command ends its log with what it has used. */
export const MEASURING = {
  NODE_OPTIONS: `--import ${JSON.stringify(path.join(ROOT, 'test/support/usage.mjs'))}`,
};

export const peakMbOf = (log: string): number => Math.round(JSON.parse(/^usage: (.*)/m.exec(log)![1]).peakMb);
