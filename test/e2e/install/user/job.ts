import { defineJob, files } from 'tailrace';
import { kafka } from 'tailrace/kafka';
import { mysql } from 'tailrace/mysql';
import { paimon } from 'tailrace/paimon';

export default defineJob('installed', (job) => {
  job
    .from('in', files.read<{ id: number }>('*.jsonl', { watch: true }))
    .map(({ id }) => ({ id, connectors: [kafka, mysql].length }))
    .to('table', paimon.write('table', { columns: { id: 'INT', connectors: 'INT' } }));
});
