import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { snapshotCount, tableRows } from '../../support/paimon.ts';
import { ROOT } from '../../support/workspace.ts';
import { pack, run, USER_ENV, writeFiles } from './packages.ts';
import { startService } from './service.ts';

const PAGE = fs.readFileSync(path.join(ROOT, 'docs/operations/deploying.md'), 'utf8');
const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-recipes-')));
afterAll(() => fs.rmSync(home, { recursive: true, force: true }));

/** The first block in a language, with its folders moved to a machine's own, and any free port on loopback. */
const recipe = (language: string, machine: string) =>
  new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\`$`, 'm')
    .exec(PAGE)![1]
    .replace(/\/(opt|var|etc)\//g, (folder) => path.join(home, machine) + folder)
    .replace(/(--ui[ ",]+)(0\.0\.0\.0:)?8080/, (_, flag, host) => `${flag}${host ? '127.0.0.1:' : ''}0`);

const [unit, dockerfile] = [recipe('ini', 'host'), recipe('dockerfile', 'image')];
const setting = (name: string) => new RegExp(`^${name}=(.*)`, 'm').exec(unit)![1];
const instructions = (name: string) => dockerfile.match(new RegExp(`(?<=^${name} ).*`, 'gm'))!;
const shop = path.join(home, 'host/opt/shop');

beforeAll(async () => {
  const pipeline = fs
    .readFileSync(path.join(ROOT, 'examples/replay/pipeline.yaml'), 'utf8')
    .replace('archive: binlog', `archive: ${path.join(ROOT, 'examples/replay/binlog')}`)
    .replace('warehouse: warehouse', 'warehouse: ${WAREHOUSE}');
  writeFiles(shop, { 'pipeline.yaml': pipeline });
  await pack(shop);
  await run(shop, 'sh', ['-ec', recipe('sh', 'host')]);
});

/** Runs a recipe's command until it has published, stops it, and then breaks its pipeline. */
async function serve([program, ...args]: string[], cwd: string, whileUp?: (url: string) => Promise<void>) {
  fs.mkdirSync(cwd, { recursive: true });
  const env = { ...USER_ENV, WAREHOUSE: path.join(cwd, 'warehouse') };
  const table = path.join(cwd, 'warehouse/shop.db/orders');
  const { url, waitFor, stop } = await startService(program, args, cwd, env);
  await waitFor('it published', () => snapshotCount(table));
  await whileUp?.(url);
  const { code, log } = await stop();
  expect(code, log).toBe(0);
  expect(await tableRows(table)).not.toEqual([]);
  expect(fs.readdirSync(cwd).sort()).toEqual(['state', 'warehouse']);

  fs.appendFileSync(args[1], 'misspelt: true\n');
  return { log, codeIfBroken: spawnSync(program, args, { cwd, env, timeout: 60_000 }).status };
}

test('the container recipe installs, runs, is healthy, logs JSON and stops', async () => {
  const [app, data] = instructions('WORKDIR');
  for (const file of instructions('COPY').flatMap((line) => line.split(' ').slice(0, -1)))
    fs.cpSync(path.join(shop, file), path.join(app, file));
  await run(app, 'sh', ['-ec', instructions('RUN')[0]]);
  const [healthCheck] = instructions('HEALTHCHECK CMD');
  const { log, codeIfBroken } = await serve(JSON.parse(instructions('CMD')[0]), data, async (url) => {
    const [program, ...args] = JSON.parse(healthCheck.replace('http://127.0.0.1:8080/', url));
    await run(data, program, args);
  });
  const lines = log.trimEnd().split('\n');
  expect(lines.map((line) => JSON.parse(line).level)).not.toContain('error');
  expect(codeIfBroken).toBe(2);
});

test('the command of the unit runs and stops, and is not restarted with a broken pipeline', async () => {
  const { codeIfBroken } = await serve(setting('ExecStart').split(' '), setting('WorkingDirectory'));
  expect(codeIfBroken).toBe(Number(setting('RestartPreventExitStatus')));
});

const lacksSystemd = spawnSync('systemd-analyze', ['--version']).status !== 0;

test.skipIf(lacksSystemd && process.env.CI !== 'true')('systemd finds no fault in the unit', () => {
  const file = path.join(writeFiles(home, { 'shop.service': unit }), 'shop.service');
  const { status, stderr } = spawnSync('systemd-analyze', ['verify', file], { encoding: 'utf8' });
  // An unknown setting is only a warning, and the machine's own units can have some too.
  expect([status, stderr.split('\n').filter((line) => line.includes('shop.service'))]).toEqual([0, []]);
});
