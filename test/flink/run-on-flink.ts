import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { compileForFlink, type Flink } from '../support/flink-install.ts';
import type { Case } from './cases.ts';
import type { Seen } from './tailrace-job.ts';

export interface FlinkReport {
  /** Results that share a `turn` came from timers that were due together. It is null for those of a record. */
  results: { output: string; turn: number | null; seen: Seen }[];
  /** The situations that the case got into, such as "late firing". */
  reached: string[];
}

/** Runs all the cases in one JVM. */
export async function runOnFlink(flink: Flink, cases: Case[]): Promise<Map<Case, FlinkReport>> {
  const work = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-flink-'));
  try {
    const args = compileForFlink(flink, path.join(import.meta.dirname, 'java'), work);
    // Nearly all the work is setting up tasks, which the optimising compiler only slows down.
    const quickStart = ['-XX:TieredStopAtLevel=1', '-XX:+UseSerialGC'];
    const running = promisify(execFile)(flink.java, [...quickStart, ...args, 'Oracle'], {
      maxBuffer: Infinity,
    });
    running.child.stdin!.end(JSON.stringify(cases));
    const lines = (await running).stdout.split('\n');
    return new Map(cases.map((testCase, index) => [testCase, JSON.parse(lines[index])]));
  } finally {
    fs.rmSync(work, { recursive: true, force: true });
  }
}
