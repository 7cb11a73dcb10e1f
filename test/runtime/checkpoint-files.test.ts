import fs from 'node:fs';
import path from 'node:path';
import { crc32 } from 'node:zlib';
import { expect, test } from 'vitest';
import { defineJob } from '../../src/index.ts';
import { decodeCheckpoint } from '../../src/runtime/checkpoints/checkpoint.ts';
import { tempFolder } from '../support/workspace.ts';
import { failureOf, listSource, memorySink, range, run } from '../support/engine.ts';

async function finishedRun() {
  const state = tempFolder();
  const sink = memorySink<number>();
  const jobOf = ({ name = 'j', from = 'in', to = 'out' } = {}) =>
    defineJob(name, (job) => job.from(from, listSource(range(5))).to(to, sink));
  await run(jobOf(), { state, checkpointInterval: '1h' });
  const folder = path.join(state, 'checkpoints');
  const names = fs.readdirSync(folder).sort();
  const [older, newest] = names.map((name) => path.join(folder, name));
  const again = (change?: Parameters<typeof jobOf>[0]) => run(jobOf(change), { state });
  return { sink, folder, names, older, newest, again };
}

const ADVICE = /is damaged.*publish some output twice.*Restore this file from a backup/;

test('two checkpoints are kept, and a finished job publishes nothing when run again', async () => {
  const { names, sink, again } = await finishedRun();
  expect(names).toEqual(['checkpoint-2', 'checkpoint-3']);
  expect(await again()).toEqual({ status: 'finished' });
  expect(sink.written).toEqual(range(5));
});

test('every flipped bit, every truncation and an added byte is refused with advice', async () => {
  const whole = fs.readFileSync((await finishedRun()).older);
  expect(decodeCheckpoint(whole, 'here').nodes.get('out')).toMatchObject({ pending: [{ checkpointId: 2 }] });
  const damaged = range(whole.length).flatMap((at) => [
    whole.subarray(0, at),
    ...range(8).map((bit) => Buffer.from(whole.with(at, whole[at] ^ (1 << bit)))),
  ]);
  for (const file of [...damaged, Buffer.concat([whole, Buffer.of(0)])]) {
    expect(() => decodeCheckpoint(file, 'here')).toThrow(ADVICE);
  }
});

test('a damaged newest checkpoint stops the run, which neither goes back nor touches a file', async () => {
  const { newest, folder, names, sink, again } = await finishedRun();
  fs.truncateSync(newest, 20);
  const error = await failureOf(again());
  expect(error).toMatchObject({ kind: 'state', message: expect.stringMatching(ADVICE) });
  expect(error.message).toContain(newest);
  expect(fs.readdirSync(folder).sort()).toEqual(names);
  expect(sink.written).toEqual(range(5));
});

test('an unknown version is told apart from damage', async () => {
  const { newest, again } = await finishedRun();
  const file = fs.readFileSync(newest);
  file.writeUInt32LE(99, 8);
  file.writeUInt32LE(crc32(file.subarray(8)), 4);
  fs.writeFileSync(newest, file);
  expect((await failureOf(again())).message).toMatch(/format version 99.*Upgrade Tailrace/);
});

test('an older checkpoint copied over the newest is refused', async () => {
  const { older, newest, again } = await finishedRun();
  fs.copyFileSync(older, newest);
  expect((await failureOf(again())).message).toMatch(/holds checkpoint 2, so it was renamed or copied/);
});

test.each([
  [{ name: 'k' }, /state of the job "j", not of "k"/],
  [{ from: 'other' }, /state for the source "in"/],
  [{ to: 'other' }, /state for the sink "out"/],
  [{ from: 'out', to: 'in' }, /the job has no source of that name/],
])('state that the job no longer claims fails the restore: %j', async (change, message) => {
  const { again, folder, names } = await finishedRun();
  expect(await failureOf(again(change))).toMatchObject({
    kind: 'state',
    message: expect.stringMatching(message),
  });
  expect(fs.readdirSync(folder).sort()).toEqual(names);
});
