import type { Step } from './ways.ts';

/**
 * One event, as one step took it. A key's links are in one list, which its partial matches share: each
 * points at the last link of every step, and a link at the one before. Nothing is nested or ever changed,
 * so a long loop costs no stack, and dropping one partial match cannot harm another.
 */
export interface Link {
  readonly record: unknown;
  /** The event's number among those of its key. */
  readonly order: number;
  /** The index of the same step's link before this one. */
  readonly previous: number;
}

export const NO_LINK = -1;

/** The events of a match or a partial one. */
export interface Trail {
  /** The `order` of its first event and of its last. */
  readonly first: number;
  readonly last: number;
  /** By step, the index of its last link. */
  lasts: readonly number[];
}

export function recordsOf(links: readonly Link[], last: number): unknown[] {
  const records: unknown[] = [];
  for (let at = last; at !== NO_LINK; at = links[at]!.previous) records.push(links[at]!.record);
  return records.reverse();
}

export function firstLinkOf(links: readonly Link[], last: number): Link | undefined {
  let link = links[last];
  while (link && link.previous !== NO_LINK) link = links[link.previous];
  return link;
}

/** What the user gets: an array for a step that repeats, else its event if it has one. */
export function matchOf(steps: readonly Step[], links: readonly Link[], { lasts }: Trail): object {
  const match: Record<string, unknown> = {};
  for (const { index, part, path } of steps) {
    const last = lasts[index]!;
    if (path.some(({ loop }) => loop)) match[part.name] = recordsOf(links, last);
    else if (last !== NO_LINK) match[part.name] = links[last]!.record;
  }
  return match;
}

/** The links that these trails still reach. The trails are changed to point into the new list. */
export function compact(links: readonly Link[], trails: readonly Trail[]): Link[] {
  const places = new Int32Array(links.length).fill(NO_LINK);
  for (const { lasts } of trails) {
    for (let at of lasts)
      for (; at !== NO_LINK && places[at] === NO_LINK; at = links[at]!.previous) places[at] = 0;
  }
  const placeOf = (at: number): number => (at === NO_LINK ? NO_LINK : places[at]!);
  const kept: Link[] = [];
  links.forEach((link, at) => {
    if (places[at] === NO_LINK) return;
    const previous = placeOf(link.previous);
    places[at] = kept.push(previous === link.previous ? link : { ...link, previous }) - 1;
  });
  for (const trail of trails) trail.lasts = trail.lasts.map(placeOf);
  return kept;
}
