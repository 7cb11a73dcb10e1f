import { distance } from 'fastest-levenshtein';

const MAX_COMPARED_CHARS = 200;
const MIN_PART_CHARS = 4;

/** The candidate that was most likely meant. One that has the word as a part comes first, as hostname does for host. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = word.slice(0, MAX_COMPARED_CHARS).toLowerCase();
  let [best, least]: [string | undefined, number] = [undefined, Infinity];
  for (const candidate of candidates) {
    const known = candidate.toLowerCase();
    const edits = distance(typed, known);
    const isPart = typed.length >= MIN_PART_CHARS && known.includes(typed);
    const cost = isPart ? Math.min(edits, 1 + edits / known.length / 2) : edits;
    if (cost < least) [best, least] = [candidate, cost];
  }
  return best;
}
