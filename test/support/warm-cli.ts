import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { runCli } from './cli.ts';
import { scaled } from './scale.ts';

/** They end with this process. */
const idle: ChildProcess[] = [];

/**
 * Runs a command on a pipeline to its end. Most of such a run is Node's start, so `npm test` uses a process again for
 * the next. `npm run soak` starts a new one each time.
 */
export async function runWarm(args: string[], cwd: string) {
  if (scaled(0, 1)) return runCli(args, { cwd });
  const child = idle.pop() ?? fork(path.join(import.meta.dirname, 'warm-command.mjs'), { execArgv: [] });
  const done = new AbortController();
  onTestFinished(() => void (done.signal.aborted || child.kill('SIGKILL')));
  child.send({ args, cwd });
  const [result] = await Promise.race([
    once(child, 'message', done),
    once(child, 'exit', done).then(() =>
      Promise.reject(new Error(`tailrace ${args.join(' ')} ended its process`)),
    ),
  ]);
  done.abort();
  idle.push(child);
  return result as { code: number; stdout: string; stderr: string };
}
