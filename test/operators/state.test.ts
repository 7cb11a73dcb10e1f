import { expect, test } from 'vitest';
import {
  countWindow,
  type KeyedContext,
  registerClass,
  session,
  sliding,
  state,
  triggers,
  tumbling,
} from '../../src/index.ts';
import { range } from '../support/engine.ts';
import { scaled } from '../support/scale.ts';
import { type Build, event, jobOf, testOf } from './harness.ts';

const mean = {
  init: () => ({ sum: 0, count: 0 }),
  add: ({ sum, count }: { sum: number; count: number }, text: string) => ({
    sum: sum + Number(text),
    count: count + 1,
  }),
  result: ({ sum, count }: { sum: number; count: number }) => sum / count,
};
const kinds = (options = {}) => ({
  value: state.value<{ n: number }>(options),
  list: state.list<{ n: number }>(options),
  map: state.map<number | [string, bigint], { n: number }>(options),
  reducing: state.reducing((a: number, b: number) => a + b, options),
  mean: state.aggregating(mean, options),
});
type Handles = KeyedContext<string, ReturnType<typeof kinds>>['state'];

/** A job on which the test runs any code under any key. */
async function bench(options = {}) {
  let code: (handles: Handles) => unknown;
  let result: unknown;
  const jobWith = (options: object) =>
    jobOf((byUser) =>
      byUser.process('p', { state: kinds(options), onRecord: (_, ctx) => void (result = code(ctx.state)) }),
    );
  const t = await testOf((byUser) => byUser.process('p', { onRecord() {} }));
  await t.restart(jobWith(options));
  const under = async (key: string, run: typeof code) => (
    (code = run),
    await t.feed('in', [event(key, 0)]),
    result
  );
  return { t, under, jobWith };
}
const fill = (n: number) => (s: Handles) => {
  s.value.set({ n });
  s.list.add({ n });
  s.map.set(n, { n });
  s.reducing.add(n);
  s.mean.add(`${n}`);
};
const read = (s: Handles) => [
  s.value.get()?.n,
  s.list.get().map(({ n }) => n),
  s.map.keys(),
  s.reducing.get(),
  s.mean.get(),
];
const EMPTY = [undefined, [], [], undefined, undefined];

test('every kind of state survives restores, key by key', async () => {
  const { t, under } = await bench();
  for (const [key, n] of [
    ['a', 5],
    ['b', 100],
    ['a', 2],
    ['c', 1],
  ] as const) {
    await under(key, fill(n));
    await t.restart();
  }
  await under('c', (s) => Object.values(s).forEach((handle) => handle.clear()));
  await t.restart();
  expect(await under('a', read)).toEqual([2, [5, 2], [2, 5], 7, 3.5]);
  expect(await under('b', read)).toEqual([100, [100], [100], 100, 100]);
  expect(await under('c', read)).toEqual(EMPTY);
  expect(t.state('p', 'a')).toEqual({
    value: { n: 2 },
    list: [{ n: 5 }, { n: 2 }],
    map: new Map([
      [2, { n: 2 }],
      [5, { n: 5 }],
    ]),
    reducing: 7,
    mean: { sum: 7, count: 2 },
  });
});

test.each<[string, (s: Handles) => { n: number }]>([
  ['value', (s) => s.value.get()!],
  ['list', (s) => s.list.get()[0]],
  ['map.get', (s) => s.map.get(1)!],
  ['map.values', (s) => s.map.values()[0]],
  ['map.entries', (s) => s.map.entries()[0][1]],
])('an object from %s that is changed in place is saved', async (_, objectIn) => {
  const { t, under } = await bench();
  await under('a', fill(1));
  // Enough unchanged state that the next checkpoint holds only changes.
  for (const n of range(50)) await under(`${n}`, fill(n));
  await t.checkpoint();
  await under('a', (s) => (objectIn(s).n = 42));
  await t.restart();
  expect(await under('a', (s) => objectIn(s).n)).toBe(42);
});

test('a map keeps the type of its keys, and a list knows its size', async () => {
  const { t, under } = await bench();
  await under('a', (s) => (s.map.set(['x', 1n], { n: 1 }), s.map.set(3, { n: 3 }), s.list.set([{ n: 1 }])));
  await t.restart();
  expect(await under('a', (s) => [s.map.keys(), s.map.size, s.map.has(['x', 1n]), s.map.has(4)])).toEqual([
    [3, ['x', 1n]],
    2,
    true,
    false,
  ]);
  expect(await under('a', (s) => (s.list.add({ n: 2 }), s.list.size))).toBe(2);
});

