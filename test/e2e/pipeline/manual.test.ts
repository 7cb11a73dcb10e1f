import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { checkAllTables, tableRows } from '../../support/paimon.ts';
import { describeWithMySql } from '../../support/pipeline.ts';
import { slowTest } from '../../support/slow-test.ts';
import { ROOT, tempFolder } from '../../support/workspace.ts';

function blockOf(page: string, language: string, containing = '') {
  const blocks = fs
    .readFileSync(path.join(ROOT, page), 'utf8')
    .matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'));
  return [...blocks].map(([, text]) => text).find((text) => text.includes(containing))!;
}

describeWithMySql('the manual', (server) => {
  test.each(['README.md', 'docs/pipelines/pipelines.md'])(
    'the pipeline of %s runs with the grants of docs/pipelines/mysql.md',
    async (page) => {
      await server().sql(`DROP USER IF EXISTS tailrace; DROP DATABASE IF EXISTS shop; CREATE DATABASE shop;
      CREATE TABLE shop.orders (id INT PRIMARY KEY, item TEXT); INSERT INTO shop.orders VALUES (1, 'kettle')`);
      await server().sql(blockOf('docs/pipelines/mysql.md', 'sql'));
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

  slowTest('the examples of docs/lake/paimon.md and docs/lake/upkeep.md run', async () => {
    await server()
      .sql(`DROP USER IF EXISTS tailrace; DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop;
      CREATE TABLE orders (id INT PRIMARY KEY, day DATE NOT NULL, region CHAR(2) NOT NULL); INSERT INTO orders VALUES (1, '1970-01-03', 'eu');
      CREATE TABLE items (id INT PRIMARY KEY, kind INT NOT NULL); ${blockOf('docs/pipelines/mysql.md', 'sql')}`);
    const options = { cwd: tempFolder(), env: { MYSQL_PASSWORD: 'choose one' } };
    const source = blockOf('README.md', 'yaml').replace('3306', String(server().port)).split('sink:')[0];
    for (const page of ['docs/lake/paimon.md', 'docs/lake/upkeep.md']) {
      fs.writeFileSync(path.join(options.cwd, 'pipeline.yaml'), source + blockOf(page, 'yaml'));
      const { code, stderr } = await runCli(['run', 'pipeline.yaml', '--until-caught-up'], options);
      expect([code, stderr]).toEqual([0, expect.not.stringContaining('warning')]);
    }
    expect(fs.existsSync(path.join(options.cwd, 'warehouse/shop.db/orders/day=2/region=eu'))).toBe(true);
    const { stderr } = await runCli(blockOf('docs/lake/upkeep.md', 'sh').trim().split(' ').slice(1), options);
    expect(stderr).toMatch(/^Compacted 1 file/);
  });

  slowTest(
    'the examples of docs/pipelines/routes.md, docs/pipelines/transforms.md and docs/start/moving-from-flink-cdc.md run',
    async () => {
      await server()
        .sql(`DROP USER IF EXISTS tailrace; DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop;
      CREATE TABLE orders (id INT PRIMARY KEY, item TEXT, price DECIMAL(5, 2), quantity INT, placed DATETIME);
      INSERT INTO orders VALUES (1, 'kettle', 9.5, 2, '2026-03-04'), (2, 'cup', 1, 1, '2026-03-04');
      CREATE TABLE customers (id INT PRIMARY KEY, email TEXT); INSERT INTO customers VALUES (1, 'a@example.org');
      CREATE TABLE orders_1 (id INT PRIMARY KEY); INSERT INTO orders_1 VALUES (1); CREATE TABLE log_app LIKE orders_1;
      ${blockOf('docs/pipelines/mysql.md', 'sql')}`);
      const head = blockOf('README.md', 'yaml').replace('3306', String(server().port));
      const commands = blockOf('docs/start/moving-from-flink-cdc.md', 'sh').trim().split('\n');
      const examples = [
        ['routes', 'route', 'logs_shop.db/app', undefined],
        ['transforms', 'UPPER', 'shop.db/orders', '1,KETTLE,19.00,2026-03'],
        ['transforms', 'AS shard', 'ods.db/orders', '1,orders_1'],
        ['transforms', 'SOFT_DELETE', 'shop.db/customers', '1,a@example.org,+I'],
        ['transforms', 'SHA256', 'shop.db/customers', `1,${hash('sha256', 'peppera@example.org')}`],
        ['transforms', 'mask', 'shop.db/customers', expect.stringMatching(/^1,[\da-f]{12}$/)],
      ];
      for (const [page, containing, table, row] of examples) {
        const options = { cwd: tempFolder(), env: { MYSQL_PASSWORD: 'choose one', MASK_SALT: 'pepper' } };
        fs.writeFileSync(
          path.join(options.cwd, 'pipeline.yaml'),
          head + blockOf(`docs/pipelines/${page}.md`, 'yaml', containing),
        );
        fs.writeFileSync(
          path.join(options.cwd, 'functions.ts'),
          blockOf('docs/pipelines/transforms.md', 'ts'),
        );
        for (const command of page === 'routes' ? commands : [commands[1]]) {
          const { code, stderr } = await runCli(command.split(' ').slice(1), options);
          expect(code, stderr).toBe(0);
        }
        const folder = path.join(options.cwd, 'warehouse', table);
        const rows = (await tableRows(folder)).map((it) => Object.values(it).join());
        expect([fs.existsSync(folder), rows]).toEqual([true, row ? [row] : []]);
      }
    },
  );

  slowTest('the examples of docs/pipelines/schema-changes.md and docs/pipelines/verify.md run', async () => {
    await server()
      .sql(`DROP USER IF EXISTS tailrace; DROP DATABASE IF EXISTS shop; CREATE DATABASE shop; USE shop;
      CREATE TABLE orders (id INT PRIMARY KEY, item TEXT); INSERT INTO orders VALUES (1, 'kettle');
      CREATE TABLE _orders_gho LIKE orders; CREATE TABLE customers (id INT PRIMARY KEY); ${blockOf('docs/pipelines/mysql.md', 'sql')}`);
    const cwd = tempFolder();
    const write = (name: string, text: string) =>
      fs.writeFileSync(path.join(cwd, name), text, { mode: 0o755 });
    const tailrace = (command: string) =>
      runCli(command.replace(/ *#.*/, '').split(' ').slice(1), {
        cwd,
        env: { MYSQL_PASSWORD: 'choose one' },
      });
    write(
      'pipeline.yaml',
      blockOf('docs/pipelines/schema-changes.md', 'yaml').replace('3306', String(server().port)),
    );
    expect(await tailrace('tailrace run pipeline.yaml --until-caught-up')).toMatchObject({ code: 0 });

    await server().sql(`SET sql_log_bin = 0; UPDATE orders SET item = 'teapot'; SET sql_log_bin = 1`);
    const [verify, repair] = blockOf('docs/pipelines/verify.md', 'sh').trim().split('\n');
    expect(await tailrace(verify)).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(blockOf('docs/pipelines/verify.md', 'text')),
    });
    expect(await tailrace(repair)).toMatchObject({ code: 0 });

    const shown = JSON.parse(blockOf('docs/pipelines/schema-changes.md', 'json'));
    expect(JSON.parse(fs.readFileSync(path.join(cwd, 'warehouse/.tailrace/shop.json'), 'utf8'))).toEqual({
      ...shown,
      checkpoint: expect.any(Number),
      state: expect.stringMatching(/^[0-9a-f-]{36}$/),
      publishedAt: expect.stringMatching(/^\d{4}-.*Z$/),
      tables: [
        { ...shown.tables[0], snapshot: null },
        { ...shown.tables[1], snapshot: 2 },
      ],
    });
    write('moment.mjs', blockOf('docs/pipelines/schema-changes.md', 'js'));
    write('tailrace', `#!/bin/sh\nexec "${process.execPath}" "${path.join(ROOT, 'dist/cli/main.js')}" "$@"`);
    const env = { PATH: `${cwd}:${process.env.PATH}` };
    expect(execFileSync(process.execPath, ['moment.mjs'], { cwd, env, encoding: 'utf8' })).toMatch(
      /1 +teapot/,
    );
  });
});

test('the archive pipeline of docs/pipelines/mysql.md runs', async () => {
  const cwd = tempFolder();
  fs.writeFileSync(path.join(cwd, 'replay.yaml'), blockOf('docs/pipelines/mysql.md', 'yaml'));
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
