// Only type-checked. Each expected error shows that a type has resolved, and has not become `any`.
import {
  defineJob,
  type FileReadOptions,
  files,
  type FileWriteOptions,
  session,
  state,
  type TimeOptions,
  type ValueState,
} from 'tailrace';
import { iceberg } from 'tailrace/iceberg';
import { kafka } from 'tailrace/kafka';
import { type Login, mysql } from 'tailrace/mysql';
import { type Columns, paimon } from 'tailrace/paimon';
import { query } from 'tailrace/query';
import { testJob } from 'tailrace/testing';

type Order = { id: number; at: number };

const login: Login = { hostname: 'db', username: 'cdc', password: '' };
const columns = { id: 'INT NOT NULL' } as const satisfies Columns;
const reading: FileReadOptions = { watch: true };
const writing: FileWriteOptions<Order> = { format: 'csv', partitionBy: ({ id }) => ({ id }) };
const time: TimeOptions<Order> = { time: (order) => order.at };
const bump = (count: ValueState<number>) => count.set((count.get() ?? 0) + 1);

export const states = { count: state.value<number>(), seen: state.map<string, Date>() };
export const visits = session((order: Order) => order.id);
export const changes = mysql.changes<{ 'shop.orders': Order }>({ ...login, tables: ['shop.orders'] });
export const table = paimon.write('table', { columns });
export const mirror = paimon.write('mirror', { columns, primaryKey: ['id'], changes: true });
export const copy = mysql.write({ ...login, table: 'shop.copy', changes: true });

export const job = defineJob('typed', (job) => {
  const orders = job.from('orders', files.read<Order>('in', reading), time);
  orders.to('files', files.write('out', writing));
  orders.to('table', table);
  const byId = orders.keyBy(({ id }) => id);
  byId.window(visits);
  byId.process('count', {
    state: states,
    onRecord(_order, ctx) {
      bump(ctx.state.count);
      // @ts-expect-error The state holds numbers.
      ctx.state.count.set('one');
    },
  });
  const texts = orders.map(String).keyBy(String);
  // @ts-expect-error These sessions are of orders.
  texts.window(visits);
  // @ts-expect-error The table has no such column.
  job.from('changes', changes).map(({ after }) => after?.total);
  // @ts-expect-error A text is no row.
  orders.map(String).to('texts', table);
  const messages = job.from('topic', kafka.read({ brokers: ['kafka:9092'], topics: ['t'], format: 'bytes' }));
  // @ts-expect-error The value is a Buffer.
  messages.map(({ value }): string => value);
});

// @ts-expect-error It takes a job.
void testJob('typed');

// @ts-expect-error: the SQL is text
void query('lake', 1);
// @ts-expect-error: it has no such function
void iceberg.wirte;
