import { IntegerReader, IntegerWriter } from './integer-text.ts';
import type { Partial } from './matcher.ts';
import type { Trail } from './trail.ts';
import type { OpenTransition } from './transitions.ts';

/** What a key has while any of its events may still be part of a match. */
export interface Matching {
  /** How many events it has seen since then. */
  events: number;
  partials: Partial[];
  /** Matches that wait for a partial one that began earlier, since that might skip them. In order of their first events. */
  held: Trail[];
  /** The number of links at which those that nothing reaches are dropped. */
  compactAt: number;
}

/**
 * A small matching is stored as one short text. As a dozen objects for each partial match, many keys keep the garbage
 * collector and the checkpoints busier than the matching does.
 */
export type StoredMatching = Matching | string;

/** Reading the text costs time for each partial match, and ends the life of the arrays that conditions were shown. */
const [MAX_PARTIALS_AS_TEXT, MAX_LINKS_AS_TEXT] = [32, 64];

const writer = new IntegerWriter();

export function toStored(matching: Matching, links: number): StoredMatching {
  const { events, partials, held, compactAt } = matching;
  if (held.length > 0 || partials.length > MAX_PARTIALS_AS_TEXT || links > MAX_LINKS_AS_TEXT) return matching;
  writer.put(events);
  writer.put(compactAt);
  let startedBefore = 0;
  for (const { first, last, startedAt, lastAt, lasts, counts, ways: transitions } of partials) {
    writer.put(first);
    writer.put(last);
    writer.putList(lasts);
    writer.putList(counts);
    writer.put(startedAt - startedBefore);
    writer.put(lastAt - startedAt);
    writer.put(transitions.length);
    for (const transition of transitions) writer.putList(transition);
    startedBefore = startedAt;
  }
  return writer.take() ?? matching;
}

export function fromStored(stored: StoredMatching): Matching {
  if (typeof stored !== 'string') return stored;
  const reader = new IntegerReader(stored);
  const events = reader.next();
  const compactAt = reader.next();
  const partials: Partial[] = [];
  for (let startedAt = 0; reader.hasMore;) {
    partials.push({
      first: reader.next(),
      last: reader.next(),
      lasts: reader.nextList(),
      counts: reader.nextList(),
      startedAt: (startedAt += reader.next()),
      lastAt: startedAt + reader.next(),
      ways: readTransitions(reader),
    });
  }
  return { events, partials, held: [], compactAt };
}

function readTransitions(reader: IntegerReader): OpenTransition[] {
  const transitions = new Array<OpenTransition>(reader.next());
  for (let at = 0; at < transitions.length; at++) transitions[at] = reader.nextList();
  return transitions;
}
