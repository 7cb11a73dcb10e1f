// An endless job to watch: tailrace run live.ts --ui 8080
import { setTimeout } from 'node:timers/promises';
import { defineJob, files, type Source, tumbling } from 'tailrace';

type Event = { user: string; at: number; kind: string; cents: number };

/** Makes up events at about the given rate. One in a thousand comes a minute late. */
function traffic(kind: string, perSecond: number, delayMs: number): Source<Event, number> {
  return {
    open({ positions, signal }) {
      let count = positions.get('main') ?? 0;
      return {
        async read() {
          await setTimeout(100, undefined, { signal });
          const records = Array.from({ length: perSecond / 10 }, () => ({
            user: `user-${Math.floor(Math.random() * 50_000)}`,
            at: Date.now() - delayMs - (++count % 1000 === 0 ? 60_000 : 0),
            kind,
            cents: Math.floor(Math.random() * 10_000),
          }));
          return { records, position: count };
        },
      };
    },
  };
}

export default defineJob('payments', (job) => {
  const time = { time: (e: Event) => e.at, maxDelay: '1s' };
  const payments = job.from('payments', traffic('payment', 20_000, 0), time);
  const logins = job.from('logins', traffic('login', 2000, 4000), time);

  const spend = payments
    .keyBy((e) => e.user)
    .window(tumbling('10s'))
    .sum('spend', (e) => e.cents);
  spend.filter(({ value }) => value > 50_000).to('big spenders', files.write('out/spend'));
  spend.late.to('late payments', files.write('out/late'));

  const takeovers = payments
    .union(logins)
    .keyBy((e) => e.user)
    .match('takeover', (p) =>
      p
        .begin('login', (e) => e.kind === 'login')
        .next('payment', (e) => e.cents > 9900)
        .within('5s'),
    );
  takeovers.to('alerts', files.write('out/alerts'));
  takeovers.late.to('unjudged', files.write('out/unjudged'));
});
