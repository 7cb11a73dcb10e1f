import fs from 'node:fs';
import { defineConfig } from 'vitest/config';

/** A sync costs nothing there, and no test cuts the power. The soak stays on a real disk. */
function memoryFolder() {
  const folder = '/dev/shm';
  if (process.env.TMPDIR || !fs.existsSync(folder)) return {};
  const { bavail, bsize } = fs.statfsSync(folder);
  return bavail * bsize > 2 ** 32 ? { TMPDIR: folder } : {};
}

/** These need no server, JVM or browser, and take about two minutes together. */
const QUICK = [
  'cep/{integer-text,refusals}',
  'connectors/{bad-records,in-process}',
  'engine/!(manual|import-direction|types)',
  'examples/fraud-rules',
  'expression/!(exact)',
  'files/{globs,json-lines,read,read-csv,read-watch,write,write-formats,write-rolling,write-streams}',
  'frozen/*',
  'kafka/{options,record-batches}',
  'keyed/!(invariance|older-formats|types)',
  'mysql/{archive,change-options,gtid-set,statement,ddl/apply,ddl/crafted-events}',
  'paimon/{commits,merge,read,refusals}',
  'paimon-jobs/{follow,sink,values}',
  'parallel/{migration,splits,threads}',
  'pipeline/{demo,flink-cdc-keys,pipeline-file}',
  'routing/properties',
  's3/options',
  'schema/cast',
  'simulator/*',
  'state/!(large-state)',
];

const ALL = {
  include: ['test/**/*.test.ts'],
  exclude: ['test/install/**'],
  globalSetup: 'test/support/global-setup.ts',
};
const SUITES: Record<string, object> = {
  quick: { include: QUICK.map((name) => `test/${name}.test.ts`) },
  install: { include: ['test/install/*.test.ts'] },
};

export default defineConfig(({ mode }) => ({
  test: {
    ...(SUITES[mode] ?? ALL),
    env: { TAILRACE_SOAK: String(mode === 'soak'), ...(mode === 'soak' ? {} : memoryFolder()) },
    // One more than the two cores of CI, since many tests wait for a server.
    maxWorkers: 3,
    // Deadlines only end a hung test; no test depends on being quick.
    testTimeout: mode === 'soak' ? 1_800_000 : 240_000,
    hookTimeout: 240_000,
  },
}));
