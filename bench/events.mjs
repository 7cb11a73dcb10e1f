// The input of every streaming workload. flink/Events.java gives the same events.
const FIRST_TIME = Date.UTC(2026, 0, 1);
const EVENTS_PER_MILLISECOND = 100;

/** The last step of MurmurHash3, which scatters consecutive integers evenly. */
export function scatter(n) {
  n = Math.imul(n ^ (n >>> 16), 0x85ebca6b);
  n = Math.imul(n ^ (n >>> 13), 0xc2b2ae35);
  return n ^ (n >>> 16);
}

export class Events {
  #cpuAtHalf;
  /** Of the whole process, from the middle event to the last, which leaves out start-up and shutdown. */
  cpuNsPerEvent;

  constructor(count, keys) {
    this.count = count;
    this.keys = keys;
  }

  at(index) {
    if (index === this.count >> 1 || index === this.count - 1) this.#readCpu(index);
    const random = scatter(index);
    return {
      key: (random >>> 1) % this.keys,
      amount: (scatter(random) >>> 1) % 1000,
      time: FIRST_TIME + Math.floor(index / EVENTS_PER_MILLISECOND),
    };
  }

  #readCpu(index) {
    const { user, system } = process.cpuUsage();
    const cpuNs = (user + system) * 1000;
    this.#cpuAtHalf ??= cpuNs;
    this.cpuNsPerEvent = (cpuNs - this.#cpuAtHalf) / (index - (this.count >> 1));
  }
}
