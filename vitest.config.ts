import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    include: ['test/**/*.test.ts'],
    env: { TAILRACE_SOAK: String(mode === 'soak') },
    globalSetup: 'test/support/global-setup.ts',
    // One more than the two cores of CI, since many tests wait for a server.
    maxWorkers: 3,
    // Deadlines only end a hung test; no test depends on being quick.
    testTimeout: mode === 'soak' ? 1_800_000 : 240_000,
    hookTimeout: 240_000,
  },
}));
