import { testJob } from '../../../src/testing/index.ts';
import type { Case, Event } from './cases.ts';
import { jobOf, type Seen } from './tailrace-job.ts';

export interface Feeding {
  batchSize: number;
  /** After each batch: checkpoint, crash and restore. */
  restore?: boolean;
}

/** Gives what each sink got, and the state and timers that the steps under test hold after the end of the input. */
export async function runOnTailrace(testCase: Case, { batchSize, restore }: Feeding) {
  const { job, outputs } = jobOf(testCase);
  const run = await testJob(job);
  try {
    for (const batch of batches(testCase.events, batchSize)) {
      await run.feed(batch[0].input, batch);
      if (restore) await run.restart();
    }
    await run.end();
    const steps = 'next' in testCase.step ? ['step', 'next'] : ['step'];
    return {
      outputs: Object.fromEntries(outputs.map((name) => [name, run.output(name) as Seen[]])),
      leftOver: steps
        .flatMap((step) => run.entries(step))
        .filter(({ name }) => name !== 'closed by the end of input'),
    };
  } finally {
    await run.close();
  }
}

/** A batch also ends where the input changes, so that records arrive in the same order at any size. */
function batches(events: Event[], size: number) {
  const all: Event[][] = [];
  for (const event of events) {
    const last = all.at(-1);
    if (last && last.length < size && last[0].input === event.input) last.push(event);
    else all.push([event]);
  }
  return all;
}
