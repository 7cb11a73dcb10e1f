import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

export const ROOT = path.resolve(import.meta.dirname, '../..');

/** An empty folder that is removed when the test ends. */
export function tempFolder() {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-')));
  onTestFinished(() => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** Polls until `condition` gives something truthy, and returns that. */
export async function until<T>(what: string, condition: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + 200_000; Date.now() < deadline;) {
    const before = Date.now();
    const result = await condition();
    if (result) return result;
    // A costly condition must leave the cores to what it waits for.
    await setTimeout(Math.min(250, 10 + 3 * (Date.now() - before)));
  }
  throw new Error(`Gave up waiting until ${what}`);
}

/** A logger that keeps its lines. */
export function recordingLog() {
  const lines: string[] = [];
  return {
    lines,
    info: (message: string) => void lines.push(message),
    warn: (message: string) => void lines.push(`warning: ${message}`),
  };
}
