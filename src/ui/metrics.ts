import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Monitor } from '../hosts/monitor.ts';
import { TABLE_PHASES } from '../runtime/contracts/table-watch.ts';
import type { NodeMetrics } from '../runtime/metrics.ts';
import type { Sampler } from './sampler.ts';
import type { NodeStatus, RunStatus, TableStatus } from './status.ts';
import { statusOf } from './summary.ts';

type Labels = Record<string, string | number>;
/** A value that is undefined is left out. */
type Series = [labels: Labels, value: number | undefined];

interface Scrape {
  readonly monitor: Monitor;
  readonly isHealthy: boolean;
  readonly run: RunStatus;
  readonly instances: readonly NodeMetrics[];
}

/** A name that ends in `_total` is a counter. */
type Metric = [name: string, help: string, seriesOf: (scrape: Scrape) => Series[]];

const ofJob =
  (value: (scrape: Scrape) => number | undefined): Metric[2] =>
  (scrape) => [[{}, value(scrape)]];
const ofNodes =
  (value: (node: NodeStatus) => number | false | undefined): Metric[2] =>
  ({ run }) =>
    run.nodes.flatMap((node): Series[] => {
      const figure = value(node);
      return figure === false ? [] : [[{ node: node.id }, figure]];
    });
const ofInstances =
  (value: (metrics: NodeMetrics) => number): Metric[2] =>
  ({ instances }) =>
    instances.map((metrics) => [{ node: metrics.id, thread: metrics.lane }, value(metrics)]);
const ofTables =
  (value: (table: TableStatus) => number | undefined): Metric[2] =>
  ({ run }) =>
    run.tables.map((table) => [{ node: table.source, table: table.name }, value(table)]);

const seconds = (ms: number | undefined): number | undefined => ms && ms / 1000;

const METRICS: Metric[] = [
  ['healthy', '1 while /healthz answers 200', ofJob(({ isHealthy }) => Number(isHealthy))],
  ['restarts_total', 'Retries after a failure', ofJob(({ run }) => run.restarts)],
  [
    'checkpoints_total',
    'Checkpoints that have ended',
    ({ monitor }) => Object.entries(monitor.totals).map(([outcome, count]) => [{ outcome }, count]),
  ],
  [
    'last_checkpoint_timestamp_seconds',
    'When the last completed checkpoint began',
    ofJob(({ monitor }) => seconds(monitor.lastCompleted?.startedAt)),
  ],
  [
    'last_checkpoint_duration_seconds',
    'How long it took, with its commits',
    ofJob(({ monitor }) => seconds(monitor.lastCompleted?.durationMs)),
  ],
  [
    'last_checkpoint_size_bytes',
    'What a restore of it reads',
    ofJob(({ monitor }) => monitor.lastCompleted?.bytes),
  ],
  ['records_in_total', 'Records taken', ofInstances(({ recordsIn }) => recordsIn)],
  ['records_out_total', 'Records given', ofInstances(({ recordsOut }) => recordsOut)],
  ['busy_seconds_total', "Time in the node's own work and waits", ofInstances(({ busyMs }) => busyMs / 1000)],
  [
    'backpressured_seconds_total',
    'Time spent waiting for the nodes behind it',
    ofInstances(({ backpressuredMs }) => backpressuredMs / 1000),
  ],
  ['watermark_seconds', 'The watermark, since 1970', ofNodes(({ time }) => seconds(time?.watermark))],
  ['late_records_total', 'Late records', ofNodes(({ state, late }) => state && late)],
  [
    'rejected_records_total',
    'Records whose time was refused',
    ofNodes(({ kind, rejected }) => kind === 'source' && rejected),
  ],
  [
    'dead_letters_total',
    'Dead letters',
    ofNodes(({ kind, deadLetters }) => kind === 'source' && deadLetters),
  ],
  ['state_entries', 'Values, windows, timers and partial matches', ofNodes(({ state }) => state?.entries)],
  ['state_size_bytes', 'The state in the newest checkpoint', ofNodes(({ state }) => state?.bytes)],
  [
    'table_phase',
    '1 for the phase that the table is in',
    ({ run }) =>
      run.tables.flatMap((table) =>
        TABLE_PHASES.map((phase): Series => [
          { node: table.source, table: table.name, phase },
          Number(table.phase === phase),
        ]),
      ),
  ],
  ['table_rows_read_total', 'Copied rows and changes', ofTables(({ rowsRead }) => rowsRead)],
  ['table_snapshot_rows', 'Rows so far of a copy that is under way', ofTables(({ copy }) => copy?.rows)],
  [
    'table_snapshot_estimated_rows',
    "The server's estimate for that copy",
    ofTables(({ copy }) => copy?.estimatedRows),
  ],
  [
    'table_lag_seconds',
    'The age of the oldest change that may not be published',
    ofTables(({ lagMs }) => lagMs / 1000),
  ],
  ['table_schema_changes_total', 'DDL statements', ofTables(({ schemaChanges }) => schemaChanges)],
];

export const METRIC_NAMES = METRICS.map(([name]) => name);
export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;

/** Returns a function that renders the job's metrics and Node's own, in Prometheus's text format. */
export function prometheus(monitor: Monitor, sampler: Sampler): () => Promise<string> {
  const ofNode = new Registry();
  collectDefaultMetrics({ register: ofNode });
  return () => {
    const { run, trouble } = statusOf(monitor, sampler);
    if (!run) return ofNode.metrics();
    const scrape = { monitor, run, isHealthy: !trouble, instances: sampler.latest?.metrics ?? [] };
    const registry = Registry.merge([ofNode]);
    // Prometheus keeps the label `job` for itself.
    registry.setDefaultLabels({ job_name: run.job });
    for (const [name, help, seriesOf] of METRICS)
      register(registry, `tailrace_${name}`, help, seriesOf(scrape));
    return registry.metrics();
  };
}

function register(registry: Registry, name: string, help: string, all: readonly Series[]): void {
  const series = all.filter(([, value]) => value !== undefined);
  if (series.length === 0) return;
  const options = { name, help, labelNames: Object.keys(series[0]![0]), registers: [registry] };
  const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
  for (const [labels, value] of series) metric.inc(labels, value);
}
