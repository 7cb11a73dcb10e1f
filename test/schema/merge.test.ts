import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KIND_NAMES } from '../../src/cdc/change-batch.ts';
import { newTarget } from '../../src/cdc/target-schema.ts';
import { TableProperties } from '../../src/connectors/paimon/options.ts';
import { BlockFiles } from '../../src/connectors/paimon/resync/block-files.ts';
import { MergedRows } from '../../src/connectors/paimon/resync/merged-rows.ts';
import { BucketRuns, Spool } from '../../src/connectors/paimon/resync/spool.ts';
import { MemoryStore } from '../../src/testing/memory-store.ts';
import { batchOf, tableOf } from '../paimon/harness.ts';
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
const { settings } = new TableProperties(new Map([['bucket', '1']]));

const change = fc.tuple(
  fc.constantFrom('+I' as const, '-D' as const),
  fc.constantFrom('', 'a', 'ab', 'é'),
  fc.constantFrom(-(2n ** 40n), -1n, 0n, 2n ** 31n, 2n ** 40n),
  fc.option(fc.nat(99)),
);

test('a merge gives the last change of each key in order, however little memory it has', async () => {
  let spills = 0;
  const batches = fc.array(fc.array(change, { minLength: 1, maxLength: 30 }), { maxLength: 12 });
  await fc.assert(
    fc.asyncProperty(batches, fc.constantFrom(1, 300, 1e6), async (flushes, budget) => {
      const store = new MemoryStore();
      let count = 0;
      const files = new BlockFiles(store, () => String(count++));
      const spool = new Spool(files);
      for (const changes of flushes) await spool.add(batchOf(TARGET, changes), settings);
      const merged = new MergedRows(
        spool.addTo(new BucketRuns(), TARGET).get(0) ?? [],
        TARGET,
        files,
        budget,
      );
      const rows = [];
      for (let row; (row = await merged.next());)
        rows.push([
          KIND_NAMES[row.rows.kinds.words[row.index]],
          ...row.rows.columns.map((it) => String(it.get(row!.index))),
        ]);

      const last = [...new Map(flushes.flat().map((it) => [`${it[1]} ${it[2]}`, it])).values()];
      last.sort((a, b) => Buffer.from(a[1]).compare(Buffer.from(b[1])) || Number(a[2] - b[2]));
      expect(rows).toEqual(last.map((values) => values.map(String)));
      expect(await store.keys()).toHaveLength(flushes.length);
      spills += count - flushes.length;
    }),
    seeded(100),
  );
  expect(spills).toBeGreaterThan(100);
});
