import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { WriteOptions } from '../../../src/connectors/files/write/options.ts';
import { rollParts } from '../../../src/connectors/files/write/folder/rolling.ts';
import type { Ledger } from '../../../src/connectors/files/write/folder/staging.ts';
import { defineJob, files, type RunOptions } from '../../../src/index.ts';
import { seal, unseal } from '../../../src/state/values/sealed-file.ts';
import { takeSavepoint } from '../../../src/savepoints/take.ts';
import { openStore } from '../../../src/storage/open-store.ts';
import { contractContext } from '../../../src/testing/contract-support.ts';
import { failureOf, manualSource, memorySink, range, start } from '../../support/engine.ts';
import { recordingLog, tempFolder, until } from '../../support/workspace.ts';
import { leftoversOf, partsOf, recordsOf, writeAll } from './parts.ts';

type Row = { id: string };

const FORMATS: [string, WriteOptions<Row>][] = [
  ['JSON Lines', {}],
  ['gzipped JSON Lines', { gzip: true }],
  ['CSV', { format: 'csv' }],
  ['gzipped CSV', { format: 'csv', gzip: true }],
  ['Parquet', { format: 'parquet' }],
];
const HOURLY = { roll: { age: '1h' } };
const STATE_ID = 'abcdef01-0000';

const rowsOf = (...ids: string[]) => ids.map((id) => ({ id }));
const idsIn = async (out: string) =>
  (await partsOf(out)).map(({ records }) => records.map((record) => (record as Row).id).join(''));

function live(
  options: WriteOptions<Row>,
  { out = tempFolder(), ...runOptions }: RunOptions & { out?: string } = {},
) {
  const [source, witness] = [manualSource<Row>(), memorySink<Row>()];
  const job = defineJob('j', (job) => {
    const input = job.from('in', source);
    input.to('out', files.write(out, options));
    input.to('witness', witness);
  });
  /** Resolves when the record's checkpoint is committed. */
  const commit = async (id: string) => {
    source.push({ records: [{ id }], position: 1 });
    await until('it is committed', () => witness.published().some((row) => row.id === id));
  };
  return { out, source, commit, checkpoints: witness.checkpoints, ...start(job, runOptions) };
}

/** One attempt, driven by hand so that it can be left as a kill would leave it. */
async function attempt(
  out: string,
  number: number,
  options: WriteOptions<Row>,
  receipt?: unknown,
  index = 0,
) {
  const sink = files.write(out, options);
  const context = { ...contractContext({ index, count: 2 }), id: 'out', stateId: STATE_ID, attempt: number };
  const committer = await sink.openCommitter!(context);
  const writer = await sink.openWriter({ ...context, receipt, published: () => 0 });
  const stage = async (checkpointId: number, rows: Row[]) => (
    await writer.write(rows),
    writer.prepare!(checkpointId)
  );
  const commit = async (checkpointId: number, rows: Row[]) =>
    committer.commit({ checkpointId, staged: [await stage(checkpointId, rows)], receipt });
  return { committer, writer, stage, commit };
}

test('what the first release has staged, and its ledger, are published', async () => {
  const out = tempFolder();
  const first = await attempt(out, 1, HOURLY);
  await first.commit(1, rowsOf('a'));
  const staged = { ...((await first.stage(2, rowsOf('b'))) as object), version: 2, time: undefined };
  const file = path.join(out, '.out-abcdef01.staging/_ledger-1');
  const format = { name: 'ledger', magic: 'TRFL', version: 2 };
  const { number, checkpointId, open, due } = unseal(format, fs.readFileSync(file), file) as Ledger;
  fs.writeFileSync(file, seal({ ...format, version: 1 }, { number, attempt: 1, checkpointId, open, due }));
  const receipt = { version: 2, checkpointId: 1, layout: open[0].layout };
  await first.committer.commit({ checkpointId: 2, staged: [staged], receipt });
  await first.committer.close!();
  expect(await idsIn(out)).toEqual(['ab']);
});

function fakeClock() {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  return (minutes: number) => vi.setSystemTime(Date.now() + minutes * 60_000);
}

