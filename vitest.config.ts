import fs from 'node:fs';
import { defineConfig } from 'vitest/config';

/** A sync costs nothing there, and no test cuts the power. The soak stays on a real disk. */
function memoryFolder() {
  const folder = '/dev/shm';
  if (process.env.TMPDIR || !fs.existsSync(folder)) return {};
  const { bavail, bsize } = fs.statfsSync(folder);
  return bavail * bsize > 2 ** 32 ? { TMPDIR: folder } : {};
}

export default defineConfig(({ mode }) => ({
  test: {
    include: ['test/**/*.test.ts'],
    env: { TAILRACE_SOAK: String(mode === 'soak'), ...(mode === 'soak' ? {} : memoryFolder()) },
    globalSetup: 'test/support/global-setup.ts',
    // One more than the two cores of CI, since many tests wait for a server.
    maxWorkers: 3,
    // Deadlines only end a hung test; no test depends on being quick.
    testTimeout: mode === 'soak' ? 1_800_000 : 240_000,
    hookTimeout: 240_000,
  },
}));
