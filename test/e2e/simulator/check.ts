import { setImmediate } from 'node:timers/promises';
import { messageOf } from '../../../src/base/errors.ts';
import { jobOf, type Workload, workloadOf } from './jobs.ts';
import { Simulation, type Subject } from './simulation.ts';
import { Target } from './sinks.ts';
import type { World } from './world.ts';

/** Neighbouring seeds share a workload, and so its undisturbed run. */
const SEEDS_PER_WORKLOAD = 10;
let reference: { number: number; lines: string[] } | undefined;

export interface Verdict extends Pick<World, 'trace' | 'faults'> {
  readonly expected: readonly string[];
  /** Undefined if the seed passes. */
  readonly failure: string | undefined;
}

/** Plays one seed, and compares what it commits with an undisturbed run. */
export async function checkSeed(seed: number): Promise<Verdict> {
  const number = Math.floor(seed / SEEDS_PER_WORKLOAD);
  const workload = workloadOf(number);
  if (reference?.number !== number) {
    const { problems, outputs } = await play(new Simulation(() => subjectOf(workload)));
    if (problems.length > 0) throw new Error(`The undisturbed run of seed ${seed}: ${problems[0]}`);
    reference = { number, lines: outputs[0] };
  }
  const expected = reference.lines;
  const { problems, outputs, world } = await play(new Simulation(() => subjectOf(workload), seed));
  const problem = problems[0] ?? outputs.map((output) => difference(expected, output)).find(Boolean);
  const failure =
    problem &&
    `Seed ${seed} (${workload.shape}): ${problem}\n` +
      `Replay it with its trace: TAILRACE_REPLAY=${seed} npx vitest run test/e2e/simulator/seeds`;
  return { trace: world.trace, faults: world.faults, expected, failure };
}

function subjectOf(workload: Workload): Subject {
  const target = new Target();
  return {
    laneCounts: [1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 4],
    maxCalmEvents: 45,
    jobOn: (thread) => jobOf(workload, thread, target),
    committed: () => target.committed,
  };
}

export async function play(simulation: Simulation): Promise<Simulation> {
  const onRejection = (error: unknown) => simulation.problems.push(`Nothing handles: ${messageOf(error)}`);
  process.on('unhandledRejection', onRejection);
  // Stack traces are slow to make, and no verdict has one.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    await simulation.play().catch(onRejection);
    // Node reports rejections only once it is back in its event loop.
    await setImmediate();
    return simulation;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
    process.off('unhandledRejection', onRejection);
  }
}

function difference(expected: readonly string[], actual: readonly string[]): string | undefined {
  const extra = [...actual];
  const missing = expected.filter((line) => !extra.includes(line) || !extra.splice(extra.indexOf(line), 1));
  if (missing.length + extra.length === 0) return undefined;
  return `The output differs.\nMissing: ${missing.join(' ')}\nExtra: ${extra.join(' ')}`;
}
