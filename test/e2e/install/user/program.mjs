import { createRequire } from 'node:module';
import { defineJob, files } from 'tailrace';
import { iceberg } from 'tailrace/iceberg';
import { kafka } from 'tailrace/kafka';
import { mysql } from 'tailrace/mysql';
import { paimon } from 'tailrace/paimon';
import { query } from 'tailrace/query';
import { testJob } from 'tailrace/testing';

const test = await testJob(
  defineJob('double', (job) =>
    job
      .from('in', files.read('in'))
      .map((n) => n * 2)
      .to('out', files.write('out')),
  ),
);
await test.feed('in', [1, 2]);
const schema = createRequire(import.meta.url)('tailrace/pipeline.schema.json');
const kind = 'source' in schema.properties && 'pipeline';
console.log(
  JSON.stringify(test.output('out')),
  typeof kafka,
  typeof mysql,
  typeof paimon,
  typeof iceberg,
  typeof query,
  kind,
);
