import fc from 'fast-check';
import fs from 'node:fs/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { KIND_NAMES } from '../../src/table/change-batch.ts';
import { newTarget } from '../../src/table/target-schema.ts';
import { keyAt, type Run } from '../../src/table/runs/block.ts';
import { mergeRuns } from '../../src/table/runs/merge.ts';
import { batchOf, tableOf } from '../connectors/paimon/harness.ts';
import { seeded } from '../support/scale.ts';

const TARGET = newTarget(
  tableOf(
    't',
    [
      ['text', { name: 'STRING' }],
      ['n', { name: 'BIGINT' }],
      ['v', { name: 'INT' }],
    ],
    2,
  ),
);

const change = fc.tuple(
  fc.constantFrom('+I' as const, '-D' as const),
  fc.constantFrom('', 'a', 'ab', 'é'),
  fc.constantFrom(-(2n ** 40n), -1n, 0n, 2n ** 31n, 2n ** 40n),
  fc.option(fc.nat(99)),
);

type Change = typeof change extends fc.Arbitrary<infer T> ? T : never;

const lastOfEachKey = (changes: Change[]) =>
  [...new Map(changes.map((it) => [`${it[1]} ${it[2]}`, it])).values()].sort(
    (a, b) => Buffer.from(a[1]).compare(Buffer.from(b[1])) || Number(a[2] - b[2]),
  );

function runOf(changes: Change[], sequence: number, blockRows: number): Run {
  const sorted = lastOfEachKey(changes);
  return {
    firstKey: keyAt(batchOf(TARGET, sorted), 0),
    async *blocks() {
      for (let start = 0; start < sorted.length; start += blockRows) {
        const rows = batchOf(TARGET, sorted.slice(start, start + blockRows));
        yield { rows, sequences: new Float64Array(rows.length).fill(sequence) };
      }
    },
  };
}

test('a merge gives the last change of each key in order, however little memory it has', async () => {
  const opened = vi.spyOn(fs, 'open');
  onTestFinished(() => opened.mockRestore());
  const batches = fc.array(fc.array(change, { minLength: 1, maxLength: 30 }), { maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(
      batches,
      fc.constantFrom(1, 300, 1e6),
      fc.constantFrom(1, 3, 99),
      async (flushes, budget, blockRows) => {
        const merged = [];
        for await (const { rows } of mergeRuns(
          flushes.map((it, index) => runOf(it, index, blockRows)),
          TARGET,
          budget,
        )) {
          for (let row = 0; row < rows.length; row++)
            merged.push([
              KIND_NAMES[rows.kinds.words[row]],
              ...rows.columns.map((it) => String(it.get(row))),
            ]);
        }
        expect(merged).toEqual(lastOfEachKey(flushes.flat()).map((values) => values.map(String)));
      },
    ),
    seeded(100),
  );
  expect(opened.mock.calls.length).toBeGreaterThan(50);
  for (const { value } of opened.mock.settledResults) expect(value.fd).toBe(-1);
});