test.each(FORMATS)(
  '%s: one checkpoint gives several parts, in order and within the size',
  async (_, format) => {
    const rows = range(500).map((n) => ({
      id: createHash('sha1')
        .update(String(n))
        .digest('hex')
        .slice(n % 30),
    }));
    const parts = await partsOf(await writeAll(rows, { ...format, roll: { size: '2kb' } }));
    expect(parts.flatMap(({ records }) => records)).toEqual(rows);
    const sizes = parts.map(({ file }) => file.length);
    expect(Math.max(...sizes)).toBeLessThanOrEqual(2048);
    expect(Math.min(...sizes.slice(0, -1))).toBeGreaterThan(1024);
  },
);

test('a record that is larger than the size has a part to itself', async () => {
  const large = 'x'.repeat(200);
  expect(await idsIn(await writeAll(rowsOf('a', large, 'b'), { roll: { size: 100 } }))).toEqual([
    'a',
    large,
    'b',
  ]);
});

test.each(FORMATS)(
  '%s: a part spans checkpoints, and is published at its age while the input is quiet',
  async (_, format) => {
    const pass = fakeClock();
    const { out, commit, checkpoints } = live({ ...format, ...HOURLY });
    await commit('a');
    pass(59);
    await commit('b');
    await checkpoints(2);
    expect(await idsIn(out)).toEqual([]);
    pass(1);
    await checkpoints(3);
    expect(await idsIn(out)).toEqual(['ab']);
    expect(await leftoversOf(out)).toEqual([]);
  },
);

test('within one checkpoint too, a part has no records that are further apart than the age', async () => {
  const [out, pass] = [tempFolder(), fakeClock()];
  const { writer, commit } = await attempt(out, 1, HOURLY);
  for (const id of 'abcd') {
    await writer.write(rowsOf(id));
    pass(40);
  }
  pass(60);
  await commit(2, []);
  expect(await idsIn(out)).toEqual(['ab', 'cd']);
  expect(await writer.prepare!(3)).toBeUndefined();
});

test.each(['a stop', 'the end', 'a failure'])(
  '%s publishes the open parts, which may then be moved away',
  async (ending) => {
    const first = live({ roll: { size: '1mb' } });
    for (const id of 'ab') await first.commit(id);
    if (ending === 'a stop') void first.stop();
    else first.source.push(ending === 'the end' ? 'end' : new Error('broken'));
    await (ending === 'a failure' ? failureOf(first.result) : first.result);
    expect(await idsIn(first.out)).toEqual(['ab']);
    expect(await leftoversOf(first.out)).toEqual([]);

    fs.rmSync(first.out, { recursive: true });
    const second = live(HOURLY, { out: first.out, state: first.state });
    await second.commit('c');
    await second.stop();
    expect(await idsIn(first.out)).toEqual(['c']);
  },
);

test('a savepoint with an open part goes on in another folder, and is refused where more was written', async () => {
  const [first, fromSavepoint] = [live(HOURLY), tempFolder()];
  await first.commit('a');
  const wish = { stop: false, log: recordingLog(), signal: new AbortController().signal };
  await takeSavepoint(openStore(first.state), openStore(fromSavepoint), wish);
  await first.commit('b');
  await first.stop();
  expect((await failureOf(live(HOURLY, { out: first.out, fromSavepoint }).result)).message).toMatch(
    /is newer than this state/,
  );
  const second = live(HOURLY, { fromSavepoint });
  await second.commit('b');
  await second.stop();
  expect([await idsIn(first.out), await idsIn(second.out)]).toEqual([['ab'], ['b']]);
});

test('a run with other options publishes what a killed one left open, as it was written', async () => {
  const out = tempFolder();
  const killed = await attempt(out, 1, { format: 'csv', ...HOURLY });
  const receipt = await killed.commit(2, rowsOf('a'));
  await killed.stage(3, rowsOf('lost'));
  expect((await failureOf(writeAll([], {}, { out }))).message).toMatch(/holds \.out-.*another state wrote/);
  await (await attempt(out, 3, {}, receipt)).commit(4, rowsOf('b'));
  expect((await partsOf(out)).map(({ key, file }) => [key, String(file)])).toEqual([
    ['out-abcdef01-000000000002.csv', 'id\na\n'],
    ['out-abcdef01-000000000004.jsonl', '{"id":"b"}\n'],
  ]);
  expect(await leftoversOf(out)).toEqual([]);
});

test('a run that is overtaken publishes nothing twice, and leaves the open parts of the newer one', async () => {
  const out = tempFolder();
  const older = await attempt(out, 1, HOURLY);
  const commit = { checkpointId: 2, staged: [await older.stage(2, rowsOf('a'))], receipt: undefined };
  const newer = await attempt(out, 3, HOURLY, await older.committer.commit(commit));
  await newer.commit(4, rowsOf('b'));
  await older.committer.commit(commit);
  await older.committer.close!();
  expect(await idsIn(out)).toEqual(['a']);
  await newer.committer.close!();
  expect(await idsIn(out)).toEqual(['a', 'b']);
});

