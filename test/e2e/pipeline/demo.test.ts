import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { paimonCheck, tableRows } from '../../support/paimon.ts';
import { slowTest } from '../../support/slow-test.ts';
import { ROOT, tempFolder } from '../../support/workspace.ts';

slowTest(
  'the demo of npm start is killed, resumes, and prints the table, each change once and each alert once',
  async () => {
    const folder = tempFolder();
    const { stdout, stderr } = await promisify(execFile)(process.execPath, [
      path.join(ROOT, 'examples/replay/demo.mjs'),
      folder,
    ]);
    expect(stderr).toContain('Resuming "replay"');
    expect(stderr).toContain('Resuming "fraud-mysql"');
    const [untilResumed, table, changelog, alerts, answer] = stdout.split(
      /# The table\.|# Its changelog|# The alerts|# SQL on the lake/,
    );
    expect(untilResumed).toMatch(/^rapid-payments +ada/m);
    expect(untilResumed).not.toContain('unusual-amount');
    expect(
      alerts
        .trim()
        .split('\n')
        .slice(1)
        .map((row) => row.split(/ {2,}/))
        .sort(),
    ).toEqual([
      ['rapid-payments', 'ada', 'paid 1200.00, then 1850.00'],
      ['takeover', 'di', 'changed the password, then withdrew 900.00'],
      ['two-cities', 'bo', 'in Lisbon, then in Osaka'],
      ['unusual-amount', 'cy', 'paid 640.00, usually 21.05'],
    ]);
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
    expect(answer).toMatch(/shipped +1 +39.90\nnew +2 +25.25\npaid +1 +12.75\n$/);
    const database = path.join(folder, fs.readdirSync(folder)[0], 'warehouse/shop.db');
    expect(await tableRows(path.join(database, 'activity'))).toHaveLength(14);
    for (const name of ['orders', 'activity']) {
      await paimonCheck('check', path.join(database, name));
      await paimonCheck('exact', path.join(database, name));
    }
  },
);
