import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { paimonCheck } from '../support/paimon.ts';
import { ROOT, tempFolder } from '../support/workspace.ts';

test('the demo of npm start is killed, resumes, and prints the table and each change once', async () => {
  const folder = tempFolder();
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [
    path.join(ROOT, 'examples/replay/demo.mjs'),
    folder,
  ]);
  expect(stderr).toContain('Resuming "replay"');
  const [, table, changelog] = stdout.split(/# The table\.|# Its changelog/);
  expect(table.match(/^ \d .*?(new|paid|shipped)/gm)!.map((row) => row.trim().split(/ {2,}/))).toEqual([
    ['1', 'kettle', '39.90', 'shipped'],
    ['3', 'thé vert', '7.25', 'new'],
    ['4', 'mugs', '18.00', 'new'],
    ['5', 'tea cosy', '12.75', 'paid'],
  ]);
  expect(
    changelog
      .match(/[+-][IUD] +\d/g)!
      .join()
      .replaceAll(' ', ''),
  ).toBe('+I1,+I2,+I3,-U1,+U1,+I4,-D2,-U1,+U1,+I5');
  const orders = path.join(folder, fs.readdirSync(folder)[0], 'warehouse/shop.db/orders');
  await paimonCheck('check', orders);
  await paimonCheck('exact', orders);
});
