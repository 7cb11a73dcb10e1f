import { defineConfig } from 'vitest/config';

export default defineConfig(({ mode }) => ({
  test: {
    include: ['test/**/*.test.ts'],
    env: { TAILRACE_SOAK: String(mode === 'soak') },
    globalSetup: 'test/support/global-setup.ts',
    maxWorkers: 2,
    // Deadlines only end a hung test; no test depends on being quick.
    testTimeout: mode === 'soak' ? 1_800_000 : 240_000,
    hookTimeout: 240_000,
  },
}));
