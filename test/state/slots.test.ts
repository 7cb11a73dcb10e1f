import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { KeyId } from '../../src/state/keys.ts';
import { SlotIndex } from '../../src/state/table/slot-index.ts';
import { StateStore } from '../../src/state/store.ts';
import { range } from '../support/engine.ts';
import { seeded } from '../support/scale.ts';

function slotsOf(index: SlotIndex, ids: KeyId[]) {
  const slots = new Int32Array(ids.length);
  index.getMany(ids, ids.length, slots, new Int32Array(ids.length));
  return [...slots];
}

test('the index acts like a Map, for keys of every kind', () => {
  const id = fc.oneof(
    fc.nat(20),
    fc.integer({ min: -50, max: 600 }),
    fc.nat(40).map(String),
    fc.constantFrom(0.5, 2 ** 31, -(2 ** 31), Infinity, true, 'true', 2n ** 70n, String(2n ** 70n)),
  );
  const property = fc.property(fc.array(id, { minLength: 20, maxLength: 400, size: 'max' }), (ids) => {
    const [index, model] = [new SlotIndex(), new Map<KeyId, number>()];
    ids.forEach((id, turn) => {
      if (model.has(id)) index.delete(id, model.get(id)!);
      else index.add(id, turn + 1);
      if (!model.delete(id)) model.set(id, turn + 1);
      const near = ids.slice(Math.max(0, turn - 2), turn + 2);
      expect(slotsOf(index, near)).toEqual(near.map((it) => model.get(it) ?? 0));
    });
    expect([index.size, ids.map((it) => index.get(it))]).toEqual([
      model.size,
      ids.map((it) => model.get(it) ?? 0),
    ]);
  });
  fc.assert(property, seeded(100));
});

test('among 400,000 keys, those with one hash are told apart', () => {
  const ids = range(400_000).map((n) => (n % 4 ? `${n}-${(n * n) % 9973}` : -n - 1));
  const index = new SlotIndex();
  ids.forEach((id, at) => index.add(id, at + 1));
  ids.forEach((id, at) => at % 7 === 0 && index.delete(id, at + 1));
  const isRight = (slot: number, at: number) => slot === (at % 7 === 0 ? 0 : at + 1);
  expect([slotsOf(index, ids).every(isRight), ids.map((id) => index.get(id)).every(isRight)]).toEqual([
    true,
    true,
  ]);
});

function newStore() {
  const store = new StateStore();
  return { keys: store.keys, table: store.table<number>({ name: 'a', kind: 'value' }) };
}

test('keys that come and go leave their slots to others', () => {
  const { keys, table } = newStore();
  for (const n of range(50_000)) {
    keys.select(`key ${n}`);
    table.insert(0, n);
    keys.select(`key ${n - 100}`);
    table.clear();
  }
  expect(keys.size).toBeLessThan(2000);
  const values = keys.all().map((key) => (keys.select(key), table.peek(table.only())));
  expect(values.sort()).toEqual(range(100).map((n) => 49_900 + n));
});

test('a slot that was looked up ahead is not used once a sweep has given it away', () => {
  const { keys, table } = newStore();
  keys.select('gone');
  table.remove(table.insert(0, 1));
  const slots = new Int32Array(1);
  keys.slotsOf(['gone'], 1, slots, new Int32Array(1));
  for (const n of range(3000)) table.insert(0, (keys.select(n), n));
  keys.selectFound('gone', slots[0]);
  expect([slots[0], table.count()]).toEqual([1, 0]);
});

test('a key is spelled as the record that gave it its state', () => {
  const { keys, table } = newStore();
  const spellings = [1, 1n, 1].map((key) => {
    keys.select(key);
    const entry = table.insert(0, 0);
    table.selectKeyOf(entry);
    table.remove(entry);
    return keys.key;
  });
  expect(spellings).toEqual([1, 1n, 1]);
});
