// npm run bench -- [names] [--events N] [--rows N] [--runs N] [--json]. The method is in docs/performance.md.
import { parseArgs } from 'node:util';
import { findFlink, HOW_TO_GET_FLINK } from '../test/support/flink-install.ts';
import { findMysqld } from '../test/support/mysql-install.ts';
import { compactionRound } from './compaction.ts';
import { median } from './measure.ts';
import { Replication } from './replication.ts';
import { Streaming } from './streaming.ts';

/** Each has enough events for the JVM to warm up in the first half, which is not measured. */
const STREAMING = [
  { name: 'tumbling', events: 40_000_000, keys: 100_000 },
  { name: 'process', events: 40_000_000, keys: 100_000 },
];

const REPLICATION = [
  {
    name: 'replicate-binlog',
    unit: 'CPU s',
    peerName: '@vlasky/zongji, decoding only',
    round(bench: Replication) {
      const { cpuSeconds, peakMb } = bench.replicate('binlog');
      return { ours: cpuSeconds, peer: bench.zongji().cpuSeconds, peakMb };
    },
  },
  {
    name: 'replicate-snapshot',
    unit: 'wall s',
    peerName: 'mysqldump',
    round(bench: Replication) {
      const { wallSeconds, peakMb } = bench.replicate('snapshot');
      return { ours: wallSeconds, peer: bench.mysqldump().wallSeconds, peakMb };
    },
  },
  ...(['verify', 'resync'] as const).map((name) => ({
    name,
    unit: 'wall s',
    peerName: 'mysqldump',
    round(bench: Replication) {
      const { wallSeconds, peakMb } = bench.compare(name);
      return { ours: wallSeconds, peer: bench.mysqldump().wallSeconds, peakMb };
    },
  })),
];

const COMPACTION = (['ordered', 'random'] as const).map((keys) => ({
  name: `compact-${keys}`,
  unit: 'CPU s',
  peerName: 'the job that made and wrote the rows',
  keys,
}));

interface Round {
  ours: number;
  peer: number;
  loop?: number;
  peakMb: number;
  peerPeakMb?: number;
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    events: { type: 'string' },
    rows: { type: 'string', default: '1000000' },
    runs: { type: 'string', default: '5' },
    json: { type: 'boolean' },
  },
});
const [rows, runs] = [Number(values.rows), Number(values.runs)];
if (!(rows > 0 && rows % 1000 === 0 && runs >= 1))
  throw new Error('--rows takes a multiple of 1000, and --runs a count.');
const events = values.events === undefined ? undefined : Number(values.events);
// The generators hash a 32-bit index.
if (events !== undefined && !(Number.isInteger(events) && events >= 1000 && events <= 2e9))
  throw new Error('--events takes a count from 1000 to 2000000000.');
const names = [...STREAMING, ...REPLICATION, ...COMPACTION].map(({ name }) => name);
const unknown = positionals.find((name) => !names.includes(name));
if (unknown) throw new Error(`There is no benchmark "${unknown}". There are: ${names.join(', ')}.`);
const isChosen = ({ name }: { name: string }) => positionals.length === 0 || positionals.includes(name);

const results = [
  ...runStreaming(STREAMING.filter(isChosen)),
  ...(await runReplication(REPLICATION.filter(isChosen))),
  ...COMPACTION.filter(isChosen).map((it) => measure(it, () => compactionRound(it.keys, rows))),
];
if (values.json) console.log(JSON.stringify(results, null, 2));
else console.table(results);

function runStreaming(workloads: typeof STREAMING) {
  if (workloads.length === 0) return [];
  const installed = findFlink();
  if (!installed) throw new Error(`The benchmark needs Flink: ${HOW_TO_GET_FLINK}.`);
  const bench = new Streaming(installed);
  try {
    return workloads.map((workload) =>
      measure({ name: workload.name, unit: 'CPU ns/event', peerName: 'Flink' }, () => {
        const { tailrace, flink, loop } = bench.compare({ ...workload, events: events ?? workload.events });
        console.error(
          `  Tailrace ${Math.round(tailrace.cpuNsPerEvent)} ns with ${tailrace.checkpoints} checkpoints, ` +
            `Flink ${Math.round(flink.cpuNsPerEvent)} ns with ${flink.checkpoints}; ` +
            `the same ${flink.checksum.results} results`,
        );
        return {
          ours: tailrace.cpuNsPerEvent,
          peer: flink.cpuNsPerEvent,
          loop: loop.cpuNsPerEvent,
          peakMb: tailrace.peakMb,
          peerPeakMb: flink.peakMb,
        };
      }),
    );
  } finally {
    bench.remove();
  }
}

async function runReplication(workloads: typeof REPLICATION) {
  if (workloads.length === 0) return [];
  const mysqld = findMysqld();
  if (!mysqld)
    throw new Error('The benchmark needs MySQL: set TAILRACE_MYSQLD, or install micromamba, mamba or conda.');
  console.error(`Loading ${rows} rows into MySQL`);
  const bench = await Replication.load(mysqld, rows);
  try {
    return workloads.map((workload) => measure(workload, () => workload.round(bench)));
  } finally {
    await bench.remove();
  }
}

/** Medians of the costs, and the highest of the memory peaks. */
function measure({ name, unit, peerName }: Record<'name' | 'unit' | 'peerName', string>, round: () => Round) {
  console.error(`Running ${name}`);
  const rounds = Array.from({ length: runs }, round);
  const all = (figure: keyof Round) => rounds.map((r) => r[figure]!);
  const fixed = (value: number) => Number(value.toFixed(2));
  const [ours, peer] = [median(all('ours')), median(all('peer'))];
  return {
    name,
    unit,
    ours: fixed(ours),
    peer: fixed(peer),
    ratio: fixed(peer / ours),
    ...(rounds[0].loop && { loop: fixed(median(all('loop'))) }),
    peakMb: Math.round(Math.max(...all('peakMb'))),
    ...(rounds[0].peerPeakMb && { peerPeakMb: Math.round(Math.max(...all('peerPeakMb'))) }),
    peerName,
  };
}
