// npm run bench -- [names] [--rows N] [--runs N] [--json]. The method is in docs/performance.md.
import { parseArgs } from 'node:util';
import { findMysqld } from '../test/support/mysql-install.ts';
import { median } from './measure.ts';
import { Replication } from './replication.ts';

const WORKLOADS = {
  'replicate-binlog': {
    unit: 'CPU s',
    peerName: '@vlasky/zongji, decoding only',
    round(bench: Replication) {
      const { cpuSeconds, peakMb } = bench.replicate('binlog');
      return { ours: cpuSeconds, peer: bench.zongji().cpuSeconds, peakMb };
    },
  },
  'replicate-snapshot': {
    unit: 'wall s',
    peerName: 'mysqldump',
    round(bench: Replication) {
      const { wallSeconds, peakMb } = bench.replicate('snapshot');
      return { ours: wallSeconds, peer: bench.mysqldump().wallSeconds, peakMb };
    },
  },
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    rows: { type: 'string', default: '1000000' },
    runs: { type: 'string', default: '5' },
    json: { type: 'boolean' },
  },
});
const [rows, runs] = [Number(values.rows), Number(values.runs)];
if (!(rows > 0 && rows % 1000 === 0 && runs >= 1))
  throw new Error('--rows takes a multiple of 1000, and --runs a count.');
const unknown = positionals.find((name) => !(name in WORKLOADS));
if (unknown)
  throw new Error(`There is no benchmark "${unknown}". There are: ${Object.keys(WORKLOADS).join(', ')}.`);
const mysqld = findMysqld();
if (!mysqld)
  throw new Error('The benchmark needs MySQL: set TAILRACE_MYSQLD, or install micromamba, mamba or conda.');

console.error(`Loading ${rows} rows into MySQL`);
const bench = await Replication.load(mysqld, rows);
try {
  const chosen = Object.entries(WORKLOADS).filter(
    ([name]) => positionals.length === 0 || positionals.includes(name),
  );
  const results = chosen.map(([name, { unit, peerName, round }]) => {
    console.error(`Running ${name}`);
    const rounds = Array.from({ length: runs }, () => round(bench));
    const [ours, peer] = [median(rounds.map((r) => r.ours)), median(rounds.map((r) => r.peer))];
    const fixed = (value: number) => Number(value.toFixed(2));
    const peakMb = Math.round(Math.max(...rounds.map((r) => r.peakMb)));
    return { name, unit, ours: fixed(ours), peer: fixed(peer), ratio: fixed(peer / ours), peakMb, peerName };
  });
  if (values.json) console.log(JSON.stringify(results, null, 2));
  else console.table(results);
} finally {
  await bench.remove();
}
