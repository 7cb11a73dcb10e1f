import { expect } from 'vitest';
import type { newPipeline } from '../../support/pipeline.ts';

/** Merges `orders_1`, `orders_2` and so on into `orders` of their own database. */
export const MERGE = [{ 'source-table': '(\\.*).orders_\\d+', 'sink-table': '$1.orders' }];

export const each = (shards: number[], sql: (shard: number) => string) => shards.map(sql).join(';');

/** A transform of every table. */
export const transformed = (rule: Record<string, unknown>) => ({
  transform: [{ 'source-table': '\\.*.\\.*', ...rule }],
});

/** Each row as its values, with a space between them. */
export const lines = (rows: object[]) => rows.map((row) => Object.values(row).map(String).join(' '));

/** `orders` has the columns and the rows of all the shards, and no others. For numbers and text. */
export async function expectMerged({ sql, rows, columns }: Awaited<ReturnType<typeof newPipeline>>) {
  const shards = (await sql("SHOW TABLES LIKE 'orders\\_%'")).map((row) => Object.values(row)[0]);
  const names = (await columns('orders')).map((column) => column.split(' ')[0]);
  const [wanted, wantedNames] = [[] as object[], new Set<unknown>()];
  for (const shard of shards) {
    wanted.push(...(await sql('SELECT * FROM ??', [shard])));
    for (const { Field } of await sql('SHOW COLUMNS FROM ??', [shard])) wantedNames.add(Field);
  }
  const shown = (value: unknown = null) => (value === null || isNaN(Number(value)) ? value : Number(value));
  const texts = (all: object[]) =>
    all.map((row) => JSON.stringify(names.map((name) => shown(row[name])))).sort();
  expect(new Set(names)).toEqual(wantedNames);
  expect(texts(await rows('orders'))).toEqual(texts(wanted));
}
