import { surelyHolds } from '../values/charsets.ts';
import type { Session } from './session.ts';

/** Outside strict mode, the server cuts a longer comment. */
const MOST_CHARACTERS = { column: 1024, table: 2048 };

/** A comment as the server keeps it, which is in utf8mb3. Undefined if its text cannot be read for sure. */
export function storedComment(
  text: string,
  of: keyof typeof MOST_CHARACTERS,
  { clientCharset }: Session,
): string | undefined {
  if (!surelyHolds(clientCharset, text)) return undefined;
  return text.replace(/[\u{10000}-\u{10ffff}]/gu, '?').slice(0, MOST_CHARACTERS[of]);
}
