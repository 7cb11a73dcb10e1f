import { decodeText, minCharacterBytes, surelyHolds } from '../values/charsets.ts';
import { Unsure } from './errors.ts';
import type { Token } from './lexer.ts';
import type { Session } from './session.ts';

/** The text of an enum's or set's label in a column of this character set. */
export function labelOf({ kind, text }: Token, charset: string, session: Session): string {
  const label =
    kind === 'string' ? text : decodeText(bytesOf(kind, text, minCharacterBytes(charset)), charset);
  // A string passes through three character sets, and what one of them lacks becomes a question mark.
  const passed = kind === 'string' ? [session.clientCharset, session.connectionCharset, charset] : [charset];
  if (!passed.every((each) => surelyHolds(each, label))) throw new Unsure();
  let end = label.length;
  while (charset !== 'binary' && label[end - 1] === ' ') end--;
  return label.slice(0, end);
}

/** Zeros in front fill the first byte, and then the first character. */
function bytesOf(kind: Token['kind'], digits: string, characterBytes: number): Buffer {
  const [radix, perByte] = kind === 'hex' ? [16, 2] : [2, 8];
  const bytes = Buffer.alloc(Math.ceil(digits.length / perByte / characterBytes) * characterBytes);
  const padded = digits.padStart(bytes.length * perByte, '0');
  for (let at = 0; at < bytes.length; at++)
    bytes[at] = parseInt(padded.slice(at * perByte, (at + 1) * perByte), radix);
  return bytes;
}

/** The characters of the longest value. */
export function labelledLength(kind: 'enum' | 'set', members: readonly string[]): number {
  const lengths = members.map((label) => [...label].length);
  if (kind === 'enum') return lengths.reduce((longest, length) => Math.max(longest, length));
  return lengths.reduce((sum, length) => sum + 1 + length);
}
