// Preloaded into a run, this counts its steps on disk and breaks the one that DISK_FAULT names:
// { at: the step's number from 1, path: count only paths that match this expression, action }.
// `kill` is kill -9 just before the step; `fail` makes the step throw an I/O error.
import fs from 'node:fs';

const { action, at, path = '' } = JSON.parse(process.env.DISK_FAULT);
let steps = 0;

for (const name of ['writeFile', 'link', 'rename', 'unlink']) {
  const original = fs.promises[name];
  fs.promises[name] = async (...args) => {
    const target = String(name === 'link' || name === 'rename' ? args[1] : args[0]);
    if (new RegExp(path).test(target) && ++steps === at) {
      fs.writeSync(2, `fault: ${action} at ${name} ${target}\n`);
      if (action === 'kill') process.kill(process.pid, 'SIGKILL');
      throw Object.assign(new Error(`EIO: i/o error, ${name} '${target}'`), { code: 'EIO', syscall: name });
    }
    return original(...args);
  };
}
