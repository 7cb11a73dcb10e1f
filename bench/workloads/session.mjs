// The sum of each key's amounts until it is silent for three seconds.
import { session } from 'tailrace';

const GAP = 3000;

export function query(events) {
  return events
    .keyBy((event) => event.key)
    .window(session(GAP))
    .aggregate('sum', { init: () => 0, add: (sum, event) => sum + event.amount, merge: (a, b) => a + b });
}

export function loop(events, checksum) {
  const sessions = new Map();
  let nextSweep = -Infinity;
  const closeBefore = (time) => {
    for (const [key, { end, sum }] of sessions) {
      if (end >= time) continue;
      checksum.add(key, end, sum);
      sessions.delete(key);
    }
    nextSweep = time + GAP;
  };
  for (let index = 0; index < events.count; index++) {
    const { key, amount, time } = events.at(index);
    if (time >= nextSweep) closeBefore(time);
    const open = sessions.get(key) ?? sessions.set(key, { end: time, sum: 0 }).get(key);
    if (open.end < time) {
      checksum.add(key, open.end, open.sum);
      open.sum = 0;
    }
    open.end = time + GAP;
    open.sum += amount;
  }
  closeBefore(Infinity);
}
