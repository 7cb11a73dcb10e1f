// Replays a recorded binlog into Paimon and through the fraud rules, with a kill -9 on the way.
// To keep the result: npm start -- <folder>
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const root = fileURLToPath(new URL('../..', import.meta.url));
const keepIn = process.argv[2];
if (keepIn) fs.mkdirSync(keepIn, { recursive: true });
const folder = fs.mkdtempSync(path.resolve(keepIn ?? os.tmpdir(), 'tailrace-demo-'));
const JOBS = ['pipeline.yaml', path.join(root, 'examples/fraud/mysql-job.ts')];
const TABLE = 'warehouse/shop.db/orders';
const ALERTS = path.join(folder, 'out/mysql');
const SQL =
  'SELECT status, count(*) AS orders, sum(total) AS total FROM shop.orders GROUP BY ALL ORDER BY total DESC';
const commands = [];

const say = (text) => console.log(`\n# ${text}`);
const arrive = (file) => fs.cpSync(path.join(root, 'examples/replay', file), path.join(folder, file));

function start(...args) {
  console.log(
    `$ tailrace ${args
      .map((it) => (it === SQL ? `"${it}"` : it))
      .join(' ')
      .replace(root, '')}`,
  );
  const child = spawn(process.execPath, [path.join(root, 'dist/cli/main.js'), ...args], {
    cwd: folder,
    env: { ...process.env, MYSQL_HOST: undefined, BINLOG_ARCHIVE: 'binlog' },
    stdio: ['ignore', 'inherit', 'pipe'],
  });
  const command = { child, log: '', closed: once(child, 'close') };
  child.stderr.setEncoding('utf8').on('data', (text) => (command.log += text));
  commands.push(command);
  return command;
}

async function finish(...args) {
  const command = start(...args);
  const [code] = await command.closed;
  if (code !== 0) throw new Error(`tailrace ${args[0]} failed:\n${command.log}`);
  return command.log;
}

async function waitUntil(condition) {
  while (!condition()) {
    const ended = commands.find(({ child }) => child.exitCode !== null || child.signalCode !== null);
    if (ended) throw new Error(`tailrace run ended early:\n${ended.log}`);
    await setTimeout(2);
  }
}

/** It is an optional peer, which a clone has. */
function hasDuckDb() {
  try {
    return Boolean(createRequire(import.meta.url).resolve('@duckdb/node-api'));
  } catch {
    return false;
  }
}

function killAll() {
  for (const { child } of commands) child.kill('SIGKILL');
  return Promise.all(commands.map(({ closed }) => closed));
}

function alerts() {
  const parts = fs.existsSync(ALERTS) ? fs.readdirSync(ALERTS).filter((name) => name.endsWith('.jsonl')) : [];
  return parts
    .sort()
    .flatMap((name) => fs.readFileSync(path.join(ALERTS, name), 'utf8').trimEnd().split('\n'))
    .map((line) => JSON.parse(line));
}

function printAlerts() {
  for (const { rule, user, why } of alerts()) console.log(`${rule.padEnd(14)}  ${user.padEnd(3)}  ${why}`);
}

try {
  say('Two jobs read a binlog that a real MySQL 8.4 wrote: one copies it to Paimon, one looks for fraud.');
  arrive('pipeline.yaml');
  arrive('binlog/binlog.000001');
  for (const job of JOBS) start('run', job, '--checkpoint-interval', '500ms');
  await waitUntil(
    () => fs.existsSync(path.join(folder, TABLE, 'snapshot/snapshot-1')) && alerts().length > 0,
  );

  say('The second of three binlog files arrives, and both jobs get kill -9. The alerts so far:');
  arrive('binlog/binlog.000002');
  // Time to read some of the file, but less than a checkpoint interval.
  await setTimeout(200);
  await killAll();
  printAlerts();

  say('Resume, now with all three files.');
  arrive('binlog/binlog.000003');
  const logs = await Promise.all(JOBS.map((job) => finish('run', job, '--until-caught-up')));
  // Without the sentences that only repeat the settings.
  for (const log of logs) console.error(log.trimEnd().replace(/ with its state in .*\n/, '. '));

  say('The table.');
  await finish('read', TABLE);
  say('Its changelog: every change, once.');
  await finish('read', TABLE, '--changelog');
  say('The alerts: every fraud, once. The last three began before the kill.');
  printAlerts();
  if (hasDuckDb()) {
    say('SQL on the lake: what the orders are worth, by their status.');
    await finish('query', 'warehouse', SQL);
  }
} finally {
  await killAll();
  if (!keepIn) fs.rmSync(folder, { recursive: true, force: true });
}
