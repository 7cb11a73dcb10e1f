import { defineJob, type JobBuilder, type KeyedStream, type Source, type Stream } from '../../src/index.ts';
import { testJob, type TestOptions } from '../../src/testing/index.ts';
import { listSource, memorySink } from '../support/engine.ts';

export type Event = { user: string; at: number; n: number };
export const event = (user: string, at: number, n = 1): Event => ({ user, at, n });

type TimeOptions = Partial<Parameters<JobBuilder['from']>[2]>;
export type Build = (
  byUser: KeyedStream<string, Event>,
  events: Stream<Event>,
  job: JobBuilder,
) => Stream<unknown>;

export const none = <T>(): Source<T> => listSource<T>([]);

/** A job from the source `in` to the sink `out`. */
export function jobOf(
  build: Build,
  time: TimeOptions = {},
  source: Source<Event> = none(),
  sink = memorySink(),
) {
  return defineJob('j', (job) => {
    const events = job.from('in', source, { ...time, time: (e) => e.at });
    build(
      events.keyBy((e) => e.user),
      events,
      job,
    ).to('out', sink);
  });
}

export const testOf = (build: Build, time?: TimeOptions, options?: TestOptions) =>
  testJob(jobOf(build, time), options);

/** The output for some events and then the end of input. */
export async function outputOf(build: Build, events: Event[], time?: TimeOptions) {
  const t = await testOf(build, time);
  await t.feed('in', events);
  await t.end();
  return t.output('out');
}
