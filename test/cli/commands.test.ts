import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { project, typeErrors } from '../engine/harness.ts';
import { runCli } from '../support/cli.ts';
import { CDC_USER } from '../support/mysql-server.ts';
import { tableRows } from '../support/paimon.ts';
import { describeWithMySql } from '../support/pipeline.ts';
import { tempFolder } from '../support/workspace.ts';

const entriesOf = (log: string) =>
  log
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

test("every command's help has an example of it", async () => {
  const { stdout } = await runCli(['--help']);
  const commands = stdout.split('Commands:')[1].match(/(?<=^ {2})(?!help|tailrace)[a-z]+/gm)!;
  expect(commands).toContain('init');
  for (const command of commands)
    expect((await runCli([command, '--help'])).stdout).toContain(`Example:\n  tailrace ${command} `);
});

test('the job of init type-checks, and init overwrites nothing', async () => {
  const cwd = project({ 'taken/in/payments.jsonl': 'mine' });
  expect(await runCli(['init', 'new/job'], { cwd })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('in new/job'),
  });
  expect(await typeErrors(cwd, ['new/job/job.ts'])).toBe('');
  expect(await runCli(['init', 'taken'], { cwd })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('payments.jsonl exists'),
  });
  expect(fs.readdirSync(path.join(cwd, 'taken'))).toEqual(['in']);
});

test('in JSON, every entry is a line: of workers, with control characters, and of a failure', async () => {
  const job = `import { defineJob, files, fromIterable } from 'tailrace';
    const step = { open: ({ log, instance }) => log.warn('a\\n\\x1b' + instance.index), map() { throw new Error('no'); } };
    export default defineJob('j', (job) => job.from('in', fromIterable([1])).rebalance().map(step).to('out', files.write('out')));`;
  const args = ['run', 'job.mjs', '--parallelism', '2', '--log-format', 'json'];
  const entries = entriesOf((await runCli(args, { cwd: project({ 'job.mjs': job }) })).stderr);
  expect(entries).toContainEqual({
    time: expect.stringMatching(/Z$/),
    level: 'warning',
    message: 'a\n\x1b1',
  });
  expect(entries.at(-1)).toMatchObject({ level: 'error', kind: 'user' });
});

describeWithMySql('the pipeline of init', (server) => {
  test('is checked with JSON logs, copies a table, and follows a dropped column', async () => {
    const cwd = tempFolder();
    await runCli(['init', '--pipeline'], { cwd });
    const file = path.join(cwd, 'pipeline.yaml');
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace('3306', String(server().port)));
    const args = ['--log-format', 'json', 'run', 'pipeline.yaml', '--until-caught-up'];
    const run = async () =>
      entriesOf((await runCli(args, { cwd, env: { MYSQL_PASSWORD: CDC_USER.password } })).stderr);

    await server()
      .sql(`CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY, a INT); INSERT INTO shop.t VALUES (1, 2);
      CREATE USER tailrace IDENTIFIED BY '${CDC_USER.password}'; GRANT SELECT ON shop.* TO tailrace`);
    const grant = /GRANT .*/.exec((await run()).map(({ message }) => message).join('\n'))![0];
    await server().sql(grant);
    await run();
    await server().sql('ALTER TABLE shop.t DROP a');
    expect((await run()).at(-1).message).toContain('Finished');
    expect(await tableRows(path.join(cwd, 'warehouse/shop.db/t'))).toEqual([{ id: 1 }]);
  });
});
