const DIGITS_TO_ROUND = 16;
const LONG_DIGITS = new RegExp(`\\d{${DIGITS_TO_ROUND}}`);
const ZERO = '0'.charCodeAt(0);
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Whether `JSON.parse` might round an integer in these lines. It looks at little more than every sixteenth byte. */
export function hasLongDigits(bytes: Uint8Array): boolean {
  for (let last = DIGITS_TO_ROUND - 1; last < bytes.length;) {
    let at = last;
    while (at > last - DIGITS_TO_ROUND && (bytes[at]! ^ ZERO) <= 9) at--;
    if (at === last - DIGITS_TO_ROUND) return true;
    last = at + DIGITS_TO_ROUND;
  }
  return false;
}

/** Like `JSON.parse`, but an integer that a number would round becomes a bigint. */
export function parseLine(line: string): unknown {
  const value: unknown = JSON.parse(line);
  if (!LONG_DIGITS.test(line)) return value;
  let found = false;
  // Read a second time with those integers quoted: they are where the two readings differ in type.
  const quoted = line.replace(STRING_OR_NUMBER, (token) => {
    if (!/^-?\d+$/.test(token) || Number.isSafeInteger(Number(token))) return token;
    found = true;
    return `"${token}"`;
  });
  return found ? withBigints(value, JSON.parse(quoted)) : value;
}

function withBigints(rounded: unknown, quoted: unknown): unknown {
  if (typeof rounded === 'number' && typeof quoted === 'string') return BigInt(quoted);
  if (typeof rounded !== 'object' || rounded === null) return rounded;
  const fields = rounded as Record<string, unknown>;
  for (const name of Object.keys(fields)) {
    fields[name] = withBigints(fields[name], (quoted as Record<string, unknown>)[name]);
  }
  return fields;
}
