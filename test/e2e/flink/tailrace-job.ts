// Builds the job of a case with Tailrace's public API. The program in java/ does the same with Flink's.
import { setImmediate } from 'node:timers/promises';
import {
  countWindow,
  customWindows,
  defineJob,
  evictors,
  files,
  globalWindow,
  type Job,
  type KeyedContext,
  type KeyedStream,
  session,
  sideOutput,
  sliding,
  state,
  type Stream,
  type Trigger,
  triggers,
  tumbling,
} from '../../../src/index.ts';
import { type Assigner, type Case, type Event, isJoin } from './cases.ts';
import type { JoinStep, Key, ProcessStep, TriggerSpec, WindowStep } from './cases.ts';

/** What a step behind the one under test saw. */
export interface Seen {
  record: Record<string, unknown>;
  time: number;
  /** As text, since JSON has no infinity. */
  watermark: string;
}

type Keyed = KeyedStream<Key, Event>;
/** By the name of their sink. */
type Outputs = Record<string, Stream<object>>;
type Result = { key: Key; start?: number; end?: number; value: string | number };

/** Its sources are named after `Event.input`, and each sink in `outputs` gets `Seen` records. */
export function jobOf({ step, maxDelay, through }: Case): { job: Job; outputs: string[] } {
  let outputs: Outputs = {};
  const job = defineJob('case', (job) => {
    const time = { time: (e: Event) => e.time, maxDelay };
    function input(name: Event['input']) {
      const source = files.read<Event>('unused.jsonl');
      const events =
        through === 'assignTime'
          ? job.from(name, source).assignTime('times', time)
          : job.from(name, source, time);
      const delayed = (e: Event) => (e.gap > 7 ? setImmediate(e) : e);
      return (through === 'unordered' ? events.mapAsync(delayed, { order: 'none' }) : events).keyBy(
        (e) => e.key,
        { mixed: true },
      );
    }
    const left = input('left');
    if (isJoin(step)) outputs = { main: join(left, input('right'), step) };
    else if (step.kind === 'window') outputs = window(left, step, 'step');
    else if (step.kind === 'process') outputs = reminders(left, step);
    else outputs = { main: left.reduce('step', combine).map(({ key, name }) => ({ key, value: name })) };
    for (const [name, stream] of Object.entries(outputs)) observe(name, stream);
  });
  return { job, outputs: Object.keys(outputs) };
}

/** It has no key, so it stays in the lane of the step before it and sees that one's watermark. */
function observe(name: string, stream: Stream<object>) {
  stream
    .process(`behind-${name}`, {
      onRecord: (record, { time, watermark }) => [{ record, time, watermark: String(watermark) }],
    })
    .to(name, files.write('unused'));
}

const joinNames = (first: string, second: string) => `${first} ${second}`.trim();
const namesOf = (events: Iterable<Event>) => Array.from(events, (e) => e.name).join(' ');
const arranged = (names: string, sorted: boolean) => (sorted ? names.split(' ').sort().join(' ') : names);
const combine = (first: Event, second: Event) => ({ ...first, name: joinNames(first.name, second.name) });

/** It changes its accumulator in place, which a restore and shared panes both have to allow for. */
const mean = {
  init: () => ({ sum: 0, count: 0 }),
  add: (total: Total, e: Event) => mean.merge(total, { sum: e.value, count: 1 }),
  merge: (total: Total, other: Total) =>
    Object.assign(total, { sum: total.sum + other.sum, count: total.count + other.count }),
  result: ({ sum, count }: Total) => sum / count,
};
type Total = { sum: number; count: number };

function window(events: Keyed, step: WindowStep, id: string): Outputs {
  const { allowedLateness, trigger, evictor } = step;
  const windows = events.window(assignerOf(step.assigner), {
    allowedLateness,
    trigger: trigger && triggerOf(trigger),
    evictor: evictor && evictors[evictor.kind](evictor.keep, { after: evictor.after }),
  });
  const { results, late } = evaluate(windows, step, id);
  const lateNames = late.map(({ name }) => ({ name }));
  if (!step.next) return { main: results, late: lateNames };
  const together = results
    .map(({ key, start, value }) => ({ name: `${JSON.stringify(key)}@${start}`, value }) as Event)
    .keyBy<Key>(() => 0);
  return { ...window(together, step.next, 'next'), 'first-late': lateNames };
}

function evaluate(
  windows: ReturnType<Keyed['window']>,
  { function: kind, sorted }: WindowStep,
  id: string,
): { results: Stream<Result>; late: Stream<Event> } {
  const withLate = <T>(results: Stream<T> & { late: Stream<Event> }) => ({ results, late: results.late });
  const names = {
    init: () => '',
    add: (all: string, e: Event) => joinNames(all, e.name),
    result: (all: string) => arranged(all, sorted),
  };
  switch (kind) {
    case 'aggregate':
      return withLate(windows.aggregate(id, names));
    case 'aggregate-with-merge':
      return withLate(windows.aggregate(id, { ...names, merge: joinNames }));
    case 'own-mean':
      return withLate(windows.aggregate(id, mean));
    case 'reduce': {
      const reduced = windows.reduce(id, combine);
      return {
        results: reduced.map((result) => ({ ...result, value: arranged(result.value.name, sorted) })),
        late: reduced.late,
      };
    }
    case 'process':
      return withLate(
        windows.process(id, (records, window) => [
          {
            key: window.key,
            ...('start' in window && { start: window.start, end: window.end }),
            value: `${arranged(namesOf(records), sorted)} at ${window.watermark}`,
          },
        ]),
      );
    case 'count':
      return withLate(windows.count(id));
    default:
      return withLate(windows[kind](id, (e) => e.value));
  }
}

