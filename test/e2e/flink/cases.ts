// Random jobs with their input, as plain data, so that Tailrace and the program in java/ can both run them.
import { dice, scaled } from '../../support/scale.ts';

export type Key = number | string | [number, string];

export interface Event {
  input: 'left' | 'right';
  /** Unique in its case. */
  name: string;
  key: Key;
  time: number;
  value: number;
  /** For sessions whose gap depends on the record. */
  gap: number;
}

export type TimeAssigner =
  | { kind: 'tumbling'; size: number; offset: number }
  | { kind: 'sliding'; size: number; slide: number; offset: number }
  | { kind: 'session'; gap: number }
  | { kind: 'dynamic-session' }
  /** Windows from each multiple of `steps` times `step`, each a step longer. A record whose value is negative has none. */
  | { kind: 'cumulative'; step: number; steps: number };

export type Assigner = TimeAssigner | { kind: 'count'; size: number; slide?: number } | { kind: 'global' };

export type TriggerSpec =
  | { kind: 'time' }
  | { kind: 'count'; count: number }
  | { kind: 'continuous'; interval: number }
  | { kind: 'delta'; threshold: number }
  | { kind: 'weight'; limit: number; delay: number }
  | { kind: 'purging'; of: TriggerSpec };

export interface Evictor {
  kind: 'count' | 'time';
  keep: number;
  after: boolean;
}

const STATISTICS = ['count', 'sum', 'min', 'max', 'mean', 'own-mean'] as const;
/** These give the names of the window's records. */
const LISTINGS = ['aggregate', 'aggregate-with-merge', 'reduce', 'process'] as const;

export interface WindowStep {
  kind: 'window';
  assigner: Assigner;
  function: (typeof STATISTICS | typeof LISTINGS)[number];
  /** The order of a window's records is open or differs on purpose, so their names are to be sorted. */
  sorted: boolean;
  allowedLateness?: number;
  trigger?: TriggerSpec;
  evictor?: Evictor;
  /** A window over the results of this one. */
  next?: WindowStep;
}

export interface ProcessStep {
  kind: 'process';
  /** A record's timer is at its time, rounded down to the grain, plus the delay. */
  grain: number;
  delay: number;
  repeatAfter: number;
}

export type JoinStep =
  | { kind: 'interval-join'; from: number; to: number; fromExclusive: boolean; toExclusive: boolean }
  | { kind: 'window-join' | 'co-group'; assigner: TimeAssigner; sorted: boolean };

export type Step = WindowStep | ProcessStep | { kind: 'reduce' } | JoinStep;

export interface Case {
  step: Step;
  maxDelay: number;
  /** What lies between the source and the step: the assigning of times, or calls that end in any order. */
  through?: 'assignTime' | 'unordered';
  /** In order of arrival. */
  events: Event[];
}

export const isJoin = (step: Step): step is JoinStep =>
  ['interval-join', 'window-join', 'co-group'].includes(step.kind);

export const isTimeAssigner = ({ kind }: Assigner) => kind !== 'count' && kind !== 'global';

const isSession = ({ kind }: Assigner) => kind === 'session' || kind === 'dynamic-session';

const roll = dice();
const between = (lowest: number, highest: number) => lowest + roll(highest - lowest + 1);
const oneIn = (n: number) => roll(n) === 0;
const pick = <T>(choices: readonly T[]) => choices[roll(choices.length)];

const KEYS: Key[][] = [
  [7],
  [0, 1],
  [-1, 0.5, 2 ** 40],
  ['', 'a', 'b'],
  [1, '1'],
  [
    [1, 'a'],
    [1, 'b'],
  ],
];

/** Times and durations are small, so that records often fall on a boundary or on the watermark. */
function events(disorder: number, inputs: Event['input'][]): Event[] {
  const keys = pick(KEYS);
  const stride = between(1, 5);
  let clock = pick([0, -15, -40, -1000, 1_767_225_600_000]);
  let input = 0;
  const all = Array.from({ length: between(12, 48) }, (_, index) => {
    clock += oneIn(12) ? between(8, 30) : between(0, stride);
    // Each input gets one of the first records, so that none is empty.
    if (index < inputs.length || oneIn(4)) input = (input + 1) % inputs.length;
    return {
      input: inputs[input],
      name: `e${index}`,
      key: pick(keys),
      time: clock - (oneIn(2) ? between(0, disorder) : 0),
      value: between(-4, 9),
      gap: between(1, 9),
    };
  });
  all.forEach((event, index) => {
    while (mayEqualSession(event, all.slice(0, index))) event.gap++;
  });
  return all;
}

/**
 * Flink forgets what a session holds if it has grown, and a record's own window has just its bounds. That
 * takes a gap for each record. The random cases avoid it, and oracle.test.ts shows it.
 */
function mayEqualSession({ key, time, gap }: Event, earlier: Event[]) {
  const others = earlier.filter((other) => other.key === key);
  return (
    others.some((other) => other.time === time) &&
    others.some((other) => other.time + other.gap === time + gap)
  );
}

const offsetBelow = (period: number) => (oneIn(3) ? 0 : between(1 - period, period - 1));

function tumbling(): TimeAssigner {
  const size = between(1, 16);
  return { kind: 'tumbling', size, offset: offsetBelow(size) };
}

function sliding(): TimeAssigner {
  const slide = between(1, 8);
  const size = oneIn(3) ? slide * between(1, 4) : between(1, 14);
  return { kind: 'sliding', size, slide, offset: offsetBelow(slide) };
}

