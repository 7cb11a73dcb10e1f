import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { defineJob, type KeyedStream, state, type Stream, tumbling } from '../../../src/index.ts';
import { decodeCheckpoint } from '../../../src/runtime/checkpoints/checkpoint.ts';
import { seal } from '../../../src/state/values/sealed-file.ts';
import { failureOf, memorySink, run } from '../../support/engine.ts';
import { tempFolder } from '../../support/workspace.ts';

type Build = (numbers: KeyedStream<number, string>) => Stream<unknown>;

/** Runs on one state. Each takes further numbers, which are their own times, under one key. */
function runs(stateBackend: 'heap' | 'disk' = 'heap') {
  const folder = tempFolder();
  async function give(build: Build, ...records: number[]) {
    const sink = memorySink();
    const source = { open: () => ({ read: () => ({ records, position: 0, caughtUp: true }) }) };
    const job = defineJob('j', (job) =>
      build(job.from('in', source, { time: (n) => n }).keyBy(() => 'k')).to('out', sink),
    );
    await run(job, { state: folder, untilCaughtUp: true, checkpointInterval: '1h', stateBackend });
    return sink.published();
  }
  return { folder, give };
}

const keeping =
  (options: object): Build =>
  (numbers) =>
    numbers.process('p', {
      state: {
        last: state.value<number>(options),
        all: state.list<number>(options),
        byName: state.map<string, number>(options),
        sum: state.reducing((a: number, b) => a + b, options),
      },
      onRecord(n, { state: { last, all, byName, sum } }) {
        const before = [last.get(), [...all.get()], [...byName.entries()], sum.get()];
        last.set(n);
        all.add(n);
        byName.set(`n${n}`, n);
        sum.add(n);
        return [before];
      },
    });

test.each(['heap', 'disk'] as const)('each kind of state is migrated once, on the %s', async (backend) => {
  const { give } = runs(backend);
  await give(keeping({}), 1, 2);
  const third = keeping({ version: 3, migrate: (n: number, version: number) => n * 100 + version });
  await give(third);
  expect(await give(third, 5)).toEqual([
    [
      201,
      [101, 201],
      [
        ['n1', 101],
        ['n2', 201],
      ],
      301,
    ],
  ]);
});

test("a window's accumulators are migrated", async () => {
  const { give } = runs();
  const windows = (numbers: KeyedStream<number, string>) => numbers.window(tumbling(10));
  await give((numbers) => windows(numbers).aggregate('w', { init: () => 0, add: (sum, n) => sum + n }), 1, 2);
  const boxed = {
    version: 2,
    migrate: (sum: unknown) => ({ sum: sum as number }),
    init: () => ({ sum: 0 }),
    add: ({ sum }: { sum: number }, n: number) => ({ sum: sum + n }),
  };
  expect(await give((numbers) => windows(numbers).aggregate('w', boxed), 4, 10)).toMatchObject([
    { value: { sum: 7 } },
  ]);
});

test.each([
  [{ version: 3 }, /saved as version 2, and is now version 3\. Give it a migrate function/],
  [{}, /saved as version 2, and is now version 1/],
  [{ version: 3, migrate: () => undefined }, /returned undefined/],
  [{ version: 3, migrate: (n: { a: { b: 1 } }) => n.a.b }, /migration of state\.last failed on the key 'k'/],
  [{ migrate: (n: number) => n }, /would never run/],
])('a migration that cannot work is named, and loses nothing: %o', async (options, message) => {
  const { give } = runs();
  await give(keeping({ version: 2 }), 1);
  expect((await failureOf(give(keeping(options)))).message).toMatch(message);
  expect(await give(keeping({ version: 2 }), 2)).toEqual([[1, [1], [['n1', 1]], 1]]);
});

test('a checkpoint of version 2, which no release wrote, is refused', async () => {
  const { folder, give } = runs();
  await give(keeping({}), 1);
  const newest = path.join(folder, 'checkpoints/checkpoint-3');
  const checkpoint = decodeCheckpoint(fs.readFileSync(newest), newest);
  fs.writeFileSync(newest, seal({ name: 'checkpoint', magic: 'TRCK', version: 2 }, checkpoint));
  expect((await failureOf(give(keeping({}), 2))).message).toMatch(
    /format version 2, which no release of Tailrace wrote/,
  );
});
