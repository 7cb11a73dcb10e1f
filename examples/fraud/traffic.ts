import { createHash } from 'node:crypto';
import { type Activity, MAX_DELAY_MS } from './activity.ts';
import type { Alert } from './rules.ts';
import { type Random, randomStory } from './stories.ts';

export interface TrafficOptions {
  seed: number;
  users: number;
}

const START = Date.parse('2026-03-02T00:00:00Z');
const CITIES = ['Lima', 'Lisbon', 'Nairobi', 'Osaka', 'Oslo', 'Perth'];

/** The users' interleaved events in order of arrival, and the frauds among them. The same options give the same. */
export function generateTraffic({ seed, users }: TrafficOptions) {
  const random = seededRandom(seed);
  const arrivals: { arrives: number; event: Activity }[] = [];
  const planted: Omit<Alert, 'why'>[] = [];
  for (let number = 1; number <= users; number++) {
    const user = `user-${number}`;
    const home = random(0, CITIES.length - 1);
    const { fraud, steps } = randomStory(random);
    const events: number[] = [];
    let time = START + number * 10_000;
    for (const { after, kind, cents, away, evidence } of steps) {
      time += after;
      const id = arrivals.length + 1;
      const city = CITIES.at(away ? home - 1 : home)!;
      const event = { id, user, kind, cents, city, at: new Date(time).toISOString() };
      arrivals.push({ arrives: time + random(0, MAX_DELAY_MS), event });
      if (evidence) events.push(id);
    }
    if (fraud) planted.push({ rule: fraud, user, events });
  }
  return { events: arrivals.sort((a, b) => a.arrives - b.arrives).map(({ event }) => event), planted };
}

/** A linear congruential generator. The hash keeps neighbouring seeds from starting alike. */
function seededRandom(seed: number): Random {
  let state = createHash('sha256').update(String(seed)).digest().readUInt32BE();
  return (least, most) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return least + Math.floor((state / 2 ** 32) * (most - least + 1));
  };
}
