/** Which events may be skipped before a step's event: none, those that do not match, or any. */
export type Contiguity = 'next' | 'followedBy' | 'followedByAny';

export type Condition = (record: unknown, matched: object) => unknown;

/** A step or a group with its quantifiers and limits. A limit that is not set is `Infinity`. */
interface Quantified {
  readonly link: Contiguity;
  /** The longest wait since the event before. */
  readonly gapMs: number;
  readonly optional: boolean;
  readonly loop: Loop | undefined;
}

export interface Loop {
  readonly min: number;
  readonly max: number;
  /** The contiguity between two rounds of the loop. `gapMs` also applies between rounds. */
  readonly link: Contiguity;
  readonly gapMs: number;
  readonly greedy: boolean;
  readonly until: Condition | undefined;
}

export interface StepPart extends Quantified {
  readonly kind: 'step';
  readonly name: string;
  readonly condition: Condition | undefined;
}

export interface GroupPart extends Quantified {
  readonly kind: 'group';
  readonly parts: readonly Part[];
}

export interface AbsencePart {
  readonly kind: 'notNext' | 'notFollowedBy';
  readonly name: string;
  readonly condition: Condition | undefined;
  readonly gapMs: number;
}

export type Positive = StepPart | GroupPart;
export type Part = Positive | AbsencePart;

export interface PatternData {
  readonly parts: readonly Part[];
  readonly withinMs: number;
}

export function isPositive(part: Part): part is Positive {
  return part.kind === 'step' || part.kind === 'group';
}

/** Whether a match can leave this part out. */
export function isSkippable(part: Part): boolean {
  return !isPositive(part) || part.optional || (part.kind === 'group' && part.parts.every(isSkippable));
}

/** Steps and absences, in order. */
export function namedParts(parts: readonly Part[]): (StepPart | AbsencePart)[] {
  return parts.flatMap((part) => (part.kind === 'group' ? namedParts(part.parts) : [part]));
}

export function labelOf(part: Part): string {
  return part.kind === 'group'
    ? `the group that begins with "${namedParts(part.parts)[0]!.name}"`
    : `the step "${part.name}"`;
}

/** Describes the structure that saved partial matches depend on. It leaves out conditions and durations. */
export function shapeOf(parts: readonly Part[]): string {
  const shapes = parts.map((part, index) => {
    if (!isPositive(part)) return `${part.kind}(${JSON.stringify(part.name)})`;
    const { loop } = part;
    return [
      `${index === 0 ? 'begin' : part.link}(${part.kind === 'step' ? JSON.stringify(part.name) : shapeOf(part.parts)})`,
      loop && (loop.max === Infinity ? `timesOrMore(${loop.min})` : `times(${loop.min}, ${loop.max})`),
      loop && { next: 'consecutive()', followedBy: '', followedByAny: 'allowCombinations()' }[loop.link],
      loop?.greedy && 'greedy()',
      part.optional && 'optional()',
    ];
  });
  return shapes.flat().filter(Boolean).join('.');
}
