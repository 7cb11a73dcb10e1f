// Replays a recorded binlog into Paimon, with a kill -9 on the way. To keep the result: npm start -- <folder>
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const example = fileURLToPath(new URL('.', import.meta.url));
const keepIn = process.argv[2];
if (keepIn) fs.mkdirSync(keepIn, { recursive: true });
const folder = fs.mkdtempSync(path.resolve(keepIn ?? os.tmpdir(), 'tailrace-demo-'));
const TABLE = 'warehouse/shop.db/orders';

const say = (text) => console.log(`\n# ${text}`);
const arrive = (file) => fs.cpSync(path.join(example, file), path.join(folder, file));

function start(...args) {
  console.log(`$ tailrace ${args.join(' ')}`);
  const cli = path.join(example, '../../dist/cli/main.js');
  return spawn(process.execPath, [cli, ...args], { cwd: folder, stdio: 'inherit' });
}

async function finish(...args) {
  const [code] = await once(start(...args), 'exit');
  if (code !== 0) throw new Error(`tailrace ${args[0]} failed`);
}

async function waitForFile(child, file) {
  while (!fs.existsSync(path.join(folder, file))) {
    if (child.exitCode !== null) throw new Error('tailrace run ended early');
    await setTimeout(2);
  }
}

try {
  say('Replay the first of three binlog files that a real MySQL 8.4 wrote.');
  arrive('pipeline.yaml');
  arrive('binlog/binlog.000001');
  const run = start('run', 'pipeline.yaml', '--checkpoint-interval', '500ms');
  await waitForFile(run, `${TABLE}/snapshot/snapshot-1`);

  say('Its rows are published. The second file arrives, and the job gets kill -9.');
  arrive('binlog/binlog.000002');
  await setTimeout(300);
  run.kill('SIGKILL');
  await once(run, 'exit');
  await finish('read', TABLE);

  say('Resume, now with all three files.');
  arrive('binlog/binlog.000003');
  await finish('run', 'pipeline.yaml', '--until-caught-up');

  say('The table.');
  await finish('read', TABLE);
  say('Its changelog: every change, once.');
  await finish('read', TABLE, '--changelog');
} finally {
  if (!keepIn) fs.rmSync(folder, { recursive: true, force: true });
}
