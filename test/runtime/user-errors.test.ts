import fs from 'node:fs';
import { expect, test } from 'vitest';
import { defineJob, type Stream } from '../../src/index.ts';
import { runCli } from '../support/cli.ts';
import { failureOf, listSource, memorySink, project, run } from '../support/engine.ts';

const failureIn = (step: (input: Stream<{ id: number }>) => Stream<unknown>) =>
  failureOf(
    run(
      defineJob('j', (job) =>
        step(job.from('in', listSource([{ id: 1 }, { id: 2 }, { id: 3 }]))).to('out', memorySink()),
      ),
    ),
  );

const throwing = (thrown: unknown) => (record: { id: number }) => {
  if (record.id === 2) throw thrown;
  return [record];
};

test.each(['map', 'filter', 'flatMap'] as const)(
  'an error in %s names the step and the record',
  async (name) => {
    const cause = new RangeError('no');
    const error = await failureIn((input) => input[name as 'map'](throwing(cause)));
    expect(error).toMatchObject({
      kind: 'user',
      message: `Step "${name}#1" failed on the record { id: 2 }: no`,
    });
    expect(error.cause).toBe(cause);
  },
);

test.each([
  ['text', ': text'],
  [undefined, ': undefined'],
  [{ reason: 'no' }, ": { reason: 'no' }"],
  [Object.create(null), ': [Object: null prototype] {}'],
])('a thrown %j is shown', async (thrown, ending) => {
  const { message } = await failureIn((input) => input.map(throwing(thrown)));
  expect(message).toBe(`Step "map#1" failed on the record { id: 2 }${ending}`);
});

test("a system error in a step's function is the user's, so that its stack is shown", async () => {
  expect((await failureIn((input) => input.map(() => fs.readFileSync('')))).kind).toBe('user');
});

test('a huge record is cut short', async () => {
  const { message } = await failureIn((input) =>
    input
      .map((record) => ({ ...record, text: 'x'.repeat(1e6), list: Array(1e4).fill('y'.repeat(50)) }))
      .map(throwing('no')),
  );
  expect(message).toMatch(/^Step "map#2" failed on the record \{ id: 2, .{0,500}: no$/s);
});

test('the command shows the stack, with the lines of job.ts and of what it imports', async () => {
  const cwd = project({
    'in.jsonl': '{"id":1}\n{"id":2}\n',
    'rules.ts': `export interface Row {
        id: number;
      }

      export function check(row: Row): Row {
        if (row.id === 2) throw new Error('bad \\x1b[2J row');
        return row;
      }`,
    'job.ts': `import { defineJob, files } from 'tailrace';
      import { check, type Row } from './rules.ts';
      type Unused = {
        a: 1;
      };
      export default defineJob('j', (job) => {
        job
          .from('in', files.read<Row>('in.jsonl'))
          .map((row) => check(row))
          .to('out', files.write('out'));
      });`,
  });
  // The second run takes the compiled files from the cache.
  for (let runs = 0; runs < 2; runs++) {
    const { code, stderr } = await runCli(['run', 'job.ts'], { cwd });
    expect(code).toBe(1);
    expect(stderr).toContain('error: Step "map#1" failed on the record { id: 2 }: bad \\x1b[2J row');
    expect(stderr).toMatch(/at .*rules\.ts:6:\d+.*\n\s+at .*job\.ts:9:\d+/);
  }
});

test.each([
  ['job.ts', 'type A = 1;\n\nthrow new Error("no key");', /Loading job\.ts: no key[^]*job\.ts:3:/],
  ['job.ts', 'type A = 1;\n\nconst = 1;', /Loading job\.ts: [^]*job\.ts:3:/],
  ['job.mjs', '\n\nthrow new Error("no key");', /Loading job\.mjs: no key[^]*job\.mjs:3:/],
  ...['job.ts', 'job.mjs'].map((name) => [
    name,
    "import { tumbling } from 'tailrace';\n\ntumbling('soon');",
    /^error: Loading job\.\w+:3: .*"soon"/,
  ]),
  ['job.mjs', '\n\nconst = 1;', /Loading job\.mjs:3: /],
])('an error while %s loads names its line: %j', async (name, source, message) => {
  const { code, stderr } = await runCli(['run', name], { cwd: project({ [name]: source }) });
  expect(code).toBe(2);
  expect(stderr).toMatch(message);
});
