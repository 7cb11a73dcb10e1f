import {
  type AbsencePart,
  type Contiguity,
  isPositive,
  isSkippable,
  type Part,
  type Positive,
  type StepPart,
} from './pattern.ts';

/** A step that takes events, and where a match can go from it. */
export interface Step {
  readonly index: number;
  readonly part: StepPart;
  /** The enclosing groups, outermost first, followed by the step itself. A partial match counts the rounds of each. */
  readonly path: readonly Positive[];
  readonly onward: Transition[];
}

/** When a match that needs no more events is complete: at once, once one more has come, or at its deadline. */
export type Ending = 'now' | 'next' | 'deadline';

/** An edge of the pattern's automaton, along which a partial match can advance. */
export interface Transition {
  /** The transition's index in the table. Saved state refers to it, so the order of transitions must never change. */
  readonly index: number;
  readonly to: Step | Ending;
  readonly link: Contiguity;
  readonly gapMs: number;
  /** The index, in the previous step's `path`, of the part that repeats or is left. All deeper parts are left. */
  readonly depth: number;
  readonly repeats: boolean;
  /** The `notNext` and `notFollowedBy` parts that the transition passes. */
  readonly absences: readonly AbsencePart[];
  /** This implements `greedy`: if the transition takes an event, the later ones below this index are closed. */
  overrules: number;
}

/** A pattern as a table of transitions. Loops are not unrolled, so its size does not depend on their counts. */
export class TransitionTable {
  readonly steps: Step[] = [];
  readonly all: Transition[] = [];
  readonly opening: Transition[];

  constructor(private readonly parts: readonly Part[]) {
    this.#collectSteps(parts, []);
    this.#enterFrom(parts, 0, { depth: 0, repeats: false, absences: [] });
    this.#closeGreed(0);
    this.opening = [...this.all];
    for (const step of this.steps) {
      const first = this.all.length;
      this.#leave(step.path, []);
      this.#closeGreed(first);
      step.onward.push(...this.all.slice(first));
    }
  }

  #collectSteps(parts: readonly Part[], outer: readonly Positive[]): void {
    for (const part of parts.filter(isPositive)) {
      const path = [...outer, part];
      if (part.kind === 'group') this.#collectSteps(part.parts, path);
      else this.steps.push({ index: this.steps.length, part, path, onward: [] });
    }
  }

  /** Adds the transitions that leave the last part of `path` at the end of a round. */
  #leave(path: readonly Positive[], passed: readonly AbsencePart[]): void {
    const depth = path.length - 1;
    const part = path[depth]!;
    const parent = path[depth - 1];
    const siblings = parent?.kind === 'group' ? parent.parts : this.parts;
    const next = siblings.indexOf(part) + 1;
    if (part.loop) {
      // What must not follow a loop must not come between its rounds either.
      const absences = [
        ...passed,
        ...absencesAt(siblings, next).filter(({ kind }) => kind === 'notFollowedBy'),
      ];
      this.#enter(part, { depth, repeats: true, absences }, part.loop);
    }
    const absences = this.#enterFrom(siblings, next, { depth, repeats: false, absences: passed });
    if (absences && parent) this.#leave(path.slice(0, -1), absences);
    else if (absences) this.#addEnding(absences);
  }

  /** Adds the transitions into the parts from `start` on. If they can all be skipped, returns the absences passed by then. */
  #enterFrom(
    parts: readonly Part[],
    start: number,
    route: Route,
    entry?: Entry,
  ): readonly AbsencePart[] | undefined {
    let { absences } = route;
    for (const [index, part] of parts.entries()) {
      if (index < start) continue;
      if (isPositive(part))
        this.#enter(part, { ...route, absences }, index === 0 && entry ? entry : entryOf(part, entry));
      if (!isSkippable(part)) return undefined;
      if (!isPositive(part)) absences = [...absences, part];
    }
    return absences;
  }

  #enter(part: Positive, route: Route, entry: Entry): void {
    const first = this.all.length;
    if (part.kind === 'group') {
      this.#enterFrom(part.parts, 0, route, entry);
      // A greedy step overrules the transitions that skip the step, but not those that skip its group.
      if (route.repeats || !part.parts.every(isSkippable)) this.#closeGreed(first);
      return;
    }
    const to = this.steps.find((step) => step.part === part)!;
    const greedy = part.loop?.greedy && (entry === part.loop || part.optional);
    this.all.push({
      ...route,
      index: first,
      to,
      link: entry.link,
      gapMs: entry.gapMs,
      overrules: greedy ? Infinity : 0,
    });
  }

  #addEnding(absences: readonly AbsencePart[]): void {
    const last = lastOf(this.parts);
    const waits =
      last.kind === 'notFollowedBy' ||
      (last.kind === 'notNext' && absences.some(({ kind }) => kind === 'notFollowedBy'));
    const to =
      waits && absences.includes(last)
        ? 'deadline'
        : absences.some(({ kind }) => kind === 'notNext')
          ? 'next'
          : 'now';
    const gapMs = to === 'now' || isPositive(last) ? Infinity : last.gapMs;
    this.all.push({
      index: this.all.length,
      to,
      link: 'followedByAny',
      gapMs,
      depth: 0,
      repeats: false,
      absences,
      overrules: 0,
    });
  }

  #closeGreed(first: number): void {
    for (const transition of this.all.slice(first))
      transition.overrules = Math.min(transition.overrules, this.all.length);
  }
}

