import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineJob, files } from '../../../src/index.ts';
import { laneOfGroup, MAX_LANES, Plan } from '../../../src/runtime/plan.ts';
import { graphOf } from '../../../src/api/job.ts';
import { keyGroup, keyId } from '../../../src/state/keys.ts';
import {
  failureOf,
  jsonLines,
  listSource,
  memorySink,
  project,
  published,
  range,
  run,
} from '../../support/engine.ts';
import { MEASURING, peakMbOf, metFault, runCli, startCli } from '../../support/cli.ts';
import { dice, scaled, seeded } from '../../support/scale.ts';
import { slowTest } from '../../support/slow-test.ts';
import { counted, countingJob, countingProject, failure, refusal, USERS } from './harness.ts';

const jobOf = (body: string) => `import fs from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  import { threadId } from 'node:worker_threads';
  import { defineJob, files, state, tumbling } from 'tailrace';
  export default defineJob('j', (job) => { ${body} });`;
const runAt = (cwd: string, threads: number, env?: Record<string, string>) =>
  runCli(['run', 'job.mjs', '--parallelism', String(threads)], { cwd, env });
const sorted = (cwd: string, folder = 'out') =>
  published(cwd, folder)
    .map((it) => JSON.stringify(it))
    .sort();

test('every key belongs to the one lane that has its group', () => {
  const job = defineJob('j', (job) =>
    job
      .from('in', listSource([1]))
      .keyBy((n) => n)
      .reduce('r', (a) => a)
      .to('out', memorySink()),
  );
  const extremes = fc.constantFrom<unknown>(
    -(2 ** 31),
    2 ** 31,
    -(2n ** 63n),
    -0,
    -Infinity,
    Number.MIN_SAFE_INTEGER,
    '',
  );
  const keys = fc.oneof(extremes, fc.integer(), fc.string(), fc.bigInt(), fc.array(fc.integer()));
  const property = fc.property(keys, fc.integer({ min: 1, max: MAX_LANES }), (key, lanes) => {
    const [plan, group] = [new Plan(graphOf(job), lanes), keyGroup(keyId(key))];
    const owners = range(lanes).filter(
      (lane) => plan.groupsOf('r', lane)[0] <= group && group < plan.groupsOf('r', lane)[1],
    );
    expect(owners).toEqual([laneOfGroup(group, lanes)]);
  });
  fc.assert(property, seeded(500));
});

test.each([1, 3])(
  'files, keys and turns are spread over %i threads, each with its own steps',
  async (threads) => {
    const cwd = project({
      ...Object.fromEntries(range(3).map((n) => [`in/${n}.jsonl`, jsonLines(range(30))])),
      'job.mjs':
        jobOf(`const where = { open({ instance }) { this.at = instance.index + '/' + instance.count; }, map() { return [threadId, this.at]; } };
      const numbers = job.from('in', files.read('in/*.jsonl'));
      numbers.map({ ...where }).to('a', files.write('read'));
      numbers.keyBy((n) => n).process('p', { onRecord: (n) => [[n, threadId]] }).to('b', files.write('keyed'));
      job.from('one', files.read('in/0.jsonl')).rebalance().map(() => threadId).to('c', files.write('dealt'));`),
    });
    expect(await runAt(cwd, threads)).toMatchObject({ code: 0 });
    expect([...new Set(sorted(cwd, 'read'))]).toEqual(range(threads).map((n) => `[${n},"${n}/${threads}"]`));
    expect(new Set(sorted(cwd, 'keyed')).size).toBe(30);
    expect(new Set(published(cwd, 'keyed').map((it) => (it as number[])[1])).size).toBe(threads);
    expect(sorted(cwd, 'dealt')).toEqual(
      range(30)
        .map((n) => String(n % threads))
        .sort(),
    );
  },
);

