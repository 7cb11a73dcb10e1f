import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import { jsonLines, project, published, range } from '../../support/engine.ts';
import { runCli, startCli } from '../../support/cli.ts';

/**
 * Numbers each user's events. Its source reads lines of in.jsonl as they come, so that a run lasts until it is
 * stopped. The arguments are pieces of code.
 */
export const countingJob = ({
  state = 'seen: state.value()',
  count = '(ctx.state.seen.set((ctx.state.seen.get() ?? 0) + 1), ctx.state.seen.get())',
  id = 'count',
  more = '',
} = {}) => `import fs from 'node:fs';
  import { setTimeout } from 'node:timers/promises';
  import { defineJob, files, state } from 'tailrace';
  const tail = { open({ positions, signal }) {
    let at = positions.get('main') ?? 0;
    return { async read() {
      const records = fs.readFileSync('in.jsonl', 'utf8').split('\\n').slice(at, -1).map((line) => JSON.parse(line));
      if (records.length === 0) await setTimeout(5);
      return { records, position: (at += records.length), caughtUp: true };
    } };
  } };
  export default defineJob('j', (job) => {
    const users = job.from('in', tail).keyBy((user) => user);
    users
      .process('${id}', { state: { ${state} }, onRecord: (user, ctx) => [user + ' ' + ${count}] })
      .to('out', files.write('out'));
    ${more}
  });`;

export const USERS = range(20).map((n) => `u${n}`);

/** What the job gives for these turns of all users, sorted. */
export const counted = (...turns: number[]) =>
  turns.flatMap((turn) => USERS.map((user) => `${user} ${turn}`)).sort();

export function countingProject(job = countingJob()) {
  const cwd = project({ 'job.mjs': job, 'in.jsonl': '' });
  return {
    cwd,
    edit: (text: string) => fs.writeFileSync(path.join(cwd, 'job.mjs'), text),
    feed: (users: unknown[] = USERS) => fs.appendFileSync(path.join(cwd, 'in.jsonl'), jsonLines(users)),
    output: (folder = 'out') => published(cwd, folder).sort(),
    cli: (args: string) => runCli(args.split(' '), { cwd }),
    start: (flags: string) => startCli(['run', 'job.mjs', ...flags.split(' ')], { cwd }),
    catchUp: (...flags: string[]) =>
      runCli(['run', 'job.mjs', '--until-caught-up', ...flags.flatMap((it) => it.split(' '))], { cwd }),
  };
}

export const failure = (message: RegExp) => ({ code: 1, stderr: expect.stringMatching(message) });

/** The same for a configuration error. */
export const refusal = (message: RegExp) => ({ ...failure(message), code: 2 });
