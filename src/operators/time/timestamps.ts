import { MAX_TIME_MS } from '../../base/format.ts';
import type { TimeReader } from '../../base/time-text.ts';
import { settled } from '../../base/user-code.ts';

/** Milliseconds since 1970, a `Date`, or text such as `2026-03-01T12:00:00Z`. */
export type Timestamp = number | bigint | Date | string;

/** Without a zone, `Date.parse` would use that of the machine. */
const ISO_WITH_ZONE = /^(\d{4})-(\d\d)-(\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;

/** Whole milliseconds, or NaN if this is no time. Without `readText`, the only text is ISO 8601 with a zone. */
export function millisecondsOf(timestamp: unknown, readText?: TimeReader): number {
  const ms = typeof timestamp === 'number' ? timestamp : convert(settled(timestamp), readText);
  return Math.abs(ms) <= MAX_TIME_MS ? Math.floor(ms) : NaN;
}

function convert(timestamp: unknown, readText: TimeReader | undefined): number {
  if (typeof timestamp === 'bigint' || timestamp instanceof Date) return Number(timestamp);
  if (typeof timestamp !== 'string') return NaN;
  const parts = ISO_WITH_ZONE.exec(timestamp);
  // `readText` returns a message for invalid text, which `Number` turns into NaN.
  if (!parts) return Number(readText?.(timestamp));
  // `Date.parse` takes 30 February for a day in March.
  const day = Number(parts[3]);
  const exists =
    day < 29 || new Date(Date.UTC(Number(parts[1]), Number(parts[2]) - 1, day)).getUTCDate() === day;
  return exists ? Date.parse(parts[0]) : NaN;
}
