import { defineJob } from '../../../src/index.ts';
import { testJob } from '../../../src/testing/index.ts';
import { memorySink } from '../../support/engine.ts';
import { type Leg, runOnLanes } from '../../e2e/flink/run-on-lanes.ts';
import { none } from '../harness.ts';
import type { Case, Letter, Part } from './cases.ts';

export interface Result {
  output: 'match' | 'timedOut' | 'late';
  time: number;
  /** The names of the events of each step that has any. */
  steps: Record<string, string[]>;
}

/** The pattern's methods, without the types that a pattern made from data cannot have. */
type Builder = { [method: string]: (...args: unknown[]) => Builder };

function fits(letters: string, atLeast?: string) {
  return (event: Letter, matched: Record<string, Letter | Letter[] | undefined>) =>
    letters.includes(event.name[0]) &&
    (!atLeast || event.value >= ([matched[atLeast]].flat().at(-1)?.value ?? 0));
}

function sequence(start: Builder, parts: Part[]): Builder {
  return parts.reduce((before, { link, name, letters, atLeast, group, loop, optional, gap }, index) => {
    const method = index === 0 ? 'begin' : link;
    let pattern = group
      ? before[method]((inner: Builder) => sequence(inner, group))
      : before[method](name, fits(letters!, atLeast));
    if (loop) {
      const options = { within: loop.gap };
      if (loop.max)
        pattern =
          loop.max === loop.min
            ? pattern.times(loop.min, options)
            : pattern.times(loop.min, loop.max, options);
      else pattern = loop.min === 1 ? pattern.oneOrMore(options) : pattern.timesOrMore(loop.min, options);
      if (loop.link) pattern = loop.link === 'next' ? pattern.consecutive() : pattern.allowCombinations();
      if (loop.greedy) pattern = pattern.greedy();
      if (loop.until) pattern = pattern.until(fits(loop.until));
    }
    if (optional) pattern = pattern.optional();
    return gap ? pattern.within(gap, { since: 'previous' }) : pattern;
  }, start);
}

const SINKS = ['match sink', 'timedOut sink', 'late sink'];

function jobOf({ parts, within, skip, maxDelay }: Case) {
  return defineJob('case', (job) => {
    const build = (start: Builder) =>
      within ? sequence(start, parts).within(within) : sequence(start, parts);
    const matches = job
      .from('in', none<Letter>(), { time: (event) => event.time, maxDelay })
      .keyBy((event) => event.key)
      .match('match', build as never, { skip: skip as never, maxPartialMatches: 1_000_000 });
    const streams = {
      match: matches,
      timedOut: matches.timedOut,
      late: matches.late.map((event) => ({ event })),
    };
    for (const [output, stream] of Object.entries(streams)) {
      const resultOf = (match: object, time: number) => {
        const steps = Object.entries(match).map(
          ([step, events]) => [step, [events].flat().map((event: Letter) => event.name)] as const,
        );
        return { output, time, steps: Object.fromEntries(steps.filter(([, names]) => names.length > 0)) };
      };
      stream
        .process(`see ${output}`, { onRecord: (match, { time }) => [resultOf(match as object, time)] })
        .to(`${output} sink`, memorySink());
    }
  });
}

/** Runs a case in Tailrace, up to its last watermark. */
export async function runCase(testCase: Case, { batchSize = 1000, restore = false } = {}) {
  const { events } = testCase;
  const t = await testJob(jobOf(testCase));
  for (let at = 0; at < events.length; at += batchSize) {
    await t.feed('in', events.slice(at, at + batchSize));
    if (restore) await t.restart();
  }
  return { results: SINKS.flatMap((sink) => t.output<Result>(sink)), test: t };
}

/** The same with the production runtime. */
export async function runCaseOnLanes(testCase: Case, legs: Leg[]) {
  const input = { records: { in: testCase.events }, ends: false };
  const outputs = await runOnLanes<Result>(jobOf(testCase), input, legs);
  return SINKS.flatMap((sink) => outputs[sink]);
}