type Route = Pick<Transition, 'depth' | 'repeats' | 'absences'>;
type Entry = Pick<Transition, 'link' | 'gapMs'>;

/** A part that comes first in its group, because those before it are skipped, takes the group's contiguity. */
function entryOf(part: Positive, entry: Entry | undefined): Entry {
  return { link: (entry ?? part).link, gapMs: Math.min(part.gapMs, entry?.gapMs ?? Infinity) };
}

function absencesAt(parts: readonly Part[], start: number): AbsencePart[] {
  const end = parts.findIndex((part, index) => index >= start && isPositive(part));
  return parts.slice(start, end < 0 ? undefined : end) as AbsencePart[];
}

export function lastOf(parts: readonly Part[]): StepPart | AbsencePart {
  const last = parts.at(-1)!;
  return last.kind === 'group' ? lastOf(last.parts) : last;
}

/** A transition that a partial match can take: its index, followed by the round counts that taking it would give. */
export type OpenTransition = readonly number[];

/** Adds the transitions that are open after a step has taken an event, by the transition `taken`. */
export function openTransitionsAfter(step: Step, taken: OpenTransition, into: OpenTransition[]): void {
  const { path } = step;
  for (const transition of step.onward) {
    let allowed = !transition.repeats || taken[transition.depth + 1]! < path[transition.depth]!.loop!.max;
    for (
      let depth = transition.repeats ? transition.depth + 1 : transition.depth;
      allowed && depth < path.length;
      depth++
    ) {
      allowed = taken[depth + 1]! >= (path[depth]!.loop?.min ?? 1);
    }
    if (!allowed) continue;
    const open = withRounds(transition, taken);
    if (!into.some((other) => other.every((item, at) => item === open[at]))) into.push(open);
  }
}

export function withRounds(transition: Transition, before: OpenTransition): OpenTransition {
  const open = [transition.index];
  if (typeof transition.to === 'string') return open;
  const { path } = transition.to;
  for (let depth = 0; depth < path.length; depth++) {
    const { loop } = path[depth]!;
    if (depth < transition.depth) open.push(before[depth + 1]!);
    else if (depth > transition.depth || !transition.repeats) open.push(1);
    // An unbounded loop stops counting at its minimum, so transitions that differ only in a higher count are merged.
    else open.push(Math.min(before[depth + 1]! + 1, loop!.max === Infinity ? loop!.min : Infinity));
  }
  return open;
}
