import { execFile } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { ROOT } from '../support/workspace.ts';

test('the demo of npm start is killed, resumes, and prints the table and each change once', async () => {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [
    path.join(ROOT, 'examples/replay/demo.mjs'),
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
});
