import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { SchemaPolicy } from '../../../src/replication/evolution/schema-policy.ts';
import type { ColumnType, TableSchema } from '../../../src/table/schema.ts';
import type { ChangeEvent } from '../../../src/replication/contracts/table-event.ts';
import { typeText } from '../../../src/table/types.ts';
import {
  batchOf,
  checkedWarehouse,
  editJson,
  folderOf,
  freshState,
  item,
  ITEMS,
  type Kind,
  openSink,
  readJson,
  tableOf,
} from '../../connectors/paimon/harness.ts';
import { paimonCheck, tableColumns, tableRows } from '../../support/paimon.ts';
import { dice, scaled } from '../../support/scale.ts';
import { spooled } from './support.ts';

type Roll = (below: number) => number;
type Cell = number | null;

const TYPES: ColumnType[] = [{ name: 'SMALLINT' }, { name: 'INT' }, { name: 'BIGINT' }, { name: 'STRING' }];

/** A source table that makes random changes, and the events that a source would send for them. */
class RandomTable {
  columns: [string, ColumnType][] = [['id', TYPES[0]]];
  rows = new Map<number, Cell[]>();
  schema: TableSchema = tableOf('items', this.columns);
  /** While it is being copied: keys up to this one have been sent. */
  sent = Infinity;
  #names = 0;

  constructor(private readonly roll: Roll) {}

  step(): ChangeEvent[] {
    const { roll, columns, rows } = this;
    if (this.sent < Infinity && roll(3) === 0) return this.chunk();
    if (roll(2) === 0) return this.#changeRows();
    const names: (string | undefined)[] = columns.map(([name]) => name);
    const [at, other] = [roll(columns.length), roll(columns.length)];
    const everyRow = (change: (row: Cell[]) => unknown) => rows.forEach((row) => change(row));
    switch (roll(8)) {
      case 0:
      case 1: {
        const value = roll(2) ? null : 11;
        columns.push([`c${this.#names++ % 6}${'_'.repeat(columns.length)}`, TYPES[roll(4)]]);
        if (names.includes(columns.at(-1)![0])) columns.at(-1)![0] += this.#names;
        everyRow((row) => row.push(value));
        return this.#define([...names, undefined], value !== null);
      }
      case 2:
        if (at === 0) return [];
        for (const list of [columns, names, ...rows.values()]) list.splice(at, 1);
        return this.#define(names, false);
      case 3:
        [columns[at], columns[other]] = [
          [names[other]!, columns[at][1]],
          [names[at]!, columns[other][1]],
        ];
        return this.#define(names, false);
      case 4: {
        const [from, to] = [TYPES.indexOf(columns[at][1]), roll(at === 0 ? 3 : 4)];
        columns[at] = [names[at]!, TYPES[to]];
        return this.#define(names, from !== to && (at === 0 || to < from || to === 3));
      }
      case 5:
        rows.delete(roll(30));
        rows.set(29, [29, ...columns.slice(1).map(() => roll(9))]);
        return this.#define(names, true);
      case 6:
        rows.clear();
        this.sent = Infinity;
        return [{ kind: 'truncate', table: this.schema, statement: 'TRUNCATE' }];
      default:
        if (roll(2)) return [];
        rows.clear();
        this.columns = [['id', TYPES[roll(3)]]];
        return [{ kind: 'drop', table: this.schema, statement: 'DROP' }, ...this.#define(undefined, true)];
    }
  }

  chunk(): ChangeEvent[] {
    const after = this.sent;
    this.sent = after > 20 ? Infinity : after + 10;
    const rows = [...this.rows.values()].filter(([id]) => id! > after && id! <= this.sent);
    const copied = this.sent === Infinity ? [{ kind: 'copied', table: this.schema } as const] : [];
    return [this.#batch(rows.map((row) => ['+I', row])), ...copied];
  }

  #define(formerNames: (string | undefined)[] | undefined, copies: boolean): ChangeEvent[] {
    this.schema = tableOf('items', this.columns);
    if (copies) this.sent = -1;
    const copy = copies ? { reason: 'of DDL' } : undefined;
    return [{ kind: 'define', table: this.schema, formerNames, statement: 'ALTER', copy }];
  }

  #changeRows(): ChangeEvent[] {
    const { roll, rows } = this;
    const changes: [Kind, Cell[]][] = [];
    for (let count = 1 + roll(6); count > 0; count--) {
      const id = roll(30);
      const old = rows.get(id);
      const row =
        old && roll(3) === 0
          ? undefined
          : [id, ...this.columns.slice(1).map(() => (roll(5) ? roll(99) : null))];
      if (row) rows.set(id, row);
      else rows.delete(id);
      if (old && id <= this.sent) changes.push([row ? '-U' : '-D', old]);
      if (row && id <= this.sent) changes.push([old ? '+U' : '+I', row]);
    }
    return [this.#batch(changes)];
  }

  #batch(changes: [Kind, Cell[]][]) {
    const typed = (value: Cell, index: number) => {
      const { name } = this.columns[index][1];
      return value === null
        ? null
        : name === 'STRING'
          ? String(value)
          : name === 'BIGINT'
            ? BigInt(value)
            : value;
    };
    return batchOf(
      this.schema,
      changes.map(([kind, row]) => [kind, ...row.map(typed)]),
    );
  }
}

