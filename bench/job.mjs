// Runs one file of workloads/ on Tailrace, as flink/RunWorkload.java does on Flink.
// A workload exports `query`, whose results are { key, end, value }, and `loop`.
import { defineJob, files } from 'tailrace';
import { Checksum } from './checksum.mjs';
import { eventAt, timeAt } from './events.mjs';
import { report, settings } from './settings.mjs';
import { Stopwatch } from './stopwatch.mjs';
import * as workloads from './workloads/index.mjs';

const BATCH_SIZE = 1000;

const { workload, events, keys, parallelism, disorderMs, maxDelayMs, input, output } = settings;
const { query } = workloads[workload];
const stopwatch = new Stopwatch(events / parallelism);

/** The threads take the events in turns, so each covers the whole span of time. */
const generator = {
  listSplits: () => Array.from({ length: parallelism }, (_, index) => String(index)),
  open({ positions, splits: [split] = ['0'] }) {
    let next = positions.get(split) ?? Number(split);
    return {
      read() {
        if (next >= events) return 'end';
        const records = new Array(Math.min(BATCH_SIZE, Math.ceil((events - next) / parallelism)));
        let index = next;
        for (let at = 0; at < records.length; at++, index += parallelism) {
          stopwatch.tick();
          records[at] = eventAt(index, keys, disorderMs);
        }
        return { records, split, position: (next = index) };
      },
    };
  },
};

const checksumSink = {
  parallel: true,
  openWriter() {
    const checksum = new Checksum();
    let [checkpoints, longestGapMs, lastMs] = [0, 0, Infinity];
    return {
      write(results) {
        for (const { key, end, value } of results) checksum.add(key, end, value);
        if (results[0].end < timeAt(events / 2)) return;
        longestGapMs = Math.max(longestGapMs, performance.now() - lastMs);
        lastMs = performance.now();
      },
      prepare: () => void checkpoints++,
      close: () => report({ ...checksum, checkpoints, longestGapMs }),
    };
  },
};

export default defineJob(workload, (job) => {
  const time = maxDelayMs === null ? undefined : { time: (event) => event.time, maxDelay: maxDelayMs };
  const stream = input
    ? job.from('events', files.read(`${input}/*.jsonl`), time).map((event) => (stopwatch.tick(), event))
    : job.from('events', generator, time);
  query(stream).to('results', output ? files.write(output) : checksumSink);
});
