import fs from 'node:fs';
import { expect, test } from 'vitest';
import { runCli } from '../support/cli.ts';
import { freePort } from '../support/mysql-server.ts';
import { describeWithMySql, newPipeline } from '../support/pipeline.ts';

const fixesIn = (report: string) => /administrator:\n([^]*?)\n\n/.exec(report)![1];

describeWithMySql(
  'tailrace check',
  (server) => {
    test('prints every fix at once, and pasting them makes the pipeline work', async () => {
      const { sql, check, refusal, catchUp, rows, warehouse } = await newPipeline(
        server(),
        `CREATE TABLE keyless (v INT); INSERT INTO keyless VALUES (7); CREATE TABLE t (id INT PRIMARY KEY, secret INT);
         CREATE USER \`o'brien\` IDENTIFIED BY 'x'; GRANT SELECT ON keyless TO \`o'brien\`; GRANT SELECT (id) ON t TO \`o'brien\``,
        { source: { username: "o'brien", password: 'x' } },
      );
      const report = await check(1);
      for (const cause of [
        'binlog_format is MIXED',
        'binlog_row_image is MINIMAL',
        'gtid_mode is OFF',
        'keyless has no primary key',
        'may not read all of',
        'lacks REPLICATION CLIENT and REPLICATION SLAVE',
      ]) {
        expect(report).toContain(cause);
      }
      expect(fixesIn(await refusal())).toBe(fixesIn(report));
      expect(fs.existsSync(warehouse)).toBe(false);

      await sql(fixesIn(report));
      expect(await check(0)).toMatch(/is ready to run. It copies 2 tables/);
      await catchUp();
      expect(await rows('keyless')).toEqual([{ v: 7, my_row_id: '1' }]);
    });

    test('a cascading foreign key is a warning', async () => {
      const { check } = await newPipeline(
        server(),
        `CREATE TABLE parent (id INT PRIMARY KEY);
         CREATE TABLE plain (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id));
         CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)`,
      );
      expect((await check(0)).match(/^warning: .{60}/gm)).toEqual([
        expect.stringMatching(/child has the foreign key child_ibfk_1 with ON DEL/),
      ]);
    });

    test('names a wrong password, port or table, and a table name that would leave its folder', async () => {
      const { check, configure, database, folder, refusal } = await newPipeline(
        server(),
        'CREATE TABLE `../../x` (id INT PRIMARY KEY)',
      );
      expect(await refusal()).toContain('../../x');
      expect(fs.readdirSync(folder)).toEqual(['pipeline.yaml']);
      configure({ source: { password: 'wrong-secret' } });
      expect(await check(1)).toMatch(/^(?![^]*wrong-secret).*Access denied.*Check username and password/);
      configure({ source: { port: await freePort() } });
      expect(await check(1)).toContain('Check hostname and port');
      configure({ source: { tables: `${database}.odrers` } });
      expect(await check(1)).toContain('odrers" matches no table');
    });

    test('names the table that was meant, and one that the warehouse has lost', async () => {
      const { check, catchUp, configure, database, file, folder, tableDir } = await newPipeline(
        server(),
        'CREATE TABLE orders (id INT PRIMARY KEY)',
      );
      await catchUp();
      expect(await runCli(['check', file], { cwd: folder })).toMatchObject({ code: 0 });
      fs.rmSync(tableDir('orders'), { recursive: true });
      expect(await runCli(['check', file], { cwd: folder })).toMatchObject({
        code: 1,
        stdout: expect.stringMatching(/no Paimon table at .*orders, where this state has one.*--resync/),
      });
      configure({ source: { tables: `${database}.ordrs` } });
      const report = await check(1);
      expect(report).toContain(`The nearest is ${database}.orders.`);
      expect(report).not.toContain('GRANT');
    });

    test('notices a binlog that is off, or that leaves the database out', async () => {
      const { check, database } = await newPipeline(server(), 'CREATE TABLE t (id INT PRIMARY KEY)');
      await server().halt();
      await server().launch([`--binlog-ignore-db=${database}`]);
      expect(await check(1)).toContain(`leaves ${database} out of its binlog`);
      await server().halt();
      await server().launch(['--skip-log-bin']);
      expect((await check(1)).match(/^error: .*/gm)).toEqual([
        'error: The binlog is off.',
        expect.stringContaining('1 problem'),
      ]);
    });
  },
  {
    flags: [
      '--gtid-mode=OFF',
      '--enforce-gtid-consistency=OFF',
      '--binlog-format=MIXED',
      '--binlog-row-image=MINIMAL',
    ],
  },
);
