// Preloaded into a process, this prints its CPU time and peak memory as the last line of standard error.
import fs from 'node:fs';

process.on('exit', () => {
  const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
  // On Linux, maxRSS starts out at that of the parent process.
  const status = fs.existsSync('/proc/self/status') ? fs.readFileSync('/proc/self/status', 'utf8') : '';
  const peakKb = Number(/VmHWM:\s*(\d+)/.exec(status)?.[1] ?? maxRSS);
  const usage = { cpuSeconds: (userCPUTime + systemCPUTime) / 1e6, peakMb: peakKb / 1024 };
  fs.writeSync(2, `usage: ${JSON.stringify(usage)}\n`);
});
