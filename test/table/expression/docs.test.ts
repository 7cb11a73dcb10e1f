import { readFileSync } from 'node:fs';
import { createJiti } from 'jiti';
import { expect, test } from 'vitest';
import { FUNCTIONS } from '../../../src/table/expression/functions/catalog.ts';
import { loadFunction } from '../../../src/table/expression/user-function.ts';
import { run } from './support.ts';

const page = readFileSync(new URL('../../../docs/pipelines/expressions.md', import.meta.url), 'utf8');
const section = (title: string) => page.split(/^## /m).find((text) => text.startsWith(title))!;

test('the examples give what the page says', () => {
  const rows = [...section('Syntax').matchAll(/^\| `(.+)` +\| `(.+)` +\| `(.+)` +\|$/gm)];
  expect(rows.length).toBeGreaterThan(10);
  for (const [, text, type, value] of rows) expect(run(text), text).toMatchObject({ type, value });
});

test('the text of a TIMESTAMP in a key gives its instant', () => {
  const text = /`(CAST\(paid .*?)`/.exec(section('Types'))![1];
  const table = { paid: ['STRING', '2025-03-01 09:40:00'] } as const;
  expect(run(text, { table, zone: 'Asia/Tokyo' }).value).toBe('2025-03-01T09:40:00.000Z');
});

test('the user-defined function works', () => {
  const [, code, text, value] = /```ts\n([^]*?)```\s+With it, `(.*?)` gives `(.*?)`/.exec(page)!;
  const { mask } = createJiti(import.meta.url, { fsCache: false }).evalModule(code, {
    filename: `${import.meta.dirname}/mask.ts`,
  }) as { mask: unknown };
  expect(run(text, { functions: new Map([['MASK', loadFunction('mask', mask)]]) }).value).toBe(value);
});

test('the page lists every function', () => {
  const words = new Set(section('Functions').split(/\W+/));
  expect([...FUNCTIONS.keys()].filter((name) => !words.has(name))).toEqual([]);
});
