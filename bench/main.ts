// npm run bench -- [names] [--events N] [--rows N] [--runs N] [--json] [--chart FILE]
// The method is in docs/project/performance.md.
import fs from 'node:fs';
import { parseArgs } from 'node:util';
import { measure, type Result } from './benchmark.ts';
import { chartOf } from './chart.ts';
import { COMPACTION } from './compaction.ts';
import { GROWTH } from './growth.ts';
import { ICEBERG, OLTP } from './oltp.ts';
import { QUERY } from './query.ts';
import { RECOVERY } from './recovery.ts';
import { REPLICATION } from './replication.ts';
import { BRIDGE } from './bridge.ts';
import { STREAMING } from './streaming.ts';

const BENCHMARKS = [
  ...STREAMING,
  RECOVERY,
  BRIDGE,
  ...REPLICATION,
  OLTP,
  ICEBERG,
  ...COMPACTION,
  ...QUERY,
  ...GROWTH,
];

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    events: { type: 'string' },
    rows: { type: 'string', default: '1000000' },
    runs: { type: 'string', default: '3' },
    json: { type: 'boolean' },
    chart: { type: 'string' },
  },
});
const [rows, runs] = [Number(values.rows), Number(values.runs)];
const events = values.events === undefined ? undefined : Number(values.events);
if (!(rows > 0 && rows % 1000 === 0)) refuse('--rows takes a multiple of 1000.');
if (!(Number.isInteger(runs) && runs >= 1)) refuse('--runs takes a count from 1.');
// The generators hash a 32-bit index.
if (events !== undefined && !(Number.isInteger(events) && events >= 1000 && events <= 2e9))
  refuse('--events takes a count from 1000 to 2000000000.');
const names = BENCHMARKS.map(({ name }) => name);
const unknown = positionals.find((name) => !names.includes(name));
if (unknown) refuse(`There is no benchmark "${unknown}". There are: ${names.join(', ')}.`);

const results: Result[] = [];
for (const benchmark of BENCHMARKS) {
  if (positionals.length === 0 || positionals.includes(benchmark.name))
    results.push(await measure(benchmark, { events, rows }, runs));
}
if (values.json) console.log(JSON.stringify(results, null, 2));
else console.table(results, ['name', 'ours', 'peer', 'ratio', 'unit', 'loop', 'peakMb', 'peerPeakMb']);
if (values.chart) fs.writeFileSync(values.chart, chartOf(results));

function refuse(message: string): never {
  console.error(message);
  process.exit(2);
}
