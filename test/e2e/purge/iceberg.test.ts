import { expect } from 'vitest';
import { describeWithIceberg } from '../../support/iceberg.ts';
import { scaled } from '../../support/scale.ts';
import { slowTest } from '../../support/slow-test.ts';
import { holdersIn, purgeBesideRun, TABLES } from './support.ts';

describeWithIceberg('purge of Iceberg tables', (newLake) => {
  slowTest('leaves no trace beside a busy pipeline, and other engines read on', async () => {
    const lake = await newLake(TABLES);
    lake.configure({ sink: { 'partition.key': `${lake.database}.people:city` } });
    await lake.catchUp();
    const stores = await Promise.all(
      (await lake.tables()).map(async (table) => (await lake.open(table)).folder.store),
    );
    expect(await holdersIn(...stores)).toContainEqual(expect.stringMatching(/\.avro$/));
    await purgeBesideRun(lake, scaled(1, 10));
    expect(await holdersIn(...stores, lake.state)).toEqual([]);
    expect(await lake.tags('drafts')).toEqual([]);
    await lake.catchUp();
    await lake.expectMirror();
  });
});
