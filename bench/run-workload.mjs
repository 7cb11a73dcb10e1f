// Runs one file of workloads/, on Tailrace or as its loop, and prints what flink/RunWorkload.java prints.
// A workload exports `query`, whose results are { key, end, value }, and `loop`.
import { defineJob, runJob } from 'tailrace';
import { Checksum } from './checksum.mjs';
import { Events } from './events.mjs';

const BATCH_SIZE = 1000;

const [engine, name, count, keys, stateFolder] = process.argv.slice(2);
const { query, loop } = await import(`./workloads/${name}.mjs`);
const events = new Events(Number(count), Number(keys));
const checksum = new Checksum();
let checkpoints = 0;

const source = {
  open({ positions }) {
    let next = positions.get('main') ?? 0;
    return {
      read() {
        if (next === events.count) return 'end';
        const records = new Array(Math.min(BATCH_SIZE, events.count - next));
        for (let i = 0; i < records.length; i++) records[i] = events.at(next + i);
        next += records.length;
        return { records, position: next };
      },
    };
  },
};

const sink = {
  openWriter: () => ({
    write(results) {
      for (const { key, end, value } of results) checksum.add(key, end, value);
    },
    prepare() {
      checkpoints++;
    },
  }),
};

if (engine === 'loop') {
  loop(events, checksum);
} else {
  const job = defineJob(name, (job) => {
    query(job.from('events', source, { time: (event) => event.time, maxDelay: 0 })).to('checksum', sink);
  });
  await runJob(job, { state: stateFolder, checkpointInterval: '1s', retries: 0 });
}
console.log(JSON.stringify({ cpuNsPerEvent: events.cpuNsPerEvent, checksum, checkpoints }));
