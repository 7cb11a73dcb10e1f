import { describe, expect, inject } from 'vitest';
import { newLake, stopPyiceberg } from '../../support/iceberg.ts';
import { describeWithMySql, numbers } from '../../support/pipeline.ts';
import { slowTest } from '../../support/slow-test.ts';
import { describeWithCluster, succeeds } from './harness.ts';

describe.skipIf(!inject('iceberg'))('Iceberg', () =>
  describeWithMySql('from MySQL', (server) =>
    describeWithCluster('on a standalone cluster', (cluster) => {
      slowTest('equals MySQL after DDL and kill -9 of a child', async ({ onTestFinished }) => {
        onTestFinished(stopPyiceberg);
        const lake = await newLake(
          server(),
          undefined,
          `CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t SELECT n, 0 FROM ${numbers(500)}`,
        );
        const flags = ['--flink', cluster().url, '--parallelism', '2', '--checkpoint-interval', '300ms'];
        const run = lake.start(flags, { env: cluster().env });
        const rowCount = () =>
          lake.rows('t').then(
            ({ length }) => length,
            () => 0,
          );
        await run.waitFor('it is copied', async () => (await rowCount()) === 500);
        await lake.sql('UPDATE t SET v = id; ALTER TABLE t ADD w INT DEFAULT 7');
        process.kill(cluster().children()[0].pid, 'SIGKILL');
        await lake.sql('DELETE FROM t WHERE id > 100');
        await run.waitFor('it has gone on', async () => (await rowCount()) === 100);
        await lake.sql('DELETE FROM t WHERE id % 2 = 0');
        await succeeds(lake.start([...flags, '--until-caught-up'], { env: cluster().env }));
        expect(await rowCount()).toBe(50);
        await lake.expectMirror();
      });
    }),
  ),
);
