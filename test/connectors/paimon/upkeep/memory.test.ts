import fs from 'node:fs';
import v8 from 'node:v8';
import vm from 'node:vm';
import { expect, test } from 'vitest';
import { ChangeBatch, INSERT } from '../../../../src/table/change-batch.ts';
import { range } from '../../../support/engine.ts';
import { batchOf, folderOf, ITEMS, openSink } from '../harness.ts';
import { MEASURING, peakMbOf, startCli } from '../../../support/cli.ts';
import { paimonCheck } from '../../../support/paimon.ts';
import { describeWithMySql, newPipeline, numbers } from '../../../support/pipeline.ts';
import { scaled } from '../../../support/scale.ts';
import { slowTest } from '../../../support/slow-test.ts';
import { tempFolder } from '../../../support/workspace.ts';
import { open } from './support.ts';

slowTest('read and compact need little memory, however much of a table overlaps', async () => {
  const [runs, rowsOfRun] = [scaled(12, 200), scaled(10_000, 20_000)];
  const warehouse = tempFolder();
  const sink = await openSink(warehouse, { bucket: '1', 'write-only': 'true' });
  for (const run of range(runs)) {
    const batch = new ChangeBatch(ITEMS, rowsOfRun);
    for (let row = 0; row < rowsOfRun; row++) {
      batch.kinds.pushWord(INSERT);
      batch.columns[0].pushWord(row * runs + run);
      batch.columns[1].pushText(crypto.randomUUID().padEnd(1000));
    }
    await sink.checkpoint(batch);
  }
  const peaks = [];
  for (const command of ['read', 'compact', 'read']) {
    const flags = command === 'read' ? ['--format', 'jsonl'] : [];
    const { child, exit } = startCli([command, folderOf(warehouse), ...flags], { env: MEASURING });
    let lines = 0;
    child.stdout
      .removeAllListeners('data')
      .on('data', (text: string) => (lines += text.split('\n').length - 1));
    const { code, stderr } = await exit;
    expect([code, lines], stderr).toEqual([0, command === 'read' ? runs * rowsOfRun : 0]);
    peaks.push(peakMbOf(stderr));
  }
  console.info(
    `${(runs * rowsOfRun) / 1000} MB of rows: read, compact and read peak at ${peaks.join(', ')} MB`,
  );
  expect(Math.max(...peaks)).toBeLessThan(500);
});

test('a table that is copied lets go of its buffer', async () => {
  const sink = await openSink(tempFolder(), { bucket: '1' });
  v8.setFlagsFromString('--expose-gc');
  const collect = vm.runInNewContext('gc');
  // Buffers are freed a collection after they die.
  const heldMb = () => (collect(), collect(), process.memoryUsage().arrayBuffers / 2 ** 20);
  const before = heldMb();
  for (const n of range(30)) {
    const table = { ...ITEMS, table: `t${n}` };
    await sink.write(batchOf(table, [['+I', 1, 'x'.repeat(2 ** 21)]]), { kind: 'copied', table });
  }
  expect(heldMb() - before).toBeLessThan(20);
});

describeWithMySql('many tables in one pipeline', (server) => {
  slowTest('share one write buffer, and need less than 1 GB', async () => {
    const [tables, rows, rounds] = [
      range(scaled(20, 500)).map((n) => `t${n}`),
      scaled(200, 10_000),
      scaled(3, 8),
    ];
    const {
      sql,
      start,
      rows: rowsOf,
      tableDir,
      warehouse,
    } = await newPipeline(server(), '', {
      sink: {
        'table.properties.num-sorted-run.compaction-trigger': scaled(3, 5),
        'table.properties.snapshot.num-retained.max': 10,
      },
    });
    for (const table of tables) {
      await sql(`CREATE TABLE ${table} (id INT PRIMARY KEY, n INT, v VARCHAR(300));
                 INSERT INTO ${table} SELECT n, 0, REPEAT(MD5(n), 8) FROM ${numbers(rows)}`);
    }
    const run = start(['--checkpoint-interval', scaled(50, 5000) + 'ms'], { env: MEASURING });
    const last = open(tableDir(tables.at(-1)!));
    for (let round = 0; round <= rounds; round++) {
      for (const table of round > 0 ? tables : [])
        await sql(`UPDATE ${table} SET n = ${round} WHERE id % 10 = ${round}`);
      const has = async () =>
        (await last.latestSnapshot()) &&
        (await rowsOf(tables.at(-1)!)).filter(({ n }) => n === round).length >= rows / 10;
      await run.waitFor(`round ${round} is published`, has);
    }
    const { code, stderr } = await run.kill('SIGINT');
    expect(code, stderr).toBe(0);
    console.info(`${tables.length} tables of ${rows} rows: ${peakMbOf(stderr)} MB at the peak`);
    expect(peakMbOf(stderr)).toBeLessThan(1000);
    for (const table of tables)
      expect(await rowsOf(table)).toEqual(await sql('SELECT * FROM ?? ORDER BY id', [table]));
    await paimonCheck('check', tableDir(tables[0]));
    // The second reader takes too long for all of them.
    fs.rmSync(warehouse, { recursive: true });
  });
});
