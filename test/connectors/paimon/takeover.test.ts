import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, test } from 'vitest';
import { ChangeBatch, DELETE, INSERT } from '../../../src/table/change-batch.ts';
import { SchemaPolicy } from '../../../src/replication/evolution/schema-policy.ts';
import { TableReader } from '../../../src/connectors/paimon/read/table-reader.ts';
import { runCli } from '../../support/cli.ts';
import { PAIMON_DATA, tableRows } from '../../support/paimon.ts';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';
import { tempFolder } from '../../support/workspace.ts';
import { open, orphanCount, retaining } from './upkeep/support.ts';
import { checkedWarehouse, editJson, folderOf, item, openSink } from './harness.ts';

function copyOfJavaTable(name: string, to: string) {
  fs.cpSync(path.join(PAIMON_DATA!, name), to, { recursive: true });
  for (const key of ['', ...fs.readdirSync(to, { recursive: true, encoding: 'utf8' })])
    fs.chmodSync(path.join(to, key), 0o755);
  return to;
}

const KEYED = ['all_types_changelog', 'escaped_partitions', 'pk_table_scan_and_read_mor', 'schema_evolution'];

describe.skipIf(!PAIMON_DATA)('a table that Java wrote', () => {
  test.each(KEYED)('%s keeps its rows through tailrace compact', async (name) => {
    const table = copyOfJavaTable(name, path.join(checkedWarehouse(), 'java.db', name));
    const before = await tableRows(table);
    expect(await runCli(['compact', table])).toMatchObject({ code: 0 });
    expect(await tableRows(table)).toEqual(before);
  });

  test.each(KEYED)('%s is taken over, written to, compacted and expired', async (name) => {
    const warehouse = checkedWarehouse();
    const table = copyOfJavaTable(name, path.join(warehouse, 'java.db', name));
    const [folder, before] = [open(table), await tableRows(table)];
    const reader = new TableReader(folder, (await folder.latestSchema())!);
    const batches = [];
    for await (const batch of reader.rows((await folder.latestSnapshot())!)) batches.push(batch);
    const { schema } = batches[0];
    const all = (kind: number) => {
      const rows = new ChangeBatch(schema);
      for (const batch of batches)
        for (let row = 0; row < batch.length; row++) rows.appendRow(batch, row, kind);
      return rows;
    };
    const sink = await openSink(warehouse, retaining(1), undefined, undefined, new SchemaPolicy('evolve'));
    await sink.write({ kind: 'define', table: schema, copy: { takesOver: true } }, all(INSERT), {
      kind: 'copied',
      table: schema,
    });
    await sink.settle();
    await sink.checkpoint();
    expect(sink.log.lines.at(-1)).toMatch(/0 rows changed, 0 added and 0 removed/);
    // A deletion hides Java's row only in the same partition and bucket, and with a higher sequence number.
    for (let round = 0; round < 3; round++) {
      await sink.checkpoint(all(DELETE));
      await sink.settle();
      expect(await tableRows(table)).toEqual([]);
      await sink.checkpoint(all(INSERT));
      await sink.settle();
      expect(await tableRows(table)).toEqual(before);
    }
    expect((await folder.snapshotIds()).length).toBeLessThan(3);
    expect(await orphanCount(table)).toBe(0);
  });

  describeWithMySql('a pipeline', (server) => {
    test('takes it over with --resync, with its partitions and its order of the key', async () => {
      const { sql, tableDir, failure, resync, catchUp, rows } = await newPipeline(
        server(),
        `CREATE TABLE t (f0 VARCHAR(200), f1 INT NOT NULL, f2 INT, f3 DOUBLE, PRIMARY KEY (f0, f2))`,
        // It keeps the wider type of their key, and so their files.
        {
          sink: { 'table.properties.changelog-producer': 'none' },
          pipeline: { 'schema.change.behavior': 'lenient' },
        },
      );
      const theirs = await tableRows(copyOfJavaTable('pk_table_scan_and_read_mor', tableDir('t')));
      await sql('INSERT INTO t VALUES ?', [theirs.slice(1).map(Object.values)]);
      expect(await failure()).toMatch(/already holds rows.*--resync/);
      expect(await resync()).toMatch(/resync done: 0 rows changed, 0 added and 1 removed/);
      await sql('UPDATE t SET f1 = 30, f3 = 0.5 ORDER BY f0 LIMIT 2');
      await catchUp();
      const sorted = (all: object[]) => all.map((row) => JSON.stringify(row)).sort();
      expect(sorted(await rows('t'))).toEqual(sorted(await sql('SELECT * FROM t')));
      expect(fs.readdirSync(path.join(tableDir('t'), 'schema'))).toHaveLength(1);
    });
  });
});

test('a table with postponed buckets is refused for writing with the way to migrate it', async () => {
  const warehouse = tempFolder();
  const [sink, table] = [await openSink(warehouse), folderOf(warehouse)];
  await sink.checkpoint(item(1), item(2));
  editJson(path.join(table, 'schema/schema-0'), { options: { bucket: '-2' } });
  const steps = /has postponed buckets, is not supported.*1\. Stop its writer.*3\. Copy the rows/s;
  await expect((await openSink(warehouse, {}, sink.state)).write(item(3))).rejects.toThrow(steps);
  expect(await runCli(['compact', table])).toMatchObject({ code: 2, stderr: expect.stringMatching(steps) });
});
