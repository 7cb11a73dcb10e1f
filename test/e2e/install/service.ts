import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { until } from '../../support/workspace.ts';

/** Starts a command that has `--ui`, and waits for its dashboard. It is killed when the test ends. */
export async function startService(program: string, args: string[], cwd: string, env: NodeJS.ProcessEnv) {
  const child = spawn(program, args, { cwd, env, stdio: ['ignore', 'ignore', 'pipe'] });
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (text) => (log += text));
  const closed = once(child, 'close');
  onTestFinished(async () => void (child.kill('SIGKILL'), await closed));
  const waitFor = <T>(what: string, condition: () => T | Promise<T>) =>
    until(what, () => {
      if (child.exitCode !== null) throw new Error(`It ended before ${what}:\n${log}`);
      return condition();
    });
  const url = await waitFor('it served', () => /The dashboard is at (http:\/\/[^/]+\/)/.exec(log)?.[1]);
  const stop = async () => {
    child.kill('SIGTERM');
    return { code: (await closed)[0], log };
  };
  return { url, waitFor, stop };
}
