import { type Link, linksUpTo, type Trail } from './trail.ts';
import type { Step } from './transitions.ts';

/** After a match, which other matches and partial matches are discarded. */
export type Skip<Name extends string = string> =
  'none' | 'to-next' | 'past-last' | { readonly toFirst: Name } | { readonly toLast: Name };

/** Returns the number of the event at which matching resumes. Whatever began earlier is discarded. */
export function resumeOrder(
  skip: Exclude<Skip, 'none'>,
  match: Trail,
  steps: readonly Step[],
  links: readonly Link[],
): number {
  if (skip === 'to-next') return match.first + 1;
  if (skip === 'past-last') return match.last + 1;
  const name = 'toFirst' in skip ? skip.toFirst : skip.toLast;
  const step = steps.findIndex(({ part }) => part.name === name);
  const last = match.lasts[step]!;
  // An optional step that took nothing skips nothing.
  return (
    ('toFirst' in skip ? linksUpTo(links, last, match.counts[step]!)[0] : links[last])?.order ?? -Infinity
  );
}
