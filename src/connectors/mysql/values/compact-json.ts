import type { ColumnVector } from '../../../table/column-vector.ts';

const [SPACE, QUOTE, BACKSLASH] = [0x20, 0x22, 0x5c];

/** Adds MySQL's text for a JSON value, without the spaces that lie outside its strings. */
export function pushCompactJson(into: ColumnVector, text: Buffer): void {
  let [from, inString] = [0, false];
  for (let at = 0; at < text.length; at++) {
    const byte = text[at];
    if (byte === BACKSLASH) at++;
    else if (byte === QUOTE) inString = !inString;
    else if (byte === SPACE && !inString) {
      into.data.append(text, from, at);
      from = at + 1;
    }
  }
  into.pushBytes(text, from, text.length);
}
