/** What the symbols of Java's regular expressions mean, as JavaScript source for the `u` flag. */

export const ANY = String.raw`[\s\S]`;
export const LINE_END = String.raw`\n\r\x85\u2028\u2029`;

const NOT_INSIDE_CRLF = String.raw`(?!(?<=\r)\n)`;
const BEFORE_LAST_LINE_END = String.raw`(?=(?:\r\n|[${LINE_END}])?$)${NOT_INSIDE_CRLF}`;
/** Up to Java 18, a word has letters of any script for `\b`, though not for `\w`. */
const WORD = String.raw`[\p{L}\p{Nd}_]`;
const BOUNDARY = `(?:(?<=${WORD})(?!${WORD})|(?<!${WORD})(?=${WORD}))`;
/** V8 tries an empty match between the halves of a character too. */
const NOT_INSIDE_CHARACTER = `(?:^|(?<=${ANY}))`;

/** Those that end in `m` are for the flag of that name. */
export const ANCHORS = new Map([
  ['^', '^'],
  ['^m', `(?:^|(?<=[${LINE_END}]))${NOT_INSIDE_CRLF}(?!$)`],
  ['$', BEFORE_LAST_LINE_END],
  ['$m', `(?=[${LINE_END}]|$)${NOT_INSIDE_CRLF}`],
  ['\\A', '^'],
  ['\\z', '$'],
  ['\\Z', BEFORE_LAST_LINE_END],
  ['\\b', BOUNDARY],
  ['\\B', `(?!${BOUNDARY})${NOT_INSIDE_CHARACTER}`],
]);

/** The insides of character classes, as are the properties. */
export const CLASS_ESCAPES = new Map([
  ['d', '0-9'],
  ['w', 'A-Za-z0-9_'],
  ['s', String.raw`\t-\r\x20`],
  ['h', String.raw`\t\x20\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000`],
  ['v', String.raw`\n-\r\x85\u2028\u2029`],
]);

export const CONTROL_ESCAPES = new Map(Object.entries({ a: 7, t: 9, n: 10, f: 12, r: 13, e: 27 }));

const POSIX = new Map(
  Object.entries({
    Lower: 'a-z',
    Upper: 'A-Z',
    ASCII: String.raw`\x00-\x7f`,
    Alpha: 'A-Za-z',
    Digit: '0-9',
    Alnum: 'A-Za-z0-9',
    Punct: String.raw`\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e`,
    Graph: String.raw`\x21-\x7e`,
    Print: String.raw`\x20-\x7e`,
    Blank: String.raw`\t\x20`,
    Cntrl: String.raw`\x00-\x1f\x7f`,
    XDigit: '0-9A-Fa-f',
    Space: CLASS_ESCAPES.get('s')!,
  }),
);

export function propertyOf(name: string, ignoresCase: boolean): string | undefined {
  if (POSIX.has(name)) return POSIX.get(ignoresCase && /^(?:Lower|Upper)$/.test(name) ? 'Alpha' : name);
  const general = /^(?:Is|gc=)?([LMNPSZC][a-z]?)$|^Is(Alphabetic|Letter|Ideographic|Punctuation)$/.exec(name);
  const script = /^(?:Is|sc=|script=)(\w+)$/.exec(name)?.[1];
  const property = general ? (general[1] ?? general[2]!) : `Script=${script}`;
  try {
    return new RegExp(`\\p{${ignoresCase && /^L[lut]$/.test(property) ? 'LC' : property}}`, 'u').source;
  } catch {
    return undefined;
  }
}

export function literal(code: number): string {
  return `\\u{${code.toString(16)}}`;
}

/** The other case of the letters in a range. Java's `(?i)` knows only those of ASCII. */
export function caseless(from: number, to: number): string {
  const other = (first: number, shift: number): string => {
    const [low, high] = [Math.max(from, first), Math.min(to, first + 25)];
    return low <= high ? `${literal(low + shift)}-${literal(high + shift)}` : '';
  };
  return other(0x41, 32) + other(0x61, -32);
}
