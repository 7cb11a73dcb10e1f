import { defineJob, fromIterable, runJob, TailraceError, toArray } from 'tailrace';
import { kafka } from 'tailrace/kafka';
import { mysql } from 'tailrace/mysql';
import { paimon } from 'tailrace/paimon';
import { testJob } from 'tailrace/testing';

async function main() {
  const doubled: number[] = [];
  const job = defineJob('double', (job) =>
    job
      .from('in', fromIterable([1, 2]))
      .map((n) => n * 2)
      .to('out', toArray(doubled)),
  );
  await runJob(job, { log: { info() {}, warn() {} } });
  await testJob(job);
  const isOneCopy = (await import('tailrace')).TailraceError === TailraceError;
  console.log(doubled.join(), typeof kafka.read, typeof mysql.write, typeof paimon.read, isOneCopy);
}

void main();
