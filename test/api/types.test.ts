import { expect, test } from 'vitest';
import { project, typeErrors } from '../support/engine.ts';

const FIXTURE = `import { defineJob, files, runJob, type Sink, type Source, type Stream } from 'tailrace';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
const holds = <Expected>() => <Actual>(_: Stream<Actual>) => null as unknown as Same<Actual, Expected>;

type Login = { kind: 'login'; city: string };
type Event = Login | { kind: 'pay'; cents: number };
declare const numbers: Source<number, { offset: bigint }>;
declare const texts: Sink<string, string[], number>;

const job = defineJob('typed', (job) => {
  const events = job.from('events', files.read<Event>('in'));
  const logins = events.filter((e) => e.kind === 'login');
  const checks: true[] = [
    holds<Event>()(events),
    holds<unknown>()(job.from('any', files.read('in'))),
    holds<number>()(job.from('numbers', numbers)),
    holds<string>()(job.from('inline', { open: () => ({ read: () => ({ records: ['a'], position: 1 }) }) })),
    holds<Login>()(logins),
    holds<Event>()(events.filter((e) => e.kind.length)),
    holds<Event>()(events.filter({ open() {}, filter: (e) => e.kind.length })),
    holds<string>()(logins.map((e) => e.city)),
    holds<number>()(logins.map({ async open() {}, map: (e) => e.city.length })),
    holds<string>()(logins.flatMap((e) => e.city.split(' '))),
    holds<number>()(logins.flatMap(function* (e) { yield e.city.length; })),
    holds<Login | number | string>()(logins.union(logins.map(() => Math.PI * 2), logins.map((e) => e.city))),
  ];
  logins.to('a', files.write('out'));
  logins.map((e) => e.city).to('b', texts);
  logins.to('c', { openWriter: () => ({ write: (records) => void records[0].city }) });
  // @ts-expect-error: only a login has a city
  events.map((e) => e.city);
  // @ts-expect-error: this sink takes text
  logins.to('d', texts);
  // @ts-expect-error: nor does it take null
  logins.map((e) => e.city || null).to('e', texts);
  // @ts-expect-error: not iterable
  logins.flatMap((e) => e.city.length);
  // @ts-expect-error: a batch needs a position
  job.from('bad', { open: () => ({ read: () => ({ records: [1] }) }) });
});

const status: 'finished' | 'stopped' = (await runJob(job, { checkpointInterval: '1s' })).status;
// @ts-expect-error: no such option
await runJob(job, { threads: 2 });
`;

test('record types are inferred along a job, and mismatches do not compile', async () => {
  expect(await typeErrors(project({ 'job.ts': FIXTURE }), ['job.ts'])).toBe('');
});
