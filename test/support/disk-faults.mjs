// Preloaded into a run, this counts its steps on disk and breaks the one that DISK_FAULT names:
// { at: the step's number from 1, path and step: count only those that match these expressions, action }.
// `kill` is kill -9 just before the step; `fail` makes the step throw an I/O error; after `fill`, every write
// leaves part of a file and finds the disk full.
import fs from 'node:fs';
import { getEnvironmentData, setEnvironmentData } from 'node:worker_threads';

const { action, at, path = '', step = '' } = JSON.parse(process.env.DISK_FAULT);
// Worker threads load this too, and all count together.
const steps = getEnvironmentData('diskSteps') ?? new Int32Array(new SharedArrayBuffer(4));
setEnvironmentData('diskSteps', steps);

function failure(code, text, name, target) {
  return Object.assign(new Error(`${code}: ${text}, ${name} '${target}'`), { code, syscall: name });
}

for (const name of ['writeFile', 'link', 'rename', 'unlink'].filter((it) =>
  new RegExp(`^(${step || '.*'})$`).test(it),
)) {
  const original = fs.promises[name];
  fs.promises[name] = async (...args) => {
    const target = String(name === 'link' || name === 'rename' ? args[1] : args[0]);
    if (new RegExp(path).test(target) && Atomics.add(steps, 0, 1) + 1 === at) {
      fs.writeSync(2, `fault: ${action} at ${name} ${target}\n`);
      if (action === 'kill') process.kill(process.pid, 'SIGKILL');
      if (action === 'fail') throw failure('EIO', 'i/o error', name, target);
    }
    if (action === 'fill' && Atomics.load(steps, 0) >= at && name === 'writeFile') {
      await original(target, 'part');
      throw failure('ENOSPC', 'no space left on device', name, target);
    }
    return original(...args);
  };
}
