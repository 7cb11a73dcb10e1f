// Random patterns with their input, as plain data, so that Tailrace and the program in java/ can both run them.
import { range } from '../../support/engine.ts';
import { dice } from '../../support/scale.ts';

/** Its name is a letter and a number. */
export type Letter = { name: string; key: string; time: number; value: number };

type Contiguity = 'next' | 'followedBy' | 'followedByAny';

export interface Part {
  link: Contiguity | 'notNext' | 'notFollowedBy';
  /** A step has these: the letters that fit, and perhaps a step whose last value an event must reach. */
  name?: string;
  letters?: string;
  atLeast?: string;
  group?: Part[];
  optional?: boolean;
  gap?: number;
  loop?: { min: number; max?: number; link?: Contiguity; greedy?: boolean; until?: string; gap?: number };
}

export interface Case {
  parts: Part[];
  within?: number;
  skip: 'none' | 'to-next' | 'past-last' | { toFirst: string } | { toLast: string };
  maxDelay: number;
  events: Letter[];
}

export const isAbsence = (part?: Part) => part?.link.startsWith('not') ?? false;
export const isSkippable = (part: Part): boolean =>
  isAbsence(part) || part.optional || (part.group?.every(isSkippable) ?? false);
export const allParts = (parts: Part[]): Part[] =>
  parts.flatMap((part) => [part, ...allParts(part.group ?? [])]);

/** Events that fit no step. They take each key past every deadline, and then the watermark past themselves. */
export const closing = (time: number): Letter[] =>
  ['k', 'other', 'closing'].map((key, index) => ({ name: 'z', key, time: time + 20 + 5 * index, value: 0 }));

/** An endless supply of valid cases. */
export function* randomCases(stream: number): Generator<Case> {
  const roll = dice(stream);
  const pick = <T>(...options: T[]) => options[roll(options.length)];
  const sometimes = <T>(oneIn: number, make: () => T) => (roll(oneIn) === 0 ? make() : undefined);
  const letters = () => pick('a', 'b', 'c', 'a', 'b', 'c', 'ab', 'bc', 'ac');

  function randomParts(names: string[], nesting: number): Part[] {
    const parts: Part[] = [];
    for (let count = nesting === 0 ? 2 + roll(3) : 1 + roll(2); parts.length < count;) {
      const before = parts.findLast((part) => !isAbsence(part));
      const atLeast = sometimes(5, () => pick(...names));
      if (before && !isSkippable(before) && roll(5) === 0) {
        parts.push({
          link: pick('notNext', 'notFollowedBy'),
          name: `not${nesting}${names.length}${parts.length}`,
          letters: pick('a', 'b', 'c', 'd', 'd'),
          atLeast,
        });
        continue;
      }
      const part: Part = { link: pick('next', 'followedBy', 'followedBy', 'followedByAny') };
      if (nesting < 2 && roll(6) === 0) part.group = randomParts(names, nesting + 1);
      else {
        names.push(`s${names.length}`);
        Object.assign(part, {
          name: names.at(-1),
          letters: letters(),
          atLeast: atLeast ?? sometimes(8, () => names.at(-1)),
        });
      }
      if (!isSkippable(part)) part.loop = sometimes(3, () => randomLoop(!part.group));
      part.optional = sometimes(5, () => true);
      if (before) part.gap = sometimes(6, () => 2 + roll(4));
      parts.push(part);
    }
    return parts;
  }

  function randomLoop(mayBeGreedy: boolean): Part['loop'] {
    const min = pick(1, 1, 2, 2, 3);
    const max = sometimes(2, () => Math.max(2, min + roll(3)));
    const link = pick(undefined, undefined, 'next' as const, 'followedByAny' as const);
    const greedy = mayBeGreedy && link !== 'followedByAny' ? sometimes(2, () => true) : undefined;
    return {
      min,
      max,
      link,
      greedy,
      until: sometimes(3, () => pick('c', 'd', 'd')),
      gap: sometimes(10, () => 2 + roll(4)),
    };
  }

  /** Times are close, so that many events lie on a deadline, or share their time. Some are late. */
  function randomEvents(): Letter[] {
    let time = pick(0, -7, 10, 10, 10, 10, 10, 1_767_225_600_000);
    const events = range(8 + roll(14)).map((index) => ({
      name: `${pick(...'aaabbbcccd')}${index}`,
      key: pick('k', 'k', 'k', 'k', 'other'),
      time: (time += index === 0 ? 0 : pick(0, 1, 1, 1, 2)) - (index > 0 && roll(8) === 0 ? roll(5) : 0),
      value: roll(4),
    }));
    return [...events, ...closing(time)];
  }

  for (;;) {
    const names: string[] = [];
    const parts = randomParts(names, 0);
    const last = allParts(parts).at(-1)!;
    if (last.link === 'notFollowedBy') last.gap = sometimes(3, () => 2 + roll(4));
    const endsInAbsence =
      allParts(parts)
        .slice(-3)
        .some(({ link }) => link === 'notFollowedBy') && isAbsence(last);
    const within = roll(4) > 0 || (endsInAbsence && !last.gap) ? 5 + roll(8) : undefined;
    const skip = pick<Case['skip']>(
      'none',
      'none',
      'to-next',
      'past-last',
      { toFirst: pick(...names) },
      { toLast: pick(...names) },
    );
    yield { parts, within, skip, maxDelay: roll(4), events: randomEvents() };
  }
}
