import v8 from 'node:v8';

/** V8 parses any depth, but copying a value to a thread or saving it recurses. */
const MAX_DEPTH = 1000;
/** `{}` takes 64 bytes, and a record is held more than once on its way through a job. */
const HEAP_BYTES_PER_VALUE = 256;
const MAX_VALUES = Math.floor(v8.getHeapStatistics().heap_size_limit / HEAP_BYTES_PER_VALUE);

/** Text of up to this length cannot be JSON that is beyond the limits. */
export const ALWAYS_SAFE_CHARS = 2 * MAX_DEPTH;

const [QUOTE, BACKSLASH, COMMA, COLON] = [0x22, 0x5c, 0x2c, 0x3a];
const [OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = [0x5b, 0x5d, 0x7b, 0x7d];

/** The text exceeds a limit, so it was not parsed. The caller adds the message's subject, as in "is nested …". */
export class JsonLimitError extends Error {}

/** Throws for JSON that would overflow the stack or the heap. V8 ends the process for the latter, so this comes first. */
export function checkJsonLimits(text: string): void {
  if (text.length <= ALWAYS_SAFE_CHARS || (text.length <= MAX_VALUES && hasFewBrackets(text))) return;
  let [depth, values] = [0, 1];
  for (let at = 0; at < text.length; at++) {
    const char = text.charCodeAt(at);
    if (char === QUOTE) at = closingQuote(text, at);
    else if (char === COMMA || char === COLON) values++;
    else if (char === CLOSE_ARRAY || char === CLOSE_OBJECT) depth--;
    else if (char === OPEN_ARRAY || char === OPEN_OBJECT) {
      const next = text.charCodeAt(at + 1);
      if (next !== CLOSE_ARRAY && next !== CLOSE_OBJECT) values++;
      if (++depth > MAX_DEPTH)
        throw new JsonLimitError(`is nested deeper than the limit of ${MAX_DEPTH} levels. Flatten it.`);
    }
    if (values > MAX_VALUES)
      throw new JsonLimitError(
        `has more than ${MAX_VALUES} values and names, which is the limit for this heap. Split it into ` +
          "several records, or raise Node's --max-old-space-size.",
      );
  }
}

/** Native searches settle most long lines at a fraction of the cost of a scan. */
function hasFewBrackets(text: string): boolean {
  let count = 0;
  for (const bracket of '[{')
    for (let at = text.indexOf(bracket); at >= 0; at = text.indexOf(bracket, at + 1))
      if (++count > MAX_DEPTH) return false;
  return true;
}

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((at - before) % 2 === 1) return at;
  }
  return text.length;
}
