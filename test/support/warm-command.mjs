// Runs one command after another in this process, which spares each the loading of its modules. See warm-cli.ts.
let output;
let runs = 0;

for (const name of ['stdout', 'stderr']) {
  process[name].write = (text, ...more) => {
    output[name] += text;
    more.find((it) => typeof it === 'function')?.();
    return true;
  };
}

process.on('disconnect', () => process.exit());
process.on('message', async ({ args, cwd }) => {
  output = { stdout: '', stderr: '' };
  process.chdir(cwd);
  process.argv = [process.execPath, 'tailrace', ...args];
  await import(`../../dist/cli/main.js?${++runs}`);
  const code = process.exitCode ?? 0;
  process.exitCode = undefined;
  for (const signal of ['SIGINT', 'SIGTERM']) process.removeAllListeners(signal);
  process.send({ ...output, code });
});
