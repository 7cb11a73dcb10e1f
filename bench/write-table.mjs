// node write-table.mjs <folder> <rows> <ordered or random> [paimon or iceberg] [with-customers]
// Writes an orders table, and leaves it uncompacted.
import { createHash } from 'node:crypto';
import { defineJob, fromIterable, runJob } from '../dist/index.js';
import { iceberg } from '../dist/iceberg.js';
import { paimon } from '../dist/paimon.js';

const [folder, rows, keys, format = 'paimon', withCustomers] = process.argv.slice(2);
const [BATCH_ROWS, CUSTOMERS] = [1000, 100_000];
const columns = {
  id: 'BIGINT',
  customer: 'INT NOT NULL',
  quantity: 'SMALLINT NOT NULL',
  total: 'DECIMAL(12, 2) NOT NULL',
  weight: 'DOUBLE',
  status: 'VARCHAR(16) NOT NULL',
  email: 'VARCHAR(64) NOT NULL',
  note: 'VARCHAR(200)',
  due: 'DATE',
  placed: 'TIMESTAMP(3) NOT NULL',
};

function order(n) {
  const digest = createHash('md5').update(String(n)).digest();
  const customer = digest.readUInt32LE(6) % CUSTOMERS;
  return {
    id: keys === 'random' ? digest.readUIntLE(0, 6) : n,
    customer,
    quantity: 1 + (n % 9),
    total: ((digest.readUInt32LE(8) % 1e7) / 100).toFixed(2),
    weight: digest.readUInt32LE(12) / 1e7,
    status: ['new', 'paid', 'shipped', 'returned'][digest[7] % 4],
    email: `user${customer}@example.com`,
    note: n % 10 ? `reference ${digest.toString('hex')}` : null,
    due: new Date(Date.UTC(2026, 0, 1 + (n % 365))).toISOString().slice(0, 10),
    placed: new Date(Date.UTC(2026, 0, 1) + n * 137).toISOString().slice(0, -1),
  };
}

let done = 0;
const read = () =>
  done === Number(rows)
    ? 'end'
    : { records: Array.from({ length: BATCH_ROWS }, () => order(++done)), position: done };
const WRITE_ONLY = { 'write-only': 'true' };
const sinkOf = (table, columns) =>
  format === 'paimon'
    ? paimon.write(`${folder}/${table}`, { columns, primaryKey: ['id'], options: WRITE_ONLY })
    : iceberg.write(`${folder}/${table}`, { columns, primaryKey: ['id'], properties: WRITE_ONLY });
const job = defineJob('orders', (it) => {
  it.from('orders', { open: () => ({ read }) }).to('table', sinkOf('orders', columns));
  if (!withCustomers) return;
  const customers = Array.from({ length: CUSTOMERS }, (_, id) => ({ id, country: `country ${id % 50}` }));
  it.from('customers', fromIterable(customers)).to(
    'other',
    sinkOf('customers', { id: 'INT', country: 'STRING' }),
  );
});
await runJob(job, { state: `${folder}/state`, checkpointInterval: '1h' });
