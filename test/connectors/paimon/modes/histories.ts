import type { TableSchema } from '../../../../src/table/schema.ts';
import { dice } from '../../../support/scale.ts';
import {
  batchOf,
  folderOf,
  freshState,
  type Input,
  type Kind,
  openSink,
  type Properties,
} from '../harness.ts';

const KEYS = 120;

export const FIRST_SCHEMA: TableSchema = {
  database: 'shop',
  table: 'items',
  columns: [
    { name: 'id', type: { name: 'INT' }, nullable: false },
    { name: 'part', type: { name: 'INT' }, nullable: false },
    { name: 'name', type: { name: 'STRING' }, nullable: true },
  ],
  primaryKey: [0, 1],
};

/** Writes random changes, truncations, new columns and resyncs, with restarts and repeated commits between them. */
export async function writeHistory(warehouse: string, properties: Properties, seed: number, steps = 40) {
  const roll = dice(seed);
  const partitionKey = seed % 2 ? 'shop.items:part' : '';
  const state = freshState();
  const open = () =>
    openSink(
      warehouse,
      { 'write-buffer-size': '1 kb', ...properties },
      state,
      undefined,
      undefined,
      partitionKey,
    );
  let [sink, schema] = [await open(), FIRST_SCHEMA];
  const live = new Map<number, Input[]>();
  const padded = (row: Input[]) => schema.columns.map((_, index) => row[index] ?? null);
  const newRow = (id: number) =>
    schema.columns.map((_, index) => [id, id % 2][index] ?? `text ${roll(1000)}`);
  const randomChanges = () =>
    Array.from({ length: 1 + roll(40) }, () => roll(KEYS)).flatMap((id) => {
      const [before, after] = [live.get(id), roll(4) > 0 ? newRow(id) : undefined];
      const changes: [Kind, ...Input[]][] = [];
      if (before) changes.push([after ? '-U' : '-D', ...padded(before)]);
      if (after) changes.push([before ? '+U' : '+I', ...after]);
      if (after) live.set(id, after);
      else live.delete(id);
      return changes;
    });
  const restart = async () => {
    await sink.close();
    sink = await open();
    await sink.write({ kind: 'define', table: schema });
  };
  const write = (changes: [Kind, ...Input[]][]) => changes.length > 0 && sink.write(batchOf(schema, changes));

  await sink.write({ kind: 'define', table: schema });
  for (let step = 0; step < steps; step++) {
    await write(randomChanges());
    const event = roll(24);
    if (event === 0) {
      await sink.write({ kind: 'truncate', table: schema });
      live.clear();
      await write(randomChanges());
    } else if (event === 1) {
      const column = { name: `added${step}`, type: { name: 'STRING' }, nullable: true } as const;
      schema = { ...schema, columns: [...schema.columns, column] };
    } else if (event <= 3) {
      await sink.write({
        kind: 'define',
        table: schema,
        copy: { reason: { kind: 'repair' }, isRepair: true },
      });
      randomChanges();
      await write(Array.from(live.values(), (row) => ['+I', ...padded(row)]));
      await sink.write({ kind: 'copied', table: schema });
      await sink.settle();
    }
    const pending = await sink.prepare();
    await sink.commit(pending);
    if (event % 6 === 4) await sink.commit(pending);
    if (event % 6 === 5) await restart();
  }
  await sink.checkpoint({ kind: 'define', table: schema });
  await sink.settle();
  const rows = Array.from(live.values(), (row) =>
    Object.fromEntries(schema.columns.map(({ name }, index) => [name, row[index] ?? null])),
  );
  return { table: folderOf(warehouse), rows, sink, schema };
}
