import { IntegerReader, IntegerWriter } from './integer-text.ts';
import type { Partial } from './matcher.ts';
import type { Trail } from './trail.ts';
import type { OpenTransition } from './transitions.ts';

/** The matching state of one key. It exists while any of the key's events may still be part of a match. */
export interface Matching {
  /** The number of events that the key has had since this state was created. */
  events: number;
  partials: Partial[];
  /** Complete matches that wait because an earlier partial match might skip them, in the order of their first events. */
  held: Trail[];
  /** When the key has this many links, the unreachable ones are dropped. */
  compactAt: number;
}

/**
 * Small matching state is stored as one short string. With a dozen objects for each partial match, garbage collection
 * and checkpoints would cost more than the matching.
 */
export type StoredMatching = Matching | string;

/**
 * Larger state stays as objects, since parsing costs time for each partial match and discards the conditions' cached
 * arrays.
 */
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
