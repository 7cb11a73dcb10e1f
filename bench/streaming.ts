import assert from 'node:assert/strict';
import type { Benchmark } from './benchmark.ts';
import { type Outcome, type Run, runAsLoop, runOnFlink, runOnTailrace } from './engines.ts';
import { writeEventFiles } from './event-files.ts';
import { median } from './measure.ts';

// Each has enough events for the JVM to warm up in the first half, which is not measured.
export const TUMBLING = { workload: 'tumbling', events: 40e6, keys: 100_000 };
const STATELESS = { workload: 'stateless', events: 300e6, keys: 100_000, maxDelayMs: null };
const CEP = { workload: 'cep', events: 6e6, keys: 100_000 };
const WITH_LOOPS: Run[] = [
  STATELESS,
  TUMBLING,
  { workload: 'sliding', events: 8e6, keys: 10_000 },
  // Without the delay, whether a session takes an event at its very end would depend on when Flink's watermark comes.
  { workload: 'session', events: 8e6, keys: 100_000, maxDelayMs: 1 },
  { workload: 'process', events: 40e6, keys: 100_000 },
  CEP,
];

const SMALLER_HEAPS_MB = [512, 256, 192, 128, 96, 64, 48];
/** A heap counts as slowing Flink when its CPU time grows by more than the noise between runs. */
const NOISE = 1.2;

export const STREAMING: Benchmark[] = [
  ...WITH_LOOPS.map((run) => besideFlink(run.workload, run, { hasLoop: true })),
  besideFlink('string-keys', {
    ...TUMBLING,
    workload: 'strings',
    events: 16e6,
    disorderMs: 2000,
    maxDelayMs: 2000,
  }),
  besideFlink('json-lines', { ...STATELESS, events: 10e6, writesFiles: true }),
  besideFlink('disk-backend', {
    workload: 'counter',
    events: 4e6,
    keys: 3e6,
    maxDelayMs: null,
    backend: 'disk',
  }),
  {
    ...besideFlink('parallel', { ...TUMBLING, parallelism: 2 }, { figure: ({ wallNs }) => 1000 / wallNs }),
    unit: 'million events per wall s',
    moreIsBetter: true,
  },
  {
    ...besideFlink(
      'checkpoint-pause',
      { workload: 'counter', events: 20e6, keys: 1e6, maxDelayMs: null },
      { figure: ({ longestGapMs }) => longestGapMs },
    ),
    unit: 'ms',
  },
  {
    name: 'cold-start',
    unit: 'wall s',
    peerName: 'Flink',
    *rounds() {
      for (;;) {
        const { ours, flink } = compare({ ...TUMBLING, events: 1 });
        yield { ours: ours.wallSeconds, peer: flink.wallSeconds };
      }
    },
  },
  {
    name: 'memory',
    unit: 'peak resident MB',
    peerName: 'Flink with the smallest heap that does not slow it',
    *rounds({ events = 16e6 }) {
      const run = { ...TUMBLING, events };
      const heapMb = smallestHeap(run);
      for (;;) {
        const { ours, flink } = compare(run, heapMb);
        yield { ours: ours.peakMb, peer: flink.peakMb, note: `Flink's heap is ${heapMb} MB` };
      }
    },
  },
  {
    name: 'workers',
    unit: 'wall s',
    peerName: 'Tailrace on one thread',
    *rounds({ events = 8e6 }) {
      const run = { ...CEP, events, input: writeEventFiles(events, CEP.keys, 8) };
      for (;;) {
        const [one, two] = [runOnTailrace(run), runOnTailrace({ ...run, parallelism: 2 })];
        assert.deepEqual(two.checksum, one.checksum, 'One thread and two give different output.');
        yield { ours: two.wallSeconds, peer: one.wallSeconds, peakMb: two.peakMb, peerPeakMb: one.peakMb };
      }
    },
  },
  {
    name: 'tenfold',
    unit: 'CPU ns per event',
    peerName: 'Tailrace with a tenth of the events',
    *rounds({ events = 10e6 }) {
      for (;;) {
        const [few, many] = [1, 10].map((factor) => runOnTailrace({ ...TUMBLING, events: factor * events }));
        yield { ours: many.cpuNs, peer: few.cpuNs, peakMb: many.peakMb, peerPeakMb: few.peakMb };
      }
    },
  },
];

function besideFlink(
  name: string,
  base: Run,
  { hasLoop = false, figure = ({ cpuNs }: Outcome) => cpuNs } = {},
): Benchmark {
  return {
    name,
    unit: 'CPU ns per event',
    peerName: base.backend === 'disk' ? 'Flink on RocksDB' : 'Flink',
    *rounds({ events = base.events }) {
      const run = {
        ...base,
        events,
        input: base.writesFiles ? writeEventFiles(events, base.keys, 1) : undefined,
      };
      for (;;) {
        const { ours, flink } = compare(run);
        const loop = hasLoop ? runAsLoop(run) : undefined;
        if (loop)
          assert.deepEqual(loop.checksum, flink.checksum, 'The loop and Flink give different output.');
        const checkpoints = run.writesFiles
          ? ''
          : `, ${ours.checkpoints} and ${flink.checkpoints} checkpoints`;
        yield {
          ours: figure(ours),
          peer: figure(flink),
          loop: loop && figure(loop),
          peakMb: ours.peakMb,
          peerPeakMb: flink.peakMb,
          note: `the same ${flink.checksum.results} results${checkpoints}`,
        };
      }
    },
  };
}

function compare(run: Run, heapMb?: number) {
  const [ours, flink] = [runOnTailrace(run), runOnFlink(run, heapMb)];
  assert.ok(flink.checksum.results > 0, 'There is no output to compare. Give more events.');
  assert.deepEqual(ours.checksum, flink.checksum, 'Tailrace and Flink give different output.');
  return { ours, flink };
}

/** Goes down until a heap is too small in two runs, so that one slow run does not end the search. */
function smallestHeap(run: Run) {
  const limit = NOISE * median([1, 2, 3].map(() => runOnFlink(run).cpuNs));
  const suffices = (heapMb: number) => {
    try {
      return runOnFlink(run, heapMb).cpuNs <= limit;
    } catch (error) {
      if (/OutOfMemoryError/.test(String(error))) return false;
      throw error;
    }
  };
  const tooSmall = SMALLER_HEAPS_MB.findIndex((heapMb) => !suffices(heapMb) && !suffices(heapMb));
  return tooSmall === 0 ? 2048 : SMALLER_HEAPS_MB.at(tooSmall < 0 ? -1 : tooSmall - 1)!;
}
