import fc from 'fast-check';
import { expect, test } from 'vitest';
import { registerClass } from '../../src/index.ts';
import { copyValue } from '../../src/state/values/copy-value.ts';
import { decodeValue, encodeValue } from '../../src/state/values/value-codec.ts';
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

test('a registered class comes back with its methods, and a copy keeps them too', () => {
  class Basket {
    items = new Map([['tea', [new Date(0)]]]);
    count() {
      return this.items.size;
    }
  }
  registerClass('Basket', Basket);
  const value = { baskets: [new Basket()] };
  for (const again of [decodeValue(encodeValue(value, 'v')) as typeof value, copyValue(value)]) {
    expect(again).toStrictEqual(value);
    expect(again.baskets[0].count()).toBe(1);
    expect(again.baskets[0].items).not.toBe(value.baskets[0].items);
  }
  const renamed = Buffer.from(
    encodeValue(value, 'v').toString('latin1').replace('Basket', 'Bucket'),
    'latin1',
  );
  expect(() => decodeValue(renamed)).toThrow('Call registerClass("Bucket", ...)');
  expect(() => registerClass('Basket', class Other {})).toThrow('the name "Basket" is taken');
});

test('a class that would come back incomplete cannot be registered', () => {
  class Secretive {
    #count = 0;
    next() {
      return this.#count++;
    }
  }
  expect(() => registerClass('a', class extends Secretive {})).toThrow('#private members cannot be saved');
  expect(() => registerClass('b', class extends Map {})).toThrow('extends a built-in class');
});

test('a copy is equal, and shares no object with its original', () => {
  const objectsIn = (value: unknown): unknown[] => {
    if (typeof value !== 'object' || value === null) return [];
    const children = value instanceof Map || value instanceof Set ? [...value].flat() : Object.values(value);
    return [value, ...children.flatMap(objectsIn)];
  };
  const property = fc.property(storable, (value) => {
    const copy = copyValue(value);
    expect(copy).toStrictEqual(value);
    expect(objectsIn(copy).filter((object) => objectsIn(value).includes(object))).toEqual([]);
  });
  fc.assert(property, seeded());
  const cycle: { self?: unknown } = {};
  cycle.self = cycle;
  const copy = copyValue(cycle);
  expect([copy.self === copy, copy === cycle]).toEqual([true, false]);
});

test('an object without a prototype comes back without one', () => {
  const { counts } = decodeValue(
    encodeValue({ counts: Object.assign(Object.create(null), { a: 1 }) }, 'v'),
  ) as { counts: object };
  expect([Object.getPrototypeOf(counts), { ...counts }]).toEqual([null, { a: 1 }]);
});
