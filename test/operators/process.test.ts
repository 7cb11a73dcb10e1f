import { expect, test } from 'vitest';
import { defineJob, sideOutput, state, tumbling } from '../../src/index.ts';
import { BATCH_RECORDS } from '../../src/operators/batch.ts';
import { testJob } from '../../src/testing/index.ts';
import { listSource, manualSource, memorySink, range, run, start } from '../support/engine.ts';
import { until } from '../support/workspace.ts';
import { type Build, type Event, event, jobOf, none, outputOf, testOf } from './harness.ts';

test('a rolling reduce emits each new value, and leaves the input alone', async () => {
  const events = [event('a', 0, 1), event('b', 0, 10), event('a', 0, 2), event('a', 0, 3)];
  const sink = memorySink<Event>();
  await run(
    jobOf(
      (byUser) => byUser.reduce('r', (sum, e) => ((sum.n += e.n), sum)),
      {},
      listSource(events, 10),
      sink as never,
    ),
  );
  expect(sink.published().map(({ n }) => n)).toEqual([1, 10, 3, 6]);
  expect(events.map(({ n }) => n)).toEqual([1, 10, 2, 3]);
});

test('1 and 1n are one key; tuples are equal by their parts', async () => {
  const keys = [1, 1n, '1', [1], [1n], [1, 'a'], true, -0, 0];
  const output = await outputOf(
    (_, events) =>
      events
        .keyBy((e) => keys[e.n])
        .process('p', {
          state: { seen: state.value({ init: () => 0 }) },
          onRecord: (_, { state }) => (state.seen.set(state.seen.get() + 1), [state.seen.get()]),
        }),
    range(keys.length).map((n) => event('', 0, n)),
  );
  expect(output).toEqual([1, 2, 1, 1, 2, 1, 1, 1, 2]);
});

/** Sets a timer at `n`, or deletes the one at `-n`. */
const timers =
  (clock: 'event' | 'processing'): Build =>
  (byUser) =>
    byUser.process('p', {
      onRecord: (e, ctx) => (e.n > 0 ? ctx.setTimer(e.n, clock) : ctx.deleteTimer(-e.n, clock)),
      onTimer: (timer, ctx) => [`${ctx.key} ${timer.clock} ${timer.time}`],
    });

test.each(['event', 'processing'] as const)(
  "deleting one key's %s-time timer leaves another's at the same time alone",
  async (clock) => {
    const t = await testOf(timers(clock));
    await t.feed('in', [
      event('a', 0, 50),
      event('b', 0, 50),
      event('b', 0, 50),
      event('c', 0, 50),
      event('a', 0, 60),
    ]);
    await t.restart();
    await t.feed('in', [event('a', 0, -50), event('d', 0, -50)]);
    await t.restart();
    const moveTo = (time: number) => (clock === 'event' ? t.watermark('in', time) : t.advance(time - t.now));
    await moveTo(49);
    expect(t.output('out')).toEqual([]);
    await moveTo(50);
    expect(t.output('out')).toEqual([`b ${clock} 50`, `c ${clock} 50`]);
    expect(t.entries('p')).toEqual([{ name: `${clock}-time timers`, key: 'a', due: 60 }]);
  },
);

test('a processing-time timer fires on the real clock while the input is quiet', async () => {
  const [source, sink] = [manualSource<Event>(), memorySink()];
  const build: Build = (byUser) =>
    byUser.process('p', {
      onRecord: (_, ctx) => ctx.setTimer(ctx.now + 20, 'processing'),
      onTimer: ({ time }, { now }) => [now >= time],
    });
  // No checkpoint comes to wake the job.
  start(jobOf(build, {}, source, sink), { checkpointInterval: '1h' });
  source.push({ records: [event('a', 0)], position: 1 });
  await until('the timer has fired', () => sink.written.length > 0);
  expect(sink.written).toEqual([true]);
});

test('the end of input fires processing-time timers once, and expires nothing', async () => {
  const t = await testOf((byUser) =>
    byUser.process('p', {
      state: { kept: state.value<number>({ ttl: 10 }) },
      onRecord: (e, ctx) => (ctx.state.kept.set(e.n), ctx.setTimer(100, 'processing')),
      onTimer: ({ time }, ctx) => (
        ctx.setTimer(time + 100, 'processing'),
        [[time, ctx.state.kept.get(), ctx.watermark]]
      ),
    }),
  );
  await t.feed('in', [event('a', 0, 7)]);
  await t.end();
  expect(t.output('out')).toEqual([[100, 7, Infinity]]);
  expect(t.entries('p')).toEqual([{ name: 'state.kept', key: 'a', value: 7, due: 10 }]);
});

test('event-time timers that never stop are an error at the end of input, not a hang', async () => {
  const endless: Build = (byUser) =>
    byUser.process('p', {
      onRecord: (_, ctx) => ctx.setTimer(1),
      onTimer: ({ time }, ctx) => ctx.setTimer(time + 1),
    });
  await expect(outputOf(endless, [event('a', 0)])).rejects.toThrow(
    /never finish. Set none when ctx.watermark is Infinity/,
  );
});

