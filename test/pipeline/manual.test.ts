import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { checkAllTables, tableRows } from '../support/paimon.ts';
import { describeWithMySql } from '../support/pipeline.ts';
import { ROOT, tempFolder } from '../support/workspace.ts';

function blockOf(page: string, language: string, containing = '') {
  const blocks = fs
    .readFileSync(path.join(ROOT, page), 'utf8')
    .matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'));
  return [...blocks].map(([, text]) => text).find((text) => text.includes(containing))!;
}

describeWithMySql('the manual', (server) => {
  test.each(['README.md', 'docs/pipelines.md'])(
    'the pipeline of %s runs with the grants of docs/mysql.md',
    async (page) => {
      await server().sql(`DROP USER IF EXISTS tailrace; DROP DATABASE IF EXISTS shop; CREATE DATABASE shop;
      CREATE TABLE shop.orders (id INT PRIMARY KEY, item TEXT); INSERT INTO shop.orders VALUES (1, 'kettle')`);
      await server().sql(blockOf('docs/mysql.md', 'sql'));
      const cwd = tempFolder();
      fs.writeFileSync(
        path.join(cwd, 'pipeline.yaml'),
        blockOf(page, 'yaml').replace('3306', String(server().port)),
      );
      let output = '';
      for (const command of blockOf(page, 'sh', 'tailrace check').trim().split('\n')) {
        const args = command.replace(/ *#.*/, '').split(' ').slice(1);
        const { code, stdout, stderr } = await runCli(args, { cwd, env: { MYSQL_PASSWORD: 'choose one' } });
        expect(code, stderr).toBe(0);
        output = stdout;
      }
      expect(output).toMatch(/1 +kettle/);
      await checkAllTables(path.join(cwd, 'warehouse'));
    },
  );
});

test('the archive pipeline of docs/mysql.md runs', async () => {
  const cwd = tempFolder();
  fs.writeFileSync(path.join(cwd, 'replay.yaml'), blockOf('docs/mysql.md', 'yaml'));
  fs.cpSync(path.join(ROOT, 'examples/replay/binlog'), path.join(cwd, 'binlog'), { recursive: true });
  expect(await runCli(['run', 'replay.yaml', '--until-caught-up'], { cwd })).toMatchObject({ code: 0 });
  expect((await tableRows(path.join(cwd, 'warehouse/shop.db/orders'))).map((row) => row.id)).toEqual([
    1, 3, 4, 5,
  ]);
  await checkAllTables(path.join(cwd, 'warehouse'));
});

test('the job of the README runs', async () => {
  const cwd = tempFolder();
  fs.writeFileSync(path.join(cwd, 'job.ts'), blockOf('README.md', 'ts'));
  fs.mkdirSync(path.join(cwd, 'in'));
  fs.writeFileSync(
    path.join(cwd, 'in/1.jsonl'),
    '{"user":"ada","at":9,"cents":1250}\n{"user":"ada","at":5,"cents":99}\n',
  );
  expect(await runCli(['run', 'job.ts'], { cwd })).toMatchObject({ code: 0 });
  const parts = fs
    .readdirSync(path.join(cwd, 'out'))
    .map((part) => fs.readFileSync(path.join(cwd, 'out', part), 'utf8'));
  expect(parts).toEqual(['{"key":"ada","start":0,"end":60000,"value":1349}\n']);
});
