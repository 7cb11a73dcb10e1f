import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { checkHashIndexes, DYNAMIC, LOOKUP, VECTORS } from '../../connectors/paimon/modes/support.ts';
import { metFault, startCli } from '../../support/cli.ts';
import { snapshotCount } from '../../support/paimon.ts';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';
import { scaled } from '../../support/scale.ts';
import { slowTest } from '../../support/slow-test.ts';
import { ERASED, ERASURES, holdersIn, purgeBesideRun, TABLES } from './support.ts';

describeWithMySql('purge of Paimon tables', (server) => {
  async function newLake(properties = {}) {
    const lake = await newPipeline(server(), TABLES);
    const own = Object.entries(properties).map(([name, value]) => [`table.properties.${name}`, value]);
    lake.configure({ sink: { 'partition.key': `${lake.database}.people:city`, ...Object.fromEntries(own) } });
    await lake.catchUp();
    return lake;
  }
  async function newErasedLake() {
    const lake = await newLake();
    await lake.sql(ERASURES);
    await lake.catchUp();
    return lake;
  }

  test('says what would go, then leaves no trace of it, and the stopped pipeline goes on', async () => {
    const lake = await newErasedLake();
    const before = await holdersIn(lake.warehouse, lake.state);
    for (const kind of [
      /\/data-/,
      /\/changelog-/,
      /\/manifest-/,
      /city=!erased/,
      /\.tailrace\/copy\/state\//,
    ])
      expect(before).toContainEqual(expect.stringMatching(kind));
    expect(await lake.purge(0, '--dry-run')).toMatch(
      /drafts would lose 3 snapshots back to 20.*; its changelog; the tag before-truncate-.*Nothing was changed/s,
    );
    expect(await holdersIn(lake.warehouse, lake.state)).toEqual(before);

    expect(await lake.purge(0)).toContain('Purged 3 tables: only the present rows are left.');
    expect(await holdersIn(lake.warehouse, lake.state)).toEqual([]);
    expect(lake.tables().map((table) => snapshotCount(lake.tableDir(table)))).toEqual([1, 1, 1]);
    await lake.sql("DELETE FROM people WHERE email = 'p1'");
    expect(await lake.catchUp()).not.toMatch(/warning|Reading all/);
    await lake.verify(0);
  });

  slowTest.each([
    ['fixed buckets', {}],
    ['dynamic buckets, deletion vectors and lookups', { ...DYNAMIC, ...VECTORS, ...LOOKUP }],
  ])('works beside a busy pipeline with %s', async (_, properties) => {
    const lake = await newLake(properties);
    await purgeBesideRun(lake, scaled(1, 10));
    expect(await holdersIn(lake.warehouse, lake.state)).toEqual([]);
    await lake.catchUp();
    await lake.verify(0);
    if ('bucket' in properties) await checkHashIndexes(lake.tableDir('people'));
    // The second reader knows none of these modes.
    if ('bucket' in properties) fs.rmSync(lake.warehouse, { recursive: true });
  });

  slowTest('names what it may not remove, and takes only the tables that are given', async () => {
    const lake = await newErasedLake();
    const [people, name] = [lake.tableDir('people'), `${lake.database}.people`];
    const [consumer, note] = [
      path.join(people, 'consumer/consumer-reports'),
      path.join(people, 'export.csv'),
    ];
    fs.writeFileSync(consumer, '{"nextSnapshot":1}');
    fs.utimesSync(consumer, 0, 0);
    fs.writeFileSync(note, ERASED);
    const report = await lake.purge(1, '--table', name);
    expect(report).toContain(`if it is gone delete ${consumer}`);
    expect(report).toContain(
      `another program has written within a day. Delete them once it is done:\n  ${note}`,
    );
    for (const file of [consumer, note]) fs.rmSync(file);
    await lake.purge(0, '--table', name);
    expect(await holdersIn(people)).toEqual([]);
    expect(await lake.tags('drafts')).toHaveLength(1);
    expect(await lake.purge(2, '--table', 'peple')).toContain('names no table of this pipeline');
    expect(await lake.purge(1, '--state', 'elsewhere')).toContain('holds no state of this pipeline');
  });

  slowTest('names a table that is no longer selected, until it has caught up again', async () => {
    const lake = await newLake();
    lake.configure({ source: { tables: `${lake.database}.orders,${lake.database}.people` } });
    await lake.sql(ERASURES);
    await lake.catchUp();
    expect(await lake.purge(1)).toContain(
      'drafts keeps the rows that it had when the pipeline last wrote it',
    );
    lake.configure({ source: { tables: `${lake.database}.\\.*` } });
    await lake.catchUp();
    expect(await lake.purge(0)).toContain('The present rows are those of checkpoint');
    expect(await holdersIn(lake.warehouse, lake.state)).toEqual([]);
  });

  slowTest('spares the files of a commit that a killed pipeline has yet to publish', async () => {
    const lake = await newLake();
    await lake.sql(ERASURES);
    const fault = { action: 'kill', at: 1, step: 'link', path: 'snapshot/snapshot-' } as const;
    expect(metFault(await lake.start(['--until-caught-up'], { fault }).exit)).toBe(true);
    expect(await lake.purge(1)).toContain('keeps the files of a commit that may not be published');
    await lake.catchUp();
    await lake.purge(0);
    expect(await holdersIn(lake.warehouse, lake.state)).toEqual([]);
    await lake.verify(0);
  });

  slowTest('can be killed at any step', async () => {
    const lake = await newErasedLake();
    for (let at = 20, wasKilled = true; wasKilled; at += scaled(90, 11)) {
      const fault = { action: 'kill', at, path: 'warehouse' } as const;
      wasKilled = metFault(await startCli(['purge', lake.file], { cwd: lake.folder, fault }).exit);
      await lake.sql(`UPDATE people SET note = '${at}' WHERE email = 'p1'`);
      expect(await lake.catchUp()).not.toMatch(/warning/);
    }
    expect(await holdersIn(lake.warehouse, lake.state)).toEqual([]);
    await lake.verify(0);
  });
});