test('output has the time of its record or timer, and that of a processing-time timer is never late', async () => {
  const t = await testOf((byUser) =>
    byUser
      .process('p', {
        onRecord: (e, ctx) => (ctx.setTimer(e.n), ctx.setTimer(5, 'processing'), ['record']),
        onTimer: ({ clock }) => [clock],
      })
      .keyBy((name) => name)
      .window(tumbling(10))
      .count('w')
      .map(({ key, start }) => `${key} ${start}`),
  );
  await t.feed('in', [event('a', 3, 25)]);
  await t.watermark('in', 49);
  await t.advance(5);
  await t.end();
  expect(t.output('out')).toEqual(['record 0', 'event 20', 'processing 50']);
});

test('a step with side outputs needs no main one, and no keys or event time', async () => {
  const t = await testJob(
    defineJob('j', (job) => {
      const { outputs } = job.from('in', none<number>()).process('split', {
        outputs: { even: sideOutput<number>(), odd: sideOutput<string>() },
        onRecord: (n, ctx) => (n < 0 ? [n] : n % 2 ? ctx.emit('odd', `${n}`) : ctx.emit('even', n)),
      });
      outputs.even.to('even', memorySink());
      outputs.odd.to('odd', memorySink());
    }),
  );
  await t.feed('in', [1, 2, 3]);
  expect([t.output('even'), t.output('odd')]).toEqual([[2], ['1', '3']]);
  await expect(t.feed('in', [-1])).rejects.toThrow('its main output leads to no sink');
});

test('rules without event time hold no watermark back, and only onBroadcast may change them', async () => {
  const t = await testOf((byUser, _, job) =>
    byUser
      .connect(job.from('limits', none<number>()).broadcast())
      .process('p', {
        broadcastState: { rules: state.map<'limit', number>() },
        onRecord(e, { broadcastState: { rules } }) {
          if (e.n < 0) Reflect.get(rules, 'clear').call(rules);
          return e.n > rules.get('limit')! ? [e] : [];
        },
        onBroadcast: (limit, ctx) => ctx.broadcastState.rules.set('limit', limit),
      })
      .keyBy((e) => e.user)
      .window(tumbling(10))
      .sum('w', (e) => e.n),
  );
  await t.feed('limits', [5]);
  await t.restart();
  await t.feed('in', [event('a', 1, 5), event('a', 2, 6), event('b', 10, 0)]);
  expect(t.output('out')).toEqual([{ key: 'a', start: 0, end: 10, value: 6 }]);
  expect(t.state('p')).toEqual({ rules: new Map([['limit', 5]]) });
  await expect(t.feed('in', [event('a', 11, -1)])).rejects.toThrow(
    'changed broadcastState.rules outside onBroadcast',
  );
});

test('an instance of a class can be the step, and is opened and closed', async () => {
  class Counter {
    calls: string[] = [];
    state = { count: state.value({ init: () => 0 }) };
    open = () => void this.calls.push('open');
    close = () => void this.calls.push('close');
    onRecord(e: Event) {
      this.calls.push(e.user);
    }
  }
  const counter = new Counter();
  await run(jobOf((byUser) => byUser.process('p', counter), {}, listSource([event('a', 0)])));
  expect(counter.calls).toEqual(['open', 'a', 'close']);
});

test.each<[string, (produced: () => number) => Build, number]>([
  [
    'timers',
    (produced) => (byUser) =>
      byUser.process('p', { onRecord: (_, ctx) => ctx.setTimer(5), onTimer: () => [produced()] }),
    50_000,
  ],
  ['windows', (produced) => (byUser) => byUser.window(tumbling(10)).process('w', () => [produced()]), 50_000],
  [
    'a generator',
    (produced) => (byUser) =>
      byUser.process('p', {
        *onRecord() {
          for (let n = 0; n < 50_000; n++) yield produced();
        },
      }),
    1,
  ],
])('a sink holds back %s, batch by batch', async (_, build, keys) => {
  let [produced, written, furthestAhead] = [0, 0, 0];
  const sink = {
    openWriter: () => ({
      async write(records: readonly unknown[]) {
        furthestAhead = Math.max(furthestAhead, produced - written);
        written += records.length;
      },
    }),
  };
  await run(
    jobOf(
      build(() => produced++),
      {},
      listSource(
        range(keys).map((n) => event(`${n}`, 0)),
        1000,
      ),
      sink as never,
    ),
  );
  expect([written, furthestAhead]).toEqual([50_000, BATCH_RECORDS]);
});

test("two inputs share each key's state and timers, and the slower holds the timers back", async () => {
  const t = await testOf((orders, _, job) =>
    orders
      .connect(job.from('payments', none<Event>(), { time: (e) => e.at }).keyBy((e) => e.user))
      .process('p', {
        state: { owed: state.value<number>() },
        onLeft: (order, ctx) => (ctx.state.owed.set(order.n), ctx.setTimer(10)),
        onRight: (payment, ctx) => (
          ctx.deleteTimer(10),
          [`${ctx.key} paid ${payment.n} of ${ctx.state.owed.get()}`]
        ),
        onTimer: (_, ctx) => [`${ctx.key} owes ${ctx.state.owed.get()}`],
      }),
  );
  await t.feed('in', [event('a', 1, 5), event('b', 2, 7), event('c', 99)]);
  await t.restart();
  await t.feed('payments', [event('a', 3, 4)]);
  await t.watermark('payments', 10);
  expect(t.output('out')).toEqual(['a paid 4 of 5', 'b owes 7', 'c owes 1']);
});
