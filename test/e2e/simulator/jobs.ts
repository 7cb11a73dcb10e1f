import {
  defineJob,
  type Job,
  type JobBuilder,
  session,
  sliding,
  state,
  type Stream,
  tumbling,
} from '../../../src/index.ts';
import { Chance } from './chance.ts';
import type { Target } from './sinks.ts';
import { splitSource } from './source.ts';
import type { Thread } from './thread.ts';

// No record is late, and no job's set of output lines depends on how its inputs interleave.

interface Event {
  readonly id: string;
  readonly key: string;
  readonly time: number;
  readonly amount: number;
}

type Splits = Record<string, Event[]>;

/** A job with its input. */
export interface Workload {
  readonly shape: keyof typeof SHAPES;
  readonly events: Splits;
  readonly others: Splits;
  readonly isSinkParallel: boolean;
  readonly maxDrift: number | undefined;
}

const MAX_DELAY_MS = 5;
const keyOf = (event: Event) => event.key;
const add = (a: number, b: number) => a + b;
const total = { init: () => 0, add: (sum: number, event: Event) => sum + event.amount, merge: add };
const line = (result: object) => JSON.stringify(result);

/** Running totals in the order of event time. */
const balances = (events: Stream<Event>) =>
  events.keyBy(keyOf).process('balances', {
    state: { due: state.map<number, number>(), balance: state.reducing(add) },
    onRecord({ time, amount }, ctx) {
      ctx.state.due.set(time, (ctx.state.due.get(time) ?? 0) + amount);
      ctx.setTimer(time);
    },
    *onTimer({ time }, ctx) {
      ctx.state.balance.add(ctx.state.due.get(time)!);
      ctx.state.due.delete(time);
      yield { id: ctx.key, key: `shift ${time % 3}`, time, amount: ctx.state.balance.get()! };
    },
  });

/** Each gives the lines for one sink, or for two. */
const SHAPES = {
  timers: (events) => [balances(events).map(line)],
  tumbling: (events) => [events.keyBy(keyOf).window(tumbling(10)).aggregate('sums', total).map(line)],
  sessions: (events, others) => [
    events.union(others()).keyBy(keyOf).window(session(6)).aggregate('sums', total).map(line),
  ],
  twoShuffles(events) {
    const first = balances(events);
    return [first.keyBy(keyOf).window(sliding(20, 10)).aggregate('sums', total).map(line), first.map(line)];
  },
  broadcast: (events, others) => [
    events
      .keyBy(keyOf)
      .connect(others().broadcast({ wait: false }))
      .process('fees', {
        broadcastState: { fees: state.map<string, Event>() },
        onBroadcast: (fee, ctx) => ctx.broadcastState.fees.set(fee.id, fee),
        onRecord: ({ time }, ctx) => ctx.setTimer(time),
        *onTimer({ time }, ctx) {
          const fees = [...ctx.broadcastState.fees.entries()].filter(([, fee]) => fee.time <= time);
          yield line([ctx.key, time, fees.map(([id]) => id).sort()]);
        },
      }),
  ],
  // Each event must see every fee, since it waits for them.
  lookup: (events, others) => [
    events
      .keyBy(keyOf)
      .connect(others().broadcast())
      .process('lookup', {
        broadcastState: { fees: state.map<string, Event>() },
        onBroadcast: (fee, ctx) => ctx.broadcastState.fees.set(fee.id, fee),
        onRecord: ({ id }, ctx) => [line([id, ctx.broadcastState.fees.keys()])],
      }),
  ],
  rebalance(events) {
    const dealt = events.rebalance().map((event) => event);
    const numbered = dealt.process('numbers', {
      operatorState: { count: state.reducing(add) },
      *onRecord(_, { operatorState: { count } }) {
        count.add(1);
        yield `number ${count.get()}`;
      },
    });
    return [dealt.map(line), numbered];
  },
  processingTime: (events) => [
    events.keyBy(keyOf).process('held', {
      state: { held: state.map<string, number>() },
      onRecord({ id, amount }, ctx) {
        ctx.state.held.set(id, amount);
        ctx.setTimer(ctx.now + amount, 'processing');
      },
      onTimer(_, { state: { held } }) {
        const lines = [...held.entries()].map(line);
        held.clear();
        return lines;
      },
    }),
  ],
  join: (events, others) => [
    balances(events)
      .keyBy((balance) => balance.id)
      .connect(others().keyBy(keyOf))
      .intervalJoin('pairs', { from: -15, to: 15 })
      .map(line),
  ],
} satisfies Record<string, (events: Stream<Event>, others: () => Stream<Event>) => Stream<string>[]>;

export const SHAPE_NAMES = Object.keys(SHAPES) as Workload['shape'][];

export function workloadOf(number: number): Workload {
  const chance = new Chance(~number);
  const splitsOf = (prefix: string, count: number, records: number): Splits => {
    const split = (name: string): Event[] => {
      let newest = chance.between(10, 25);
      return Array.from({ length: chance.between(1, Math.ceil((2 * records) / count)) }, (_, index) => ({
        id: `${name}.${index}`,
        key: `key ${chance.between(1, 4)}`,
        time: (newest += chance.between(0, 7)) - chance.between(0, MAX_DELAY_MS),
        amount: chance.between(1, 60),
      }));
    };
    return Object.fromEntries(Array.from({ length: count }, (_, at) => [prefix + at, split(prefix + at)]));
  };
  return {
    shape: SHAPE_NAMES[number % SHAPE_NAMES.length],
    events: splitsOf('e', chance.between(2, 4), 12),
    others: splitsOf('o', chance.between(1, 2), 4),
    isSinkParallel: chance.oneIn(2),
    maxDrift: chance.oneIn(3) ? chance.between(1, 20) : undefined,
  };
}

/** Each thread defines the job for itself, as a real worker does. */
export function jobOf(workload: Workload, thread: Thread, target: Target): Job {
  // As in Flink, a record at a session's very end joins it only if it has not fired, so sessions wait 1 ms longer.
  const maxDelay = MAX_DELAY_MS + (workload.shape === 'sessions' ? 1 : 0);
  const from = (job: JobBuilder, id: 'events' | 'others') =>
    job.from(id, splitSource(thread, workload[id]), {
      time: ({ time }) => time,
      maxDelay,
      maxDrift: workload.maxDrift,
    });
  return defineJob(workload.shape, (job) => {
    const outputs = SHAPES[workload.shape](from(job, 'events'), () => from(job, 'others'));
    for (const [index, lines] of outputs.entries()) {
      if ((index === 0) === workload.isSinkParallel) lines.to('parallel', target.parallelSink(thread));
      else lines.to('single', target.singleSink(thread));
    }
  });
}
