import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { defineJob, files, type Sink } from '../../../src/index.ts';
import { failureOf, listSource, manualSource, published, range, run, start } from '../../support/engine.ts';
import { tempFolder, until } from '../../support/workspace.ts';

function output() {
  const root = tempFolder();
  const out = path.join(root, 'out');
  const copy = (count: number, state = 'state', sink: Sink<number> = files.write(out)) =>
    run(
      defineJob('j', (job) => job.from('in', listSource(range(count))).to('out', sink)),
      {
        state: path.join(root, state),
        checkpointInterval: '1h',
      },
    );
  /** Fails between a checkpoint and its commit. */
  const leavePending = (count: number) => {
    const openCommitter = () => ({ commit: () => Promise.reject(new Error('down')) });
    return failureOf(copy(count, 'state', { ...files.write<number>(out), openCommitter }));
  };
  return { root, out, copy, leavePending };
}

test('records are hidden until their checkpoint, and a failure leaves no trace of them', async () => {
  const { out } = output();
  const source = manualSource<string>();
  const job = defineJob('j', (job) => job.from('in', source).to('out', files.write(out)));
  const { result } = start(job, { checkpointInterval: '1h' });
  source.push({ records: ['x'.repeat(2 ** 21)], position: 1 });
  await until('a part is staged', () => fs.existsSync(out) && fs.readdirSync(out).length > 0);
  expect(fs.readdirSync(out)).toEqual([expect.stringMatching(/^\..*\.staged$/)]);
  source.push(new Error('broken'));
  await failureOf(result);
  expect(fs.readdirSync(out)).toEqual([]);
});

test('a checkpoint without records writes no part', async () => {
  const { out, copy } = output();
  await copy(0);
  expect(fs.readdirSync(out)).toEqual([]);
});

test('fresh state that meets published parts stops, also when it is run again', async () => {
  const { out, copy } = output();
  await copy(3);
  for (let runs = 0; runs < 2; runs++) {
    const error = await failureOf(copy(5, 'fresh'));
    expect(error.kind).toBe('state');
    expect(error.message).toMatch(/already holds out-.*another state wrote.*Point --state at/);
  }
  await copy(5);
  expect(published(out)).toEqual(range(5));
});

test.each(['finished', 'pending'])(
  'state rewound to a %s checkpoint stops, however often it is run',
  async (when) => {
    const { root, out, copy, leavePending } = output();
    await (when === 'finished' ? copy(3) : leavePending(3));
    fs.cpSync(path.join(root, 'state'), path.join(root, 'backup'), { recursive: true });
    await copy(6);
    for (let runs = 0; runs < 5; runs++) {
      expect((await failureOf(copy(9, 'backup'))).message).toMatch(/is newer than this state/);
    }
    expect(published(out)).toEqual(range(6));
  },
);

test('the parts of a finished run may be moved away', async () => {
  const { out, copy } = output();
  await copy(3);
  fs.rmSync(out, { recursive: true });
  await copy(5);
  expect(published(out)).toEqual([3, 4]);
});

test('a pending part that is gone stops the run, and the advice works', async () => {
  const { out, copy, leavePending } = output();
  await leavePending(3);
  fs.rmSync(path.join(out, fs.readdirSync(out)[0]));
  const { message } = await failureOf(copy(5));
  const [, part] = /the checkpoint names (.*), and neither.*create an empty file/.exec(message)!;
  fs.writeFileSync(part, '');
  await copy(5);
  expect(published(out)).toEqual([3, 4]);
});

test("two sinks share a folder, and leave each other's and foreign files alone", async () => {
  const { out } = output();
  fs.mkdirSync(out);
  fs.writeFileSync(path.join(out, '.keep'), '');
  const state = tempFolder();
  for (const count of [1, 2]) {
    const job = defineJob('j', (job) => {
      const input = job.from('in', listSource(range(count)));
      for (const id of ['x', 'x-y']) input.to(id, files.write(out));
    });
    await run(job, { state });
  }
  expect(published(out)).toEqual([0, 1, 0, 1]);
  expect(fs.readdirSync(out)).toContain('.keep');
});