slowTest(
  'kill -9 anywhere, with another parallelism and backend each time, gives what one thread gives',
  async () => {
    const events = (file: number) => range(1500).map((n) => ({ key: (n * 7 + file) % 50, at: n * 10 }));
    const inputs = {
      ...Object.fromEntries(range(4).map((n) => [`in/${n}.jsonl`, jsonLines(events(n))])),
      'job.mjs': jobOf(`const keyed = job.from('in', files.read('in/*.jsonl'), { time: (e) => e.at })
        .mapAsync((e) => (process.env.SLOW ? setTimeout(5, e) : e), { concurrency: 4 }).keyBy((e) => e.key);
      keyed.window(tumbling('1s')).count('windows').to('a', files.write('windows'));
      keyed.process('timers', {
        state: { seen: state.map() },
        onRecord(e, ctx) {
          const end = Math.ceil((e.at + 1) / 700) * 700;
          ctx.state.seen.set(end, (ctx.state.seen.get(end) ?? 0) + 1);
          ctx.setTimer(end);
        },
        onTimer: ({ time }, ctx) => [[ctx.key, time, ctx.state.seen.get(time)]],
      }).to('b', files.write('timers'));`),
    };
    const calm = project(inputs);
    await runAt(calm, 1);
    expect(sorted(calm, 'windows')).toHaveLength(750);
    const roll = dice();
    let kills = 0;
    for (let round = 0; round < scaled(1, 10); round++) {
      const cwd = project(inputs);
      for (let turn = 0; turn < scaled(6, 10); turn++) {
        const flags = ['--parallelism', String(1 + roll(4)), '--state-backend', ['heap', 'disk'][roll(2)]];
        const ended = await runCli(['run', 'job.mjs', '--checkpoint-interval', '20ms', ...flags], {
          cwd,
          env: { SLOW: '1' },
          fault: { action: 'kill', at: 20 + roll(100) },
        });
        if (metFault(ended)) kills++;
      }
      expect(await runAt(cwd, 3)).toMatchObject({ code: 0 });
      for (const folder of ['windows', 'timers']) expect(sorted(cwd, folder)).toEqual(sorted(calm, folder));
    }
    expect(kills).toBeGreaterThan(scaled(3, 50));
  },
  scaled(120_000, 1_200_000),
);

test.each([
  ['exits', 'process.exit(3)', /Worker \d has died: it exited with code 3/],
  [
    'throws outside a step',
    "setImmediate(() => { throw new Error('stray'); })",
    /Worker \d has died: stray\.\n.*job\.mjs:\d+/,
  ],
])('a worker that %s restarts the job from its checkpoint', async (_how, death, message) => {
  const source = countingJob().replace(
    'onRecord: (user, ctx) => [',
    `onRecord: (user, ctx) => [(threadId > 0 && fs.existsSync('die') && (fs.rmSync('die', { force: true }), ${death}), '') + `,
  );
  const job = countingProject(`import { threadId } from 'node:worker_threads';\n${source}`);
  job.feed();
  const running = job.start('--parallelism 3 --checkpoint-interval 20ms');
  await running.waitFor('the first turn is published', () => job.output().length === USERS.length);
  fs.writeFileSync(path.join(job.cwd, 'die'), '');
  job.feed();
  await running.logged(/Resuming/);
  await running.waitFor('the second turn is published', () => job.output().length >= 2 * USERS.length);
  expect(await running.kill('SIGTERM')).toMatchObject({ code: 0, stderr: expect.stringMatching(message) });
  expect(job.output()).toEqual(counted(1, 2));
});

