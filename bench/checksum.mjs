import { scatter } from './events.mjs';

/** Sums up results in any order, as flink/Checksum.java does. */
export class Checksum {
  results = 0;
  hash = 0;

  add(key, time, value) {
    this.results++;
    this.hash = (this.hash + scatter(scatter(scatter(key) + (time | 0)) + value)) | 0;
  }
}
