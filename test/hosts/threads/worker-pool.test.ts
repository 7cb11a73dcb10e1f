import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { project } from '../../support/engine.ts';

test("a user's sink runs its own module on the worker pool", async () => {
  const cwd = project({
    'work.mjs': `import { isMainThread } from 'node:worker_threads';
      export const double = async (n) => ({ isMainThread, doubled: 2 * n });`,
    'job.mjs': `import { defineJob, fromIterable } from 'tailrace';
      const module = new URL('./work.mjs', import.meta.url).href;
      export default defineJob('j', (job) =>
        job.from('in', fromIterable([21])).to('out', {
          usesWorkers: true,
          openWriter: ({ workerPool }) => ({
            async write([input]) {
              console.log(JSON.stringify(await workerPool.run(0, { module, name: 'double', input })));
            },
          }),
        }),
      );`,
  });
  const { code, stdout } = await runCli(['run', 'job.mjs', '--parallelism', '2'], { cwd });
  expect({ code, stdout }).toEqual({ code: 0, stdout: '{"isMainThread":false,"doubled":42}\n' });
});