function assignerOf<T>(spec: Assigner) {
  switch (spec.kind) {
    case 'tumbling':
      return tumbling(spec.size, { offset: spec.offset });
    case 'sliding':
      return sliding(spec.size, spec.slide, { offset: spec.offset });
    case 'session':
      return session(spec.gap);
    case 'dynamic-session':
      return session((e: T) => (e as Event).gap);
    case 'count':
      return countWindow(spec.size, spec.slide);
    case 'global':
      return globalWindow();
    case 'cumulative':
      return customWindows('cumulative', function* (e: T, time) {
        const size = spec.step * spec.steps;
        const start = Math.floor(time / size) * size;
        for (let end = start + size; end > time && (e as Event).value >= 0; end -= spec.step)
          yield { start, end };
      });
  }
}

function triggerOf(spec: TriggerSpec): Trigger<Event> {
  switch (spec.kind) {
    case 'time':
      return triggers.time();
    case 'count':
      return triggers.count(spec.count);
    case 'continuous':
      return triggers.continuous(spec.interval);
    case 'delta':
      return triggers.delta(spec.threshold, (last: Event, e: Event) => e.value - last.value);
    case 'weight':
      return weightTrigger(spec.limit, spec.delay);
    case 'purging':
      return triggers.purging(triggerOf(spec.of));
  }
}

/** Of no use but to do all that a trigger can: keep and merge state, set and delete timers, and give each answer. */
function weightTrigger(limit: number, delay: number): Trigger<Event, number> {
  return {
    onRecord(e, ctx) {
      if (e.value === 0) return 'purge';
      if (e.value > 0) ctx.setTimer(ctx.time + delay);
      else ctx.deleteTimer(ctx.time + delay - 1);
      ctx.state = (ctx.state ?? 0) + Math.abs(e.value);
      if (ctx.state < limit) return undefined;
      ctx.state = undefined;
      return 'fire-and-purge';
    },
    onTimer(timer, ctx) {
      if (ctx.state === undefined) return undefined;
      if (ctx.state % 2 === 1) {
        ctx.state += 1;
        ctx.setTimer(timer.time + 2);
      }
      return 'fire';
    },
    merge: (a, b) => a + b,
    onMerge: (ctx) => ctx.setTimer(ctx.end - 2),
  };
}

/** Uses every kind of state and shows it in each result. Timers are set, set again, deleted, and set by timers. */
function reminders(events: Keyed, { grain, delay, repeatAfter }: ProcessStep): Outputs {
  const states = {
    pending: state.value<number>(),
    names: state.list<string>(),
    lastByGap: state.map<number, string>(),
    sum: state.reducing<number>((a, b) => a + b),
    mean: state.aggregating(mean),
  };
  const describe = ({
    key,
    time,
    watermark,
    state: { pending, names, lastByGap, sum, mean },
  }: Omit<KeyedContext<Key, typeof states>, 'emit'>) => ({
    key,
    time,
    watermark: String(watermark),
    pending: pending.get() ?? null,
    names: [...names.get()],
    lastByGap: Object.fromEntries(lastByGap.entries()),
    sum: sum.get() ?? null,
    mean: mean.get() ?? null,
  });
  const main = events.process('step', {
    state: states,
    outputs: { side: sideOutput<object>() },
    onRecord(e, ctx) {
      const { pending, names, lastByGap, sum, mean } = ctx.state;
      names.add(e.name);
      sum.add(e.value);
      mean.add(e);
      if (e.value >= 0) {
        const due = Math.floor(ctx.time / grain) * grain + delay;
        ctx.setTimer(due);
        pending.set(due);
        lastByGap.set(e.gap, e.name);
      } else {
        const due = pending.get();
        if (due !== undefined) ctx.deleteTimer(due);
        pending.clear();
        lastByGap.delete(e.gap);
        ctx.emit('side', { key: ctx.key, name: e.name });
      }
      return [describe(ctx)];
    },
    onTimer({ time }, ctx) {
      const { pending, names, lastByGap, sum, mean } = ctx.state;
      const before = describe(ctx);
      if (pending.get() === time) pending.clear();
      if (sum.get() === undefined) {
        mean.clear();
        lastByGap.clear();
        ctx.emit('side', { key: ctx.key, timer: time });
      } else {
        ctx.setTimer(time + repeatAfter);
        names.clear();
        sum.clear();
      }
      return [before];
    },
  });
  return { main, side: main.outputs.side };
}

function join(left: Keyed, right: Keyed, step: JoinStep): Stream<object> {
  const both = left.connect(right);
  const named = (pair: { left: Event; right: Event }) => ({
    ...pair,
    left: pair.left.name,
    right: pair.right.name,
  });
  if (step.kind === 'interval-join') {
    const { from, to, fromExclusive, toExclusive } = step;
    return both.intervalJoin('step', { from, to, fromExclusive, toExclusive }).map(named);
  }
  const windows = both.window(assignerOf(step.assigner));
  if (step.kind === 'window-join') return windows.join('step').map(named);
  return windows.coGroup('step').map((group) => ({
    ...group,
    left: arranged(namesOf(group.left), step.sorted),
    right: arranged(namesOf(group.right), step.sorted),
  }));
}
