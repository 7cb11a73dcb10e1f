import { execFile } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { compileForFlink, type Flink, QUICK_JVM } from './flink-install.ts';

/** Compiles the Java files beside `main`, and has that run all the cases in one JVM. It prints a line of JSON for each. */
export async function askFlink<Case, Answer>(
  flink: Flink,
  main: string,
  cases: Case[],
): Promise<Map<Case, Answer>> {
  const work = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-flink-'));
  try {
    const args = compileForFlink(flink, path.dirname(main), work);
    const running = promisify(execFile)(flink.java, [...QUICK_JVM, ...args, path.basename(main, '.java')], {
      maxBuffer: Infinity,
    });
    running.child.stdin!.end(JSON.stringify(cases));
    const lines = (await running).stdout.split('\n');
    return new Map(cases.map((testCase, index) => [testCase, JSON.parse(lines[index])]));
  } finally {
    fs.rmSync(work, { recursive: true, force: true });
  }
}
