import type { Connection } from 'mysql2/promise';
import { range } from '../../support/engine.ts';
import { dice } from '../../support/scale.ts';
import { committingAt } from './change-reading.ts';

const [WINDOW_MS, MAX_DELAY_MS] = [10_000, 2000];
const START = Date.UTC(2025, 0, 1);

/** Adds up, for each customer and window, how the changes to orders and refunds move the balance. */
export const LEDGER_JOB = `
import { defineJob, files, tumbling } from 'tailrace';
import { type Change, mysql } from 'tailrace/mysql';

type Order = { id: number; customer: string; at: string; cents: bigint };
type Refund = { id: number; customer: string; at: string; euros: string };
type Tables = { 'ledger.orders': Order; 'ledger.refunds': Refund };

const timeOf = (change: Change<Tables>) => (change.op === 'snapshot' ? Date.parse(change.after.at) : change.committedAt);
const refunded = (refund: Refund | null) => BigInt(refund?.euros.replace('.', '') ?? 0);

function entryOf(change: Change<Tables>) {
  const { id, customer } = change.op === 'delete' ? change.before : change.after;
  const cents =
    change.table === 'ledger.orders'
      ? (change.after?.cents ?? 0n) - (change.before?.cents ?? 0n)
      : refunded(change.before) - refunded(change.after);
  return { id, customer, op: change.op === 'snapshot' ? 'insert' : change.op, time: timeOf(change), cents };
}

export default defineJob('ledger', (job) => {
  const source = mysql.changes<Tables>({
    hostname: '127.0.0.1',
    port: Number(process.env.PORT),
    username: 'cdc',
    password: process.env.PASSWORD!,
    tables: ['ledger.orders', 'ledger.refunds'],
    chunkRows: 25,
  });
  const entries = job.from('ledger', source, { time: timeOf, maxDelay: ${MAX_DELAY_MS} }).map(entryOf);
  entries.to('log', files.write('log'));
  const totals = entries
    .keyBy((entry) => entry.customer)
    .window(tumbling(${WINDOW_MS}))
    .aggregate('sums', {
      init: () => ({ changes: 0, cents: 0n }),
      add: (sum, entry) => ({ changes: sum.changes + 1, cents: sum.cents + entry.cents }),
    });
  totals.to('totals', files.write('totals'));
  totals.late.to('late', files.write('late'));
});
`;

interface Row {
  id: number;
  customer: string;
  /** Negative for a refund. */
  cents: number;
}

interface Entry extends Row {
  op: string;
  time: number;
}

const tableOf = ({ id }: Row) => (id % 3 === 0 ? 'refunds' : 'orders');
const amountOf = (row: Row) => (tableOf(row) === 'orders' ? row.cents : `${-row.cents} / 100`);
const valuesOf = (row: Row, time: number) =>
  `(${row.id}, '${row.customer}', '${new Date(time).toISOString().slice(0, -1)}', ${amountOf(row)})`;

/** Writes to MySQL on a clock of its own, and works out from what it wrote what LEDGER_JOB must give. */
export class Ledger {
  /** What has been committed, in order. */
  readonly entries: Entry[] = [];
  readonly #roll = dice(1);
  #rows: Row[] = [];
  #lastId = 0;
  #now = START;
  #edits = 0;

  private constructor(private readonly session: Connection) {}

  /** The first rows' times are in no order of their keys. */
  static async create(session: Connection, rows: number) {
    await session.query(`CREATE DATABASE ledger; USE ledger; SET time_zone = '+00:00';
      CREATE TABLE orders (id INT PRIMARY KEY, customer VARCHAR(9), at TIMESTAMP(3), cents BIGINT);
      CREATE TABLE refunds (id INT PRIMARY KEY, customer VARCHAR(9), at TIMESTAMP(6), euros DECIMAL(9, 2))`);
    const ledger = new Ledger(session);
    const statements = range(rows).map(() => ledger.#insert(START - ledger.#roll(600_000)));
    await session.query(`BEGIN; ${statements.join(';')}; COMMIT`);
    return ledger;
  }

  /** An insert whose row holds its commit time, so that it counts the same by snapshot as by binlog. */
  async append() {
    const time = (this.#now += this.#roll(500));
    await this.session.query(committingAt(time) + this.#insert(time));
  }

  /** A transaction of any kind, after one that is rolled back. Some are out of order, and every tenth is late. */
  async edit() {
    const roll = this.#roll;
    this.#now += roll(1500);
    const time = this.#now - (this.#edits++ % 10 === 0 ? 3 * WINDOW_MS : roll(2 * MAX_DELAY_MS));
    const statements = range(1 + roll(5)).map(() => (roll(3) ? this.#change(time) : this.#insert(time)));
    const prepared = (work: string) => `XA START 'x'; ${work}; XA END 'x'; XA PREPARE 'x';`;
    await this.session.query(`${prepared('DELETE FROM orders LIMIT 2')} XA ROLLBACK 'x'`);
    await this.session.query(
      roll(3)
        ? `${committingAt(time)} BEGIN; ${statements.join(';')}; COMMIT`
        : `${prepared(statements.join(';'))} ${committingAt(time)} XA COMMIT 'x'`,
    );
  }

  /** One more insert, late enough to close every window but its own. */
  async closeWindows() {
    this.#now += 2 * WINDOW_MS;
    await this.append();
  }

  /** None of the first `copied` entries can be late, since they come by snapshot or in order of time. */
  expectedWindows(copied: number) {
    const windows = new Map<
      string,
      { key: string; start: number; end: number; value: { changes: number; cents: number } }
    >();
    const late: Entry[] = [];
    let highest = -Infinity;
    const isClosed = (end: number) => end <= highest - MAX_DELAY_MS;
    this.entries.forEach((entry, index) => {
      const { customer: key, time, cents } = entry;
      const start = time - (time % WINDOW_MS);
      const end = start + WINDOW_MS;
      if (index >= copied && isClosed(end)) return void late.push(entry);
      const { value } = windows.get(`${key} ${start}`) ?? { value: { changes: 0, cents: 0 } };
      windows.set(`${key} ${start}`, {
        key,
        start,
        end,
        value: { changes: value.changes + 1, cents: value.cents + cents },
      });
      highest = Math.max(highest, time);
    });
    return { windows: [...windows.values()].filter(({ end }) => isClosed(end)), late };
  }

  #insert(time: number) {
    const row = { id: ++this.#lastId, customer: `c${this.#roll(20)}`, cents: 0 };
    row.cents = this.#someCents(row);
    this.#rows.push(row);
    this.#note(row, 'insert', time, row.cents);
    return `INSERT INTO ${tableOf(row)} VALUES ${valuesOf(row, time)}`;
  }

  #change(time: number) {
    const row = this.#rows[this.#roll(this.#rows.length)];
    if (this.#roll(3) === 0) {
      this.#rows = this.#rows.filter((other) => other !== row);
      this.#note(row, 'delete', time, -row.cents);
      return `DELETE FROM ${tableOf(row)} WHERE id = ${row.id}`;
    }
    const more = this.#someCents(row);
    row.cents += more;
    this.#note(row, 'update', time, more);
    const column = tableOf(row) === 'orders' ? 'cents' : 'euros';
    return `UPDATE ${tableOf(row)} SET ${column} = ${amountOf(row)} WHERE id = ${row.id}`;
  }

  #someCents(row: Row) {
    return (1 + this.#roll(9999)) * (tableOf(row) === 'orders' ? 1 : -1);
  }

  #note({ id, customer }: Row, op: string, time: number, cents: number) {
    this.entries.push({ id, customer, op, time, cents });
  }
}
