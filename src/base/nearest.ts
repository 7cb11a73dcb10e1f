import { distance } from 'fastest-levenshtein';

const MAX_COMPARED_CHARS = 200;
const MIN_PART_CHARS = 4;
const MAX_SLIPS = 2;

/** The candidate that was most likely meant. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  let [best, least]: [string | undefined, number] = [undefined, Infinity];
  for (const candidate of candidates) {
    const slips = slipsBetween(word, candidate);
    if (slips < least) [best, least] = [candidate, slips];
  }
  return best;
}

export function isNear(word: string, candidate: string): boolean {
  return slipsBetween(word, candidate) <= MAX_SLIPS;
}

/** Returns an edit distance in which a part of a name, such as host for hostname, counts as little more than one typo. */
function slipsBetween(word: string, candidate: string): number {
  const [typed, known] = [word.slice(0, MAX_COMPARED_CHARS).toLowerCase(), candidate.toLowerCase()];
  const edits = distance(typed, known);
  const isPart = typed.length >= MIN_PART_CHARS && known.includes(typed);
  return isPart ? Math.min(edits, 1 + edits / known.length / 2) : edits;
}
