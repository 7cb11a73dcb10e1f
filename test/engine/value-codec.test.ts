import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeValue, encodeValue } from '../../src/state/value-codec.ts';
import { seeded } from '../support/scale.ts';

const { value: storable } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(
      fc.constantFrom(undefined, null, true, false, -0),
      fc.double(),
      fc.bigInt(),
      fc.string({ unit: 'binary' }),
      fc.date(),
      fc.uint8Array(),
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    ),
    fc.array(tie('value')),
    fc.array(tie('value')).map((items) => new Set(items)),
    fc.array(fc.tuple(tie('value'), tie('value')), { maxLength: 3 }).map((entries) => new Map(entries)),
    fc.dictionary(fc.string({ unit: 'binary' }), tie('value'), { noNullPrototype: true }),
  ),
}));

test('every storable value comes back equal, and of its own type', () => {
  fc.assert(
    fc.property(storable, (value) => void expect(decodeValue(encodeValue(value, 'v'))).toStrictEqual(value)),
    seeded(),
  );
});

test('what cannot be stored is refused by its path, however it is wrapped', () => {
  class Money {}
  const refused = fc.constantFrom<[unknown, string]>(
    [new Money(), 'an instance of Money'],
    [new (class Rows extends Array {})(), 'an instance of Rows'],
    [/x/, 'an instance of RegExp'],
    [() => 0, 'a function'],
    [Symbol(), 'a symbol'],
  );
  const wrapper = fc.constantFrom<[string, (inner: unknown) => unknown]>(
    ['field', (inner) => ({ other: 1, field: inner })],
    ['1', (inner) => [0, inner]],
    ['0', (inner) => new Set([inner])],
    ['entry', (inner) => new Map([['entry', inner]])],
    ['key 0', (inner) => new Map([[inner, 1]])],
  );
  const property = fc.property(refused, fc.array(wrapper), ([inner, what], wrappers) => {
    const value = wrappers.reduceRight((wrapped, [, wrap]) => wrap(wrapped), inner);
    const where = ['v', ...wrappers.map(([name]) => name)].join('.');
    expect(() => encodeValue(value, 'v')).toThrow(`${where} is ${what}, which a checkpoint cannot hold`);
  });
  fc.assert(property, seeded());
});

test('a cycle survives, and endless nesting is refused', () => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  const restored = decodeValue(encodeValue(cycle, 'v')) as unknown[];
  expect(restored[0]).toBe(restored);
  const deep = Array.from({ length: 100_000 }).reduce((inner) => [inner], 0);
  expect(() => encodeValue(deep, 'v')).toThrow(/nested over 200 levels/);
});

test('changing restored bytes does not change the saved value', () => {
  const saved = encodeValue(Buffer.of(1, 2), 'v');
  (decodeValue(saved) as Buffer).fill(0);
  expect(decodeValue(saved)).toEqual(Buffer.of(1, 2));
});

test('version 1 stays readable, and an unknown version is refused', () => {
  const saved = Buffer.from('01ff0f6f2201615a1007000000000000007b01', 'hex');
  expect(decodeValue(saved)).toEqual({ a: 7n });
  expect(() => decodeValue(saved.with(0, 9))).toThrow(/format version 9/);
});
