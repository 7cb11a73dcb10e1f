// Every five seconds, the number of each key's events in the last minute.
import { sliding } from 'tailrace';

const [SIZE, SLIDE] = [60_000, 5000];
const PANES = SIZE / SLIDE;

export function query(events) {
  return events
    .keyBy((event) => event.key)
    .window(sliding(SIZE, SLIDE))
    .aggregate('count', { init: () => 0, add: (count) => count + 1, merge: (a, b) => a + b });
}

export function loop(events, checksum) {
  // For each key, a ring with the count of each slide.
  const rings = new Map();
  let end;
  let pane = 0;
  const close = () => {
    pane = (pane + 1) % PANES;
    for (const [key, ring] of rings) {
      const count = ring.reduce((sum, part) => sum + part);
      if (count === 0) rings.delete(key);
      else checksum.add(key, end, count);
      ring[pane] = 0;
    }
    end += SLIDE;
  };
  for (let index = 0; index < events.count; index++) {
    const { key, time } = events.at(index);
    for (end ??= time - (time % SLIDE) + SLIDE; time >= end;) close();
    (rings.get(key) ?? rings.set(key, new Array(PANES).fill(0)).get(key))[pane]++;
  }
  while (rings.size > 0) close();
}
