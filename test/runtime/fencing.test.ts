import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { graphOf } from '../../src/api/job.ts';
import { defineJob } from '../../src/index.ts';
import { CheckpointLog } from '../../src/runtime/checkpoints/checkpoint-log.ts';
import { LocalStore } from '../../src/storage/local-store.ts';
import { startCli } from '../support/cli.ts';
import { tempFolder, until } from '../support/workspace.ts';
import {
  failureOf,
  manualSource,
  memorySink,
  passing,
  project,
  published,
  range,
  start,
} from '../support/engine.ts';

function quietJob(sink = memorySink<string>()) {
  const source = manualSource<string>();
  return { source, sink, job: defineJob('j', (job) => job.from('in', source).to('out', sink)) };
}

test('a second run fences the first, which publishes nothing more', async () => {
  const first = quietJob();
  const second = quietJob(first.sink);
  const { result, state } = start(first.job, { checkpointInterval: '1h' });
  first.source.push({ records: ['from the first'], position: 1 });
  await until('the first has staged', () => first.sink.written.length > 0);
  second.source.push({ records: ['from the second'], position: 1 }, 'end');
  await start(second.job, { state }).result;
  first.source.push('end');
  expect(await failureOf(result)).toMatchObject({ kind: 'fenced', message: expect.stringContaining(state) });
  expect(first.sink.published()).toEqual(['from the second']);
});

test('a run that was waiting to retry does not take the state back', async () => {
  const [first, second] = [quietJob(), quietJob()];
  const { result, state, log } = start(first.job, { checkpointInterval: '1h', retries: 100 });
  first.source.push(...range(100).map(() => passing()));
  await until('the first waits', () => log.lines.some((line) => line.includes('Retry 1')));
  const { stop } = start(second.job, { state });
  expect((await failureOf(result)).kind).toBe('fenced');
  await second.sink.checkpoints(2);
  expect(await stop()).toEqual({ status: 'stopped' });
});

/** Lets another run act just before this store's next create. */
class SleepyStore extends LocalStore {
  meanwhile: (() => Promise<unknown>) | undefined;
  created: boolean[] = [];

  override async create(key: string, bytes: Uint8Array) {
    const { meanwhile } = this;
    this.meanwhile = undefined;
    await meanwhile?.();
    this.created.push(await super.create(key, bytes));
    return this.created.at(-1)!;
  }
}

function twoLogs() {
  const folder = tempFolder();
  const graph = graphOf(quietJob().job);
  const store = new SleepyStore(folder);
  return {
    store,
    sleepy: new CheckpointLog(store, graph),
    other: new CheckpointLog(new LocalStore(folder), graph),
  };
}

const stateAt = (n: number) =>
  new Map([['in', { kind: 'source' as const, positions: new Map([['main', Uint8Array.of(n)]]) }]]);

test('a run that sleeps until its number is free again is still fenced', async () => {
  const { store, sleepy, other } = twoLogs();
  await sleepy.claim();
  store.meanwhile = async () => {
    await other.claim();
    for (const id of [3, 4]) await other.append(id, stateAt(id));
  };
  expect((await failureOf(sleepy.append(2, stateAt(0)))).kind).toBe('fenced');
  expect(store.created).toEqual([true, true]);
  await other.append(5, stateAt(5));
  expect((await store.list('checkpoints')).sort()).toEqual(['checkpoint-4', 'checkpoint-5']);
});

test('a new run whose number was used and freed meanwhile restores the newest checkpoint', async () => {
  const { store, sleepy, other } = twoLogs();
  await other.claim();
  store.meanwhile = async () => {
    for (const id of [2, 3, 4]) await other.append(id, stateAt(id));
  };
  expect(await sleepy.claim()).toMatchObject({ id: 5, nodes: stateAt(4) });
  expect(store.created).toEqual([true, true]);
  expect((await failureOf(other.append(5, stateAt(0)))).kind).toBe('fenced');
});

test('of runs that start together, exactly one can go on, and all agree on the state id', async () => {
  const store = new LocalStore(tempFolder());
  const logs = range(6).map(() => new CheckpointLog(store, graphOf(quietJob().job)));
  const claims = await Promise.all(logs.map((log) => log.claim()));
  const appends = await Promise.allSettled(logs.map((log, n) => log.append(claims[n].id + 1, stateAt(n))));
  expect(appends.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
  expect(new Set(claims.map(({ stateId }) => stateId)).size).toBe(1);
});

const COUNTER = `import { setTimeout } from 'node:timers/promises';
  import { defineJob, files } from 'tailrace';
  const counter = { open({ positions }) {
    let next = positions.get('main') ?? 0;
    return { read: async () => (await setTimeout(1), { records: [next++], position: next }) };
  } };
  export default defineJob('count', (job) => job.from('in', counter).to('out', files.write('out')));`;

test('processes that take over from running and from frozen ones publish every record once', async () => {
  const cwd = project({ 'job.mjs': COUNTER });
  const launch = () => startCli(['run', 'job.mjs', '--checkpoint-interval', '5ms'], { cwd });
  const parts = () =>
    fs.existsSync(path.join(cwd, 'out')) ? fs.readdirSync(path.join(cwd, 'out')).length : 0;
  const progress = async (command: ReturnType<typeof launch>) => {
    await command.logged(/Starting|Resuming/);
    const goal = parts() + 6;
    await command.waitFor('it has published', () => parts() >= goal);
  };
  let current = launch();
  await progress(current);
  for (const frozen of [false, true, false, true]) {
    if (frozen) current.child.kill('SIGSTOP');
    const next = launch();
    await progress(next);
    current.child.kill('SIGCONT');
    expect(await current.exit).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/error: .*run is fenced/),
    });
    current = next;
  }
  expect(await current.kill('SIGTERM')).toMatchObject({ code: 0 });
  const records = published(cwd, 'out');
  expect(records).toEqual(range(records.length));
});