test('threads share a part, unless they have inferred different columns', async () => {
  const out = tempFolder();
  const threads = await Promise.all(
    range(3).map((index) => attempt(out, 1, { format: 'csv' }, undefined, index)),
  );
  const rows = [{ id: 'a' }, { id: 'b', more: 1 }, { id: 'c' }];
  const staged = await Promise.all(threads.map((thread, index) => thread.stage(2, [rows[index]])));
  await threads[0].committer.commit({ checkpointId: 2, staged, receipt: undefined });
  expect((await partsOf(out)).map(({ file }) => String(file))).toEqual(['id\na\nc\n', 'id,more\nb,1\n']);
});

test('a spool that is gone stops the run, and the advice works', async () => {
  const out = tempFolder();
  const killed = await attempt(out, 1, HOURLY);
  const receipt = await killed.commit(2, rowsOf('a'));
  const pending = { checkpointId: 3, staged: [await killed.stage(3, rowsOf('b'))], receipt };
  for (const key of await leftoversOf(out)) fs.rmSync(path.join(out, key));
  expect((await failureOf(async () => killed.committer.commit(pending))).message).toMatch(
    /names .*spool, which is not there/,
  );
  const { message } = await failureOf(attempt(out, 3, HOURLY, receipt));
  fs.rmSync(/is gone.*to go on without them, remove (.*)\.$/.exec(message)![1], { recursive: true });
  await (await attempt(out, 4, {}, receipt)).commit(5, rowsOf('c'));
  expect(await idsIn(out)).toEqual(['c']);
});

test('fresh and rewound state are refused where the parts are in partitions', async () => {
  const [out, state, backup] = range(3).map(tempFolder);
  const options = { format: 'csv', gzip: true, partitionBy: ({ id }: Row) => ({ k: id }) } as const;
  await writeAll(rowsOf('a'), options, { out, state });
  fs.cpSync(state, backup, { recursive: true });
  await writeAll(rowsOf('a', 'b'), options, { out, state });
  expect((await failureOf(writeAll(rowsOf('a'), {}, { out }))).message).toMatch(
    /holds k=.*another state wrote/,
  );
  expect((await failureOf(writeAll(rowsOf('a', 'b'), options, { out, state: backup }))).message).toMatch(
    /holds k=b.*newer than this state/,
  );
  expect(await recordsOf(out)).toEqual(rowsOf('a', 'b'));
});

test.each([{}, { format: 'parquet', ...HOURLY }] as const)(
  'a pending value of version 1 is published under %o',
  async (options) => {
    const out = tempFolder();
    const part = {
      version: 1,
      staged: '.out-abcdef01-1-0_1.staged',
      published: 'out-abcdef01-000000000003_1.jsonl',
    };
    fs.writeFileSync(path.join(out, part.staged), '{"id":"a"}\n');
    const context = { ...contractContext(), id: 'out', stateId: STATE_ID, attempt: 4 };
    const committer = await files.write(out, options).openCommitter!(context);
    const receipt = await committer.commit({ checkpointId: 3, staged: [part], receipt: 2 });
    expect([receipt, fs.readdirSync(out)]).toEqual([3, [part.published]]);
    const next = await attempt(out, 4, options, receipt);
    await next.commit(5, rowsOf('b'));
    await next.committer.close!();
    expect(await idsIn(out)).toEqual(['a', 'b']);
  },
);

test.each([
  ['too many chunks', range(100_001).map(() => ({ folder: '', bytes: 1, partBytes: 1 }))],
  [
    'too much that is spent',
    [2 ** 31, 1].map((bytes) => ({ folder: `k=${bytes}/`, bytes, partBytes: bytes })),
  ],
])('open parts with %s are due early', (_, chunks) => {
  const layout = { format: 'jsonl', gzip: false, columns: undefined } as const;
  const spools = [{ name: 'spool', sinceMs: 0, untilMs: 0, chunks }];
  const staged = { version: 2, layout, frameBytes: 0, spools, atMs: 0, isLast: false } as const;
  expect(rollParts([], [staged], { bytes: 2 ** 31, ageMs: Infinity }, String).open).toEqual([]);
});
