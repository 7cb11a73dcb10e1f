// A key's first event opens a tab, and a timer closes it ten seconds later with the sum of its amounts.
import { state } from 'tailrace';

const OPEN_FOR = 10_000;

export function query(events) {
  return events
    .keyBy((event) => event.key)
    .process('tabs', {
      state: { tab: state.value() },
      onRecord({ amount, time }, ctx) {
        const tab = ctx.state.tab.get();
        if (tab && time <= tab.end) {
          tab.sum += amount;
          ctx.state.tab.set(tab);
          return undefined;
        }
        ctx.state.tab.set({ end: time + OPEN_FOR, sum: amount });
        ctx.setTimer(time + OPEN_FOR);
        if (!tab) return undefined;
        // The event came before the watermark. Closing the tab here keeps the output free of that timing.
        ctx.deleteTimer(tab.end);
        return [{ key: ctx.key, end: tab.end, value: tab.sum }];
      },
      onTimer(timer, ctx) {
        const tab = ctx.state.tab.get();
        ctx.state.tab.clear();
        return [{ key: ctx.key, end: tab.end, value: tab.sum }];
      },
    });
}

export function loop(events, checksum) {
  // A key keeps its slot for the next tab, which is far cheaper than deleting it from the map.
  const slots = new Map();
  const keys = new Int32Array(events.keys);
  const ends = new Float64Array(events.keys).fill(-Infinity);
  const sums = new Int32Array(events.keys);
  // Events come in order of time, so tabs close in the order in which they opened. This is that queue, as a ring.
  const open = new Int32Array(events.keys);
  let opened = 0;
  let closed = 0;
  const closeBefore = (time) => {
    for (let slot; closed < opened && ends[(slot = open[closed % open.length])] < time; closed++) {
      checksum.add(keys[slot], ends[slot], sums[slot]);
    }
  };
  for (let index = 0; index < events.count; index++) {
    const { key, amount, time } = events.at(index);
    closeBefore(time);
    let slot = slots.get(key);
    if (slot === undefined) {
      slots.set(key, (slot = slots.size));
      keys[slot] = key;
    }
    if (time > ends[slot]) {
      ends[slot] = time + OPEN_FOR;
      sums[slot] = 0;
      open[opened++ % open.length] = slot;
    }
    sums[slot] += amount;
  }
  closeBefore(Infinity);
}
