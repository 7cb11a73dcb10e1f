import { type KeyedStream, state, type Stream } from 'tailrace';
import type { Activity } from './activity.ts';

export interface Alert {
  rule: 'rapid-payments' | 'unusual-amount' | 'two-cities' | 'takeover';
  user: string;
  why: string;
  /** The ids of the events that met the rule. */
  events: number[];
}

type ByUser = KeyedStream<string, Activity>;

/** The mean of fewer payments than this says too little about a user. */
const MIN_HISTORY = 5;

/** An alert uses its events up. Otherwise three large payments, or two logins before a takeover, would give two. */
const ONCE = { skip: 'past-last' } as const;

export function findFraud(activity: Stream<Activity>): Stream<Alert> {
  const byUser = activity.keyBy((e) => e.user);
  return rapidPayments(byUser).union(unusualAmount(byUser), twoCities(byUser), takeover(byUser));
}

/** Two payments over 1,000 within 30 seconds. */
function rapidPayments(byUser: ByUser) {
  const isLarge = (e: Activity) => e.kind === 'payment' && e.cents > 1_000_00;
  return byUser
    .match(
      'rapid-payments',
      (p) => p.begin('first', isLarge).followedBy('second', isLarge).within('30s'),
      ONCE,
    )
    .map(({ first, second }) =>
      alert('rapid-payments', [first, second], `paid ${money(first.cents)}, then ${money(second.cents)}`),
    );
}

/** A payment over ten times the mean of that user's earlier ones. */
function unusualAmount(byUser: ByUser) {
  return byUser.process('unusual-amount', {
    state: {
      waiting: state.map<number, Activity[]>(),
      history: state.value({ init: () => ({ count: 0, cents: 0 }) }),
    },
    // Unlike `match`, `process` gets events as they arrive. Each waits for a timer, and timers fire in order of time.
    onRecord(e, ctx) {
      if (e.kind !== 'payment') return;
      ctx.state.waiting.set(ctx.time, [...(ctx.state.waiting.get(ctx.time) ?? []), e]);
      ctx.setTimer(ctx.time);
    },
    *onTimer({ time }, ctx) {
      const history = ctx.state.history.get();
      for (const payment of ctx.state.waiting.get(time)!) {
        if (history.count >= MIN_HISTORY && payment.cents > (10 * history.cents) / history.count) {
          const mean = history.cents / history.count;
          yield alert('unusual-amount', [payment], `paid ${money(payment.cents)}, usually ${money(mean)}`);
        }
        history.count += 1;
        history.cents += payment.cents;
      }
      ctx.state.waiting.delete(time);
    },
  });
}

/** Two cities within an hour. */
function twoCities(byUser: ByUser) {
  return byUser
    .match(
      'two-cities',
      (p) =>
        p
          .begin('here')
          .next('there', (e, { here }) => e.city !== here.city)
          .within('1h'),
      ONCE,
    )
    .map(({ here, there }) => alert('two-cities', [here, there], `in ${here.city}, then in ${there.city}`));
}

/** A login, a password change and a withdrawal within 15 minutes. */
function takeover(byUser: ByUser) {
  return byUser
    .match(
      'takeover',
      (p) =>
        p
          .begin('login', (e) => e.kind === 'login')
          .followedBy('change', (e) => e.kind === 'password-change')
          .followedBy('cash', (e) => e.kind === 'withdrawal')
          .within('15m'),
      ONCE,
    )
    .map(({ login, change, cash }) =>
      alert('takeover', [login, change, cash], `changed the password, then withdrew ${money(cash.cents)}`),
    );
}

function alert(rule: Alert['rule'], events: [Activity, ...Activity[]], why: string): Alert {
  return { rule, user: events[0].user, why, events: events.map((e) => e.id) };
}

const money = (cents: number) => (cents / 100).toFixed(2);