test.each(Array.from({ length: scaled(3, 300) }, (_, seed) => seed))(
  'random schema changes, resyncs, late and repeated commits and crashes leave a mirror (%i)',
  async (seed) => {
    const roll = dice(seed);
    const source = new RandomTable(roll);
    const first = source.schema;
    const steps = Array.from({ length: 60 }, () => ({ events: source.step(), schema: source.schema }));
    while (source.sent < Infinity) steps.push({ events: source.chunk(), schema: source.schema });

    const warehouse = checkedWarehouse();
    const properties = { bucket: '2', 'changelog-producer': seed % 3 ? 'input' : 'none' };
    const state = freshState();
    const open = async (position: number) => {
      const opened = await openSink(
        warehouse,
        properties,
        state,
        undefined,
        new SchemaPolicy(seed % 2 ? 'evolve' : 'mirror'),
      );
      await opened.write(batchOf(steps[position - 1]?.schema ?? first));
      return opened;
    };
    let sink = await open(0);
    let saved: { position: number; pending?: Awaited<ReturnType<typeof sink.prepare>> } = { position: 0 };
    for (let position = 0; position < steps.length;) {
      await sink.write(...steps[position++].events);
      const action = roll(12);
      // A pending commit is made again each time, as it is after a crash in any of its steps.
      if (action < 5) await sink.commit(saved.pending);
      if (action < 3) saved = { position, pending: await sink.prepare() };
      if (action === 3) {
        await sink.close();
        sink = await open((position = saved.position));
      } else if (action === 5) await sink.settle();
    }
    await sink.commit(saved.pending);
    await sink.settle();
    await sink.checkpoint();

    const table = folderOf(warehouse);
    const columns = (await tableColumns(table)).map((column) => column.replace(' NOT NULL', ''));
    expect(columns).toEqual(source.columns.map(([name, type]) => `${name} ${typeText(type)}`));
    const text = (rows: unknown[][]) => rows.map((row) => row.map(String).join()).sort();
    expect(text((await tableRows(table)).map(Object.values))).toEqual(text([...source.rows.values()]));
    // The second reader replays under the last key, which tells nothing of rows under a key that was replaced.
    const keptItsKey =
      readJson(table, 'schema', `schema-${fs.readdirSync(path.join(table, 'schema')).length - 1}`).fields[0]
        .id === 0;
    if (seed % 3 && keptItsKey) await paimonCheck('exact', table);
    expect(spooled(table)).toBe(0);
  },
);

const WIDER = tableOf('items', [
  ...ITEMS.columns.map(({ name, type }): [string, ColumnType] => [name, type]),
  ['n', TYPES[1]],
]);

async function pendingChange() {
  const warehouse = checkedWarehouse();
  const sink = await openSink(warehouse);
  await sink.checkpoint(item(1));
  const pending = await sink.prepare({ kind: 'define', table: WIDER }, batchOf(WIDER, [['+I', 2, 'b', 5]]));
  const table = folderOf(warehouse);
  const intrude = (changes: object) =>
    editJson(path.join(table, 'schema/schema-0'), { id: 1, ...changes }, path.join(table, 'schema/schema-1'));
  return { sink, pending, table, intrude };
}

test('a schema change takes the next id if another engine has changed the options meanwhile', async () => {
  const { sink, pending, table, intrude } = await pendingChange();
  intrude({ options: { bucket: '4', owner: 'flink' } });
  await sink.commit(pending);
  await sink.checkpoint(batchOf(WIDER, [['+I', 3, 'c', 6]]));
  expect(readJson(table, 'schema/schema-2').options.owner).toBe('flink');
  expect((await tableRows(table)).map(({ n }) => n)).toEqual([null, 5, 6]);
});

test('a schema change stops if another engine has changed the columns meanwhile, until that is undone', async () => {
  const { sink, pending, table, intrude } = await pendingChange();
  const { fields } = readJson(table, 'schema/schema-0');
  intrude({ fields: [...fields, { id: 2, name: 'theirs', type: 'STRING' }], highestFieldId: 2 });
  await expect(sink.commit(pending)).rejects.toThrow(/changed the columns.*after schema\/schema-0/);
  fs.rmSync(path.join(table, 'schema/schema-1'));
  await sink.commit(pending);
  expect((await tableRows(table)).map(({ n }) => n)).toEqual([null, 5]);
});
