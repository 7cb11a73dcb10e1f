import { spawn } from 'node:child_process';
import path from 'node:path';
import readline from 'node:readline';

/** A Paimon reader that shares no code with ours. Without it, its checks are skipped. */
export const PAIMON_CHECK = process.env.TAILRACE_PAIMON_CHECK;

/** Its folder also has its script, and a Python with the packages that it needs. */
export const besideSecondReader = (name: string) => path.join(path.dirname(PAIMON_CHECK!), name);

let running: ReturnType<typeof start> | undefined;

/** It ends with this process, when its input closes. */
function start() {
  const args = [path.join(import.meta.dirname, 'second-reader.py'), besideSecondReader('paimon_check.py')];
  const child = spawn(besideSecondReader('python'), args, { stdio: ['pipe', 'pipe', 'inherit'] });
  return { input: child.stdin, answers: readline.createInterface(child.stdout)[Symbol.asyncIterator]() };
}

/** What it prints. Rejects if it fails. All calls share a process, since loading pyarrow takes longer than most checks. */
export async function secondReader(verb: 'check' | 'exact' | 'rows', tableDir: string): Promise<string> {
  const { input, answers } = (running ??= start());
  input.write(`${JSON.stringify([verb, path.resolve(tableDir)])}\n`);
  const { value, done } = await answers.next();
  const { stdout, failed } = done ? { stdout: 'Its process has ended.', failed: true } : JSON.parse(value);
  if (failed) throw new Error(`paimon-check ${verb} ${tableDir} failed:\n${stdout}`);
  return stdout;
}