const session = (): TimeAssigner => ({ kind: 'session', gap: between(1, 9) });
const dynamicSession = (): TimeAssigner => ({ kind: 'dynamic-session' });
const fixedAssigner = () => pick([tumbling, sliding, session])();
const timeAssigner = () => pick([tumbling, sliding, sliding, session, dynamicSession])();

function trigger(assigner: Assigner): TriggerSpec {
  const choices: TriggerSpec[] = [
    { kind: 'count', count: between(1, 4) },
    { kind: 'weight', limit: between(8, 30), delay: between(-3, 8) },
  ];
  // On a global window, Flink's continuous trigger never stops firing at the end of the input.
  if (isTimeAssigner(assigner))
    choices.push({ kind: 'time' }, { kind: 'continuous', interval: between(1, 7) });
  // Flink's delta trigger cannot merge.
  if (!isSession(assigner)) choices.push({ kind: 'delta', threshold: between(0, 5) });
  return oneIn(3) ? { kind: 'purging', of: pick(choices) } : pick(choices);
}

function evictor(assigner: Assigner): Evictor {
  // What a count evictor keeps of a merged session depends on Flink's hash order.
  const kind = isSession(assigner) || oneIn(2) ? 'time' : 'count';
  return { kind, keep: between(1, kind === 'time' ? 8 : 4), after: oneIn(2) };
}

function window(assigner: Assigner, fn = oneIn(3) ? pick(STATISTICS) : pick(LISTINGS)): WindowStep {
  return {
    kind: 'window',
    assigner,
    function: fn === 'aggregate' && isSession(assigner) ? 'aggregate-with-merge' : fn,
    sorted: isSession(assigner) || (assigner.kind === 'sliding' && fn === 'aggregate-with-merge'),
    ...(isTimeAssigner(assigner) && oneIn(2) && { allowedLateness: between(1, 12) }),
  };
}

function triggered(assigner: Assigner): WindowStep {
  return { ...window(assigner), trigger: trigger(assigner) };
}

function evicting(assigner: Assigner): WindowStep {
  const step = isTimeAssigner(assigner) && oneIn(3) ? window(assigner) : triggered(assigner);
  return { ...step, evictor: evictor(assigner) };
}

function oneInput(step: Step): Case {
  const disorder = pick([0, 4, 10, 10, 25]);
  return { step, maxDelay: oneIn(3) ? 0 : between(1, 8), events: events(disorder, ['left']) };
}

/** Flink interleaves two inputs as it likes, so no record may be late, nor touch a session that has closed. */
function twoInputs(step: JoinStep): Case {
  const disorder = between(0, 10);
  const margin = 'assigner' in step && isSession(step.assigner) ? 1 : 0;
  return { step, maxDelay: disorder + margin, events: events(disorder, ['left', 'right']) };
}

function windowJoin(kind: 'window-join' | 'co-group'): Case {
  const assigner = fixedAssigner();
  return twoInputs({ kind, assigner, sorted: isSession(assigner) });
}

function intervalJoin(): Case {
  const from = between(-10, 5);
  const to = from + between(2, 12);
  return twoInputs({ kind: 'interval-join', from, to, fromExclusive: oneIn(3), toExclusive: oneIn(3) });
}

/** No record is late, since ours may overtake a watermark and Flink's may not. */
function unordered(): Case {
  const step = window(pick([tumbling, sliding])(), pick(STATISTICS));
  return { step, maxDelay: 10, through: 'unordered', events: events(10, ['left']) };
}

/** For each family, its share of the cases and how to make one. */
const FAMILIES: Record<string, [number, () => Case]> = {
  'tumbling windows': [4, () => oneInput(window(tumbling()))],
  'sliding windows': [8, () => oneInput(window(sliding()))],
  sessions: [4, () => oneInput(window(session()))],
  'sessions with a gap for each record': [4, () => oneInput(window(dynamicSession()))],
  'count windows': [
    2,
    () => oneInput(window({ kind: 'count', size: between(1, 5), ...(oneIn(2) && { slide: between(1, 6) }) })),
  ],
  'global windows': [3, () => oneInput(pick([triggered, evicting])({ kind: 'global' }))],
  triggers: [12, () => oneInput(triggered(timeAssigner()))],
  evictors: [6, () => oneInput(evicting(timeAssigner()))],
  'a window after a window': [
    4,
    () => oneInput({ ...window(timeAssigner(), 'sum'), next: window(fixedAssigner(), pick(STATISTICS)) }),
  ],
  'state and timers': [
    6,
    () =>
      oneInput({
        kind: 'process',
        grain: between(1, 8),
        delay: between(-6, 14),
        repeatAfter: between(-3, 6),
      }),
  ],
  'rolling reduce': [1, () => oneInput({ kind: 'reduce' })],
  'interval joins': [2, intervalJoin],
  'window joins': [2, () => windowJoin('window-join')],
  'co-groups': [2, () => windowJoin('co-group')],
  'custom windows': [
    4,
    () =>
      oneInput(
        pick([window, window, triggered, evicting])({
          kind: 'cumulative',
          step: between(1, 6),
          steps: between(1, 4),
        }),
      ),
  ],
  'times that are assigned after the source': [
    2,
    () => ({ ...oneInput(window(fixedAssigner())), through: 'assignTime' }),
  ],
  'unordered calls': [1, unordered],
};

/** By family: 469 in all, or 6,700 in a soak. */
export const CASES: Record<string, Case[]> = Object.fromEntries(
  Object.entries(FAMILIES).map(([family, [share, make]]) => [
    family,
    Array.from({ length: share * scaled(7, 100) }, make),
  ]),
);
