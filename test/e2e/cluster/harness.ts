import { afterAll, afterEach, beforeAll, describe, expect, inject } from 'vitest';
import type { startCli } from '../../support/cli.ts';
import { FlinkCluster } from '../../support/flink-cluster.ts';
import { until } from '../../support/workspace.ts';

/** A suite with a cluster of its own. It is skipped if there is no Flink. No test may leave a child behind. */
export function describeWithCluster(name: string, body: (cluster: () => FlinkCluster) => void) {
  const flink = inject('flink');
  describe.skipIf(!flink)(name, () => {
    let cluster: FlinkCluster;
    beforeAll(async () => void (cluster = await FlinkCluster.start(flink!)));
    afterEach(async ({ task }) => {
      if (task.result?.state === 'fail') console.error(cluster.logs().slice(-20_000));
      cluster.clearLogs();
      await cluster.revive();
      await cluster.cancelAll();
      await until('the children are gone', () => cluster.children().length === 0);
    });
    afterAll(() => cluster?.remove());
    body(() => cluster);
  });
}

export const jobIdIn = (log: string) => /\/job\/running\/(\w+)/.exec(log)![1];

/** Returns its log. */
export async function succeeds(command: ReturnType<typeof startCli>) {
  const { code, stderr } = await command.exit;
  expect(code, stderr).toBe(0);
  return stderr;
}
