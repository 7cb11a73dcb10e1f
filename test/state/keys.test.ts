import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KEY_GROUPS, keyGroup, keyId, precedes } from '../../src/state/keys.ts';
import { range } from '../support/engine.ts';
import { seeded } from '../support/scale.ts';

// Few values, and ones that spell each other, so that equal and nearly equal keys meet.
const part = fc.constantFrom(
  0,
  -0,
  0n,
  1,
  1n,
  '1',
  1.5,
  true,
  'true',
  '',
  '\0',
  '\0[1]',
  '1,1',
  '"',
  2 ** 60,
  2n ** 60n,
  2n ** 60n + 1n,
);
const key = fc.oneof(part, fc.array(part, { maxLength: 2 }));
const isNumeric = (value: unknown) => typeof value === 'number' || typeof value === 'bigint';
const equal = (a: unknown, b: unknown): boolean =>
  Array.isArray(a) && Array.isArray(b)
    ? a.length === b.length && a.every((item, index) => equal(item, b[index]))
    : isNumeric(a) && isNumeric(b)
      ? a == b
      : a === b;

test('two keys have the same id and group exactly when they are equal, and ids have one order', () => {
  const property = fc.property(key, key, (a, b) => {
    const [x, y] = [keyId(a), keyId(b)];
    expect(x === y).toBe(equal(a, b));
    if (x === y) expect(keyGroup(x)).toBe(keyGroup(y));
    expect([precedes(x, y), precedes(y, x), x === y].filter(Boolean)).toHaveLength(1);
  });
  fc.assert(property, seeded(5000));
});

test('key groups never change, since saved state is split by them', () => {
  const keys = [0, 1, -1, -(2 ** 31), 2 ** 31, 1.5, 2n ** 64n, '', 'ada', '😀', true, ['ada', 1]];
  expect(keys.map((key) => keyGroup(keyId(key)))).toMatchInlineSnapshot(`
    [
      0,
      91,
      28,
      80,
      2,
      39,
      54,
      0,
      70,
      127,
      113,
      125,
    ]
  `);
});

test.each([
  ['numbers', (n: number) => n],
  ['multiples of 128', (n: number) => n * 128],
  ['names', (n: number) => `user-${n}`],
  ['tuples', (n: number) => [n % 100, n >> 4]],
])('%s spread evenly over the groups', (_, keyOf) => {
  const counts = Array(KEY_GROUPS).fill(0);
  for (const n of range(128_000)) counts[keyGroup(keyId(keyOf(n)))]++;
  expect(Math.min(...counts)).toBeGreaterThan(850);
  expect(Math.max(...counts)).toBeLessThan(1150);
});

test.each([[undefined], [null], [NaN], [{ id: 1 }], [new Date(0)], [[1, null]], [[[1]]], [Array(1)]])(
  '%j is no key',
  (key) => {
    expect(() => keyId(key)).toThrow('cannot be a key. Give a string, number');
  },
);
