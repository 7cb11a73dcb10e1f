import { spawnSync } from 'node:child_process';
import path from 'node:path';

export const ROOT = path.resolve(import.meta.dirname, '..');

export interface Usage {
  wallSeconds: number;
  cpuSeconds: number;
  peakMb: number;
}

export function timeCommand(
  command: string,
  args: string[],
  cwd?: string,
  output: 'ignore' | 'pipe' = 'ignore',
) {
  const startedMs = performance.now();
  const { status, stdout, stderr, error } = spawnSync(command, args, {
    cwd,
    encoding: 'utf8',
    stdio: ['ignore', output, 'pipe'],
  });
  if (status !== 0) throw error ?? new Error(`${command} ${args.join(' ')} failed:\n${stderr}`);
  return { wallSeconds: (performance.now() - startedMs) / 1000, stdout, stderr };
}

/** Measures a whole Node process, from its start to its exit, with all its threads. */
export function measureNode(args: string[], cwd?: string): Usage & { stdout: string } {
  const preload = path.join(ROOT, 'test/support/usage.mjs');
  const { wallSeconds, stdout, stderr } = timeCommand(
    process.execPath,
    ['--import', preload, ...args],
    cwd,
    'pipe',
  );
  return { wallSeconds, stdout, ...JSON.parse(/^usage: (.*)/m.exec(stderr)![1]) };
}

export function median(values: number[]) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}
