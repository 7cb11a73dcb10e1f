// The sum of each key's amounts in each ten seconds.
import { tumbling } from 'tailrace';

const SIZE = 10_000;

export function query(events) {
  return events
    .keyBy((event) => event.key)
    .window(tumbling(SIZE))
    .aggregate('sum', { init: () => 0, add: (sum, event) => sum + event.amount, merge: (a, b) => a + b });
}

export function loop(events, checksum) {
  const sums = new Map();
  let end = -Infinity;
  const close = () => {
    for (const [key, sum] of sums) checksum.add(key, end, sum);
    sums.clear();
  };
  for (let index = 0; index < events.count; index++) {
    const { key, amount, time } = events.at(index);
    if (time >= end) {
      close();
      end = time - (time % SIZE) + SIZE;
    }
    sums.set(key, (sums.get(key) ?? 0) + amount);
  }
  close();
}