test.each([
  [
    "an error in a worker's step",
    `.process('p', { onRecord() { if (threadId) throw new RangeError('no'); } })`,
    failure(/Step "p" failed on the record \d+: no\n.*job\.mjs:\d+/s),
  ],
  [
    'a record that cannot cross',
    `.process('p', { onRecord: () => [{ f() {} }] }).rebalance()`,
    refusal(/record\.f.*cannot be sent to another thread/),
  ],
  [
    'a graph that differs by thread',
    `.reduce('r' + threadId, (a) => a)`,
    refusal(/A worker has loaded another graph/),
  ],
])('%s is named, and publishes nothing', async (_what, steps, ending) => {
  const cwd = project({
    'in.jsonl': jsonLines(range(50)),
    'job.mjs': jobOf(
      `job.from('in', files.read('in.jsonl')).keyBy((n) => n)${steps}.to('out', files.write('out'));`,
    ),
  });
  expect(await runAt(cwd, 2)).toMatchObject(ending);
  expect(published(cwd, 'out')).toEqual([]);
});

test('what cannot run in parallel is refused with its remedy', async () => {
  const job = defineJob('j', (job) => job.from('in', files.read('in.jsonl')).to('out', memorySink()));
  expect((await failureOf(run(job, { parallelism: 2 }))).message).toMatch(/module: new URL/);
  expect((await failureOf(run(job, { parallelism: 129 }))).message).toMatch(/from 1 to 128/);
  const changes = { ...listSource([1]), ordered: true };
  const reordering = () =>
    defineJob('j', (job) =>
      job
        .from('in', changes)
        .map((n) => n)
        .rebalance()
        .to('out', memorySink()),
    );
  expect((await failureOf(reordering)).message).toMatch(/would reorder the changes of "in"/);
});

slowTest(
  'a sink far slower than its source leaves memory flat, and checkpoints complete',
  async () => {
    // The source has no end and never waits. The sink takes a millisecond for each 20 records.
    const cwd = project({
      'job.mjs': jobOf(`let [read, written] = [0, 0];
      const source = { open: () => ({ read: () => ({ records: Array.from({ length: 500 }, () => ({ n: read++, text: 'x'.repeat(200) })), position: read }) }) };
      job.from('in', source).keyBy((r) => r.n % 1000).process('p', { onRecord: (r) => [r] }).to('out', {
        openWriter: () => ({ write: (records) => setTimeout((written += records.length, records.length / 20)), prepare: () => [read, written] }),
        openCommitter: () => ({ commit: () => console.log(JSON.stringify({ ahead: read - written, written })) }),
      });`),
    });
    async function until(records: number) {
      const running = startCli(
        ['run', 'job.mjs', '--parallelism', '3', '--checkpoint-interval', '100ms', '--state', `s${records}`],
        { cwd, env: MEASURING },
      );
      const commits = () =>
        running.output.stdout
          .split('\n')
          .slice(0, -1)
          .map((line) => JSON.parse(line));
      for (let seen = 0; !(commits().at(-1)?.written >= records); seen = commits().length)
        await running.waitFor('a checkpoint completes', () => commits().length > seen);
      const { stderr } = await running.kill('SIGTERM');
      return {
        peakMb: peakMbOf(stderr),
        checkpoints: commits().length,
        ahead: Math.max(...commits().map(({ ahead }) => ahead)),
      };
    }
    const [short, long] = [await until(scaled(30_000, 300_000)), await until(scaled(120_000, 3_000_000))];
    console.log({ short, long });
    expect(long.checkpoints).toBeGreaterThan(short.checkpoints);
    expect(long.ahead).toBeLessThan(30_000);
    expect(long.peakMb).toBeLessThan(short.peakMb + 100);
  },
  scaled(120_000, 600_000),
);

test('a worker has the arguments of its process, and all that it prints comes out', async () => {
  const cwd = project({
    'in.jsonl': '1',
    'job.mjs': jobOf(`const close = () => { for (let n = 0; n < 5; n++) console.log(process.argv[2]); };
      job.from('in', files.read('in.jsonl')).map({ map: (n) => n, close }).to('out', files.write('out'));`),
  });
  expect((await runAt(cwd, 2)).stdout).toBe('run\n'.repeat(10));
});
