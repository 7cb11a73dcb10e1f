// Splits orders into their items, and sets empty orders aside. Results appear under out/.
//   tailrace run examples/jobs/orders.ts
import path from 'node:path';
import { defineJob, files } from 'tailrace';

interface Order {
  id: number;
  customer: string;
  items: { sku: string; cents: number }[];
}

export default defineJob('orders', (job) => {
  const orders = job.from('orders', files.read<Order>(path.join(import.meta.dirname, 'orders.jsonl')));
  orders
    .flatMap(({ id, items }) => items.map((item) => ({ order: id, ...item })))
    .to('items', files.write('out/items'));
  orders.filter(({ items }) => items.length === 0).to('empty', files.write('out/empty'));
});
