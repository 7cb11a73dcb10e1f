import { spawnSync, type SpawnSyncOptions } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

export const ROOT = path.resolve(import.meta.dirname, '..');
export const TAILRACE = path.join(ROOT, 'dist/cli/main.js');

export interface Usage {
  wallSeconds: number;
  cpuSeconds: number;
  peakMb: number;
}

let scratch: string | undefined;

/** An empty folder that is removed when the process ends. */
export function newFolder() {
  if (!scratch) {
    scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-bench-'));
    process.on('exit', () => fs.rmSync(scratch!, { recursive: true, force: true }));
  }
  return fs.mkdtempSync(`${scratch}/`);
}

export function timeCommand(command: string, args: string[], options: SpawnSyncOptions = {}) {
  const startedMs = performance.now();
  const { status, stdout, stderr, error } = spawnSync(command, args, { ...options, encoding: 'utf8' });
  if (status !== 0) throw error ?? new Error(`${command} ${args.join(' ')} failed:\n${stdout}${stderr}`);
  return { wallSeconds: (performance.now() - startedMs) / 1000, stdout, stderr };
}

/** Measures a whole Node process, from its start to its exit, with all its threads. */
export function measureNode(args: string[], options?: SpawnSyncOptions): Usage & { stdout: string } {
  const preload = path.join(ROOT, 'test/support/usage.mjs');
  const { wallSeconds, stdout, stderr } = timeCommand(
    process.execPath,
    ['--import', preload, ...args],
    options,
  );
  // Worker threads print the line too, and the main thread is last.
  return { wallSeconds, stdout, ...JSON.parse([...stderr.matchAll(/^usage: (.*)/gm)].at(-1)![1]) };
}

export function median(values: number[]) {
  return values.toSorted((a, b) => a - b)[values.length >> 1];
}
