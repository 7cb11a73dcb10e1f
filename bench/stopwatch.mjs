import { report } from './settings.mjs';

/** Reads the clocks at the middle event and the last, which leaves out start-up, warm-up and shutdown. */
export class Stopwatch {
  #seen = 0;
  #next;

  constructor(count) {
    this.count = count;
    this.#next = count >> 1;
  }

  tick() {
    if (++this.#seen === this.#next) this.#read();
  }

  #read() {
    const { user, system } = process.cpuUsage();
    const mark = this.#seen === this.count ? 'end' : 'half';
    report({ mark, cpuNs: (user + system) * 1000, wallNs: Number(process.hrtime.bigint()) });
    this.#next = this.count;
  }
}
