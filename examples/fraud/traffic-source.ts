import { type Source, TailraceError } from 'tailrace';
import type { Activity } from './activity.ts';
import { generateTraffic, type TrafficOptions } from './traffic.ts';

const BATCH = 100;

/** It resumes by generating the same traffic again, and going on at the event that the checkpoint names. */
export function trafficSource({
  seed,
  users,
}: TrafficOptions): Source<Activity, TrafficOptions & { next: number }> {
  if (!Number.isInteger(seed) || !Number.isInteger(users) || users < 1) {
    throw new TailraceError('config', 'SEED and USERS must be whole numbers, and USERS at least 1.');
  }
  return {
    open({ positions }) {
      const saved = positions.get('main') ?? { seed, users, next: 0 };
      if (saved.seed !== seed || saved.users !== users) {
        throw new TailraceError(
          'state',
          `the state is that of SEED=${saved.seed} USERS=${saved.users}. For other traffic, remove the state and the alerts.`,
        );
      }
      const { events } = generateTraffic({ seed, users });
      let { next } = saved;
      return {
        read() {
          if (next === events.length) return 'end';
          const records = events.slice(next, next + BATCH);
          next += records.length;
          return { records, position: { seed, users, next } };
        },
      };
    },
  };
}
