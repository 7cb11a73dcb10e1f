import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import type { MySqlPosition } from '../../src/connectors/mysql/read/position.ts';
import { newDatabase, catchUp, openChanges, recordsOf } from '../mysql/change-reading.ts';
import { runCli } from '../support/cli.ts';
import { checkAllTables, tableChangelog, tablesIn } from '../support/paimon.ts';
import { describeWithMySql, numbers } from '../support/pipeline.ts';
import { ROOT, tempFolder } from '../support/workspace.ts';

test('a state of version 1 publishes its pending commit and goes on', async () => {
  const changesAfterRun = async (isFresh: boolean) => {
    const cwd = tempFolder();
    fs.cpSync(path.join(ROOT, 'test/schema/fixtures/version-1'), cwd, { recursive: true });
    fs.cpSync(path.join(ROOT, 'examples/replay/binlog'), path.join(cwd, 'binlog'), { recursive: true });
    for (const name of isFresh ? ['state', 'warehouse'] : [])
      fs.rmSync(path.join(cwd, name), { recursive: true });
    const { code, stderr } = await runCli(['run', 'pipeline.yaml', '--until-caught-up', '--state', 'state'], {
      cwd,
    });
    expect([code, stderr]).toEqual([0, expect.stringContaining(isFresh ? 'Starting' : 'Resuming')]);
    await checkAllTables(path.join(cwd, 'warehouse'));
    const database = path.join(cwd, 'warehouse/shop.db');
    const changelogs = await Promise.all(
      tablesIn(database).map((table) => tableChangelog(path.join(database, table))),
    );
    return changelogs.flat().map(({ kind, row }) => [kind, row]);
  };
  const upgraded = await changesAfterRun(false);
  expect(upgraded.length).toBeGreaterThan(10);
  expect(upgraded).toEqual(await changesAfterRun(true));
});

describeWithMySql('a position of version 1', (server) => {
  test('resumes in the middle of a snapshot', async () => {
    const { source, sql } = await newDatabase(
      server(),
      `CREATE TABLE a (id INT PRIMARY KEY); INSERT INTO a SELECT n FROM ${numbers(5)}; CREATE TABLE b LIKE a; INSERT INTO b VALUES (9)`,
    );
    const first = await openChanges(source({ chunkRows: 2 }));
    const batches = await first.readUntil(({ records }) => records.length > 0);
    await first.close();
    const { gtids, file, offset, tables, prepared } = batches.at(-1)!.position as MySqlPosition;
    const old = tables.map(({ database, table, columns, key }) => ({ database, table, columns, key }));
    const snapshot = { remaining: old, after: [2], keyTypes: 'INT', rows: 2 };
    await sql('ALTER TABLE a ADD INDEX (id), COMMENT "harmless"; REPAIR TABLE a');
    const rest = await catchUp(source(), {
      version: 1,
      gtids,
      file,
      offset,
      tables: old,
      prepared,
      snapshot,
    });
    expect([...recordsOf(batches), ...rest.changes].map(({ after }) => after!.id)).toEqual([
      1, 2, 3, 4, 5, 9,
    ]);
  });
});