test('each value, list item and map entry lives from its own last write, across a restore', async () => {
  const { t, under } = await bench({ ttl: '10s' });
  await under('a', fill(1));
  await t.advance('4s');
  await under('a', fill(2));
  await t.restart();
  await t.advance(5999);
  expect(await under('a', read)).toEqual([2, [1, 2], [1, 2], 3, 1.5]);
  await t.advance(1);
  expect(await under('a', read)).toEqual([2, [2], [2], 3, 1.5]);
  await t.advance('4s');
  expect(t.entries('p')).toEqual([]);
});

test('with renewOnRead, what is read lives on', async () => {
  const { t, under } = await bench({ ttl: 10, renewOnRead: true });
  await under('a', fill(1));
  await under('a', (s) => s.map.set(2, { n: 2 }));
  await t.advance(9);
  await under('a', (s) => [s.value.get(), s.list.get(), s.map.get(2), s.mean.get()]);
  await t.advance(9);
  expect(await under('a', read)).toEqual([1, [1], [2], undefined, 1]);
});

test('a time to live can be added to saved state, and taken away', async () => {
  const { t, under, jobWith } = await bench();
  await under('a', fill(1));
  await t.restart(jobWith({ ttl: 10 }));
  await t.advance(9);
  await under('b', fill(2));
  await t.advance(1);
  expect(await under('a', read)).toEqual(EMPTY);
  await t.restart(jobWith({}));
  await t.advance(100);
  await t.restart(jobWith({ ttl: 10 }));
  await t.advance(9);
  expect(await under('b', read)).toEqual([2, [2], [2], 2, 2]);
});

test('a class in state is refused by its key and field, until it is registered', async () => {
  class Money {
    n = 5;
    double() {
      return this.n * 2;
    }
  }
  const { t, under } = await bench();
  await under('ada', (s) => s.value.set({ n: 1, price: new Money() } as never));
  await expect(t.checkpoint()).rejects.toThrow(
    `Step "p": in its state.value of the key 'ada', value.price is an instance of Money`,
  );
  registerClass('Money', Money);
  await t.crash();
  await t.restart();
  expect(await under('ada', (s) => Reflect.get(s.value.get()!, 'price').double())).toBe(10);
});

test('state that is used after its callback is an error, and no write under some other key', async () => {
  const { under } = await bench();
  const kept = (await under('a', (s) => s)) as Handles;
  expect(() => kept.value.set({ n: 1 })).toThrow('used outside the callback');
  expect(() => kept.list.get()).toThrow('used outside the callback');
});

test.each<[string, Build]>([
  ['fired', (byUser) => byUser.window(tumbling(10), { allowedLateness: 5 }).sum('s', (e) => e.n)],
  ['fired from panes', (byUser) => byUser.window(sliding(10, 5)).count('s')],
  [
    'fired by a trigger with state and timers',
    (byUser) => byUser.window(session(10), { trigger: triggers.continuous(1000) }).process('s', () => [1]),
  ],
  ['been purged', (byUser) => byUser.window(countWindow(2)).count('s')],
  ['been joined', (byUser) => byUser.connect(byUser).intervalJoin('s', { from: 0, to: 0 })],
  [
    'expired',
    (byUser) =>
      byUser.process('s', { state: kinds({ ttl: 10 }), onRecord: (_, ctx) => (fill(1)(ctx.state), [1]) }),
  ],
  [
    'had their timers',
    (byUser) => byUser.process('s', { onRecord: (e, ctx) => ctx.setTimer(e.at + 9), onTimer: () => [1] }),
  ],
])('after one-off keys have %s, nothing remains', async (_, build) => {
  const keys = scaled(20_000, 1_000_000);
  let results = 0;
  const t = await testOf((...streams) => build(...streams).filter(() => void results++));
  for (let first = 0; first < keys; first += 5000) {
    await t.feed(
      'in',
      range(5000).flatMap((n) => Array(2).fill(event(`user ${first + n}`, (first + n) >> 4))),
    );
    await t.advance(4);
    if (first % 50_000 === 0) await t.checkpoint();
  }
  await t.watermark('in', keys);
  await t.advance(10);
  expect(results).toBeGreaterThanOrEqual(keys);
  expect(t.entries('s')).toEqual([]);
  await t.restart();
  expect(t.entries('s')).toEqual([]);
});

test('an object from init that is changed in place lives on', async () => {
  const t = await testOf((byUser) =>
    byUser.process('p', {
      state: { seen: state.value({ init: () => ({ n: 0 }), ttl: 10 }) },
      onRecord: (_, ctx) => [++ctx.state.seen.get().n],
    }),
  );
  for (const wait of [9, 9, 10, 0]) await t.feed('in', [event('a', 0)]).then(() => t.advance(wait));
  expect(t.output('out')).toEqual([1, 2, 3, 1]);
});
