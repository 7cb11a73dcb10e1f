import { expect, test } from '@jest/globals';
import { defineJob, fromIterable, runJob, toArray, tumbling } from 'tailrace';
import { kafka } from 'tailrace/kafka';
import { mysql } from 'tailrace/mysql';
import { paimon } from 'tailrace/paimon';
import { testJob } from 'tailrace/testing';

test('a TypeScript test has every entry point', async () => {
  const counts: number[] = [];
  const job = defineJob('count', (job) =>
    job
      .from('in', fromIterable([1, 2]), { time: (at) => at })
      .keyBy(() => 'all')
      .window(tumbling('1m'))
      .count('count')
      .map(({ value }) => value)
      .to('out', toArray(counts)),
  );
  await runJob(job, { log: { info() {}, warn() {} } });
  const t = await testJob(job);
  await t.feed('in', [1, 2, 3]);
  await t.crash();
  await t.watermark('in', 60_000);
  expect([counts, t.output('out')]).toStrictEqual([[2], [3]]);
  expect([kafka.read, mysql.changes, paimon.read]).toEqual(Array(3).fill(expect.any(Function)));
}, 200_000);
