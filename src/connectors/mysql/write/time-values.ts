import { timeReader } from '../../../base/time-text.ts';
import type { ColumnDefinition } from '../catalog/definition.ts';

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?$/;
const DURATION = /^(-?\d{1,3}:\d\d(?::\d\d)?)(\.\d+)?$/;
const readTime = timeReader({}, 'mysql.write()');

/** A DATE, DATETIME or TIMESTAMP in UTC. Only ISO 8601 text passes, since the server guesses at any other. */
export function momentText(value: unknown, column: ColumnDefinition): string | undefined {
  const text = typeof value === 'string' ? value : isoOf(value);
  const [, day, clock = '00:00', seconds = ':00', fraction = '', zone = 'Z'] = MOMENT.exec(text ?? '') ?? [];
  if (day === undefined) return undefined;
  // Without an offset, the zero and invalid dates that a source holds stay as they are.
  const utc = zone === 'Z' ? `${day}T${clock}${seconds}` : isoOf(readTime(text!));
  if (utc === undefined || column.kind === 'date') return utc?.slice(0, 10);
  return `${utc.slice(0, 10)} ${utc.slice(11, 19)}${cutFraction(fraction, column)}`;
}

/** A TIME. */
export function durationText(value: unknown, column: ColumnDefinition): string | undefined {
  const [, whole, fraction = ''] = (typeof value === 'string' && DURATION.exec(value)) || [];
  return whole && whole + cutFraction(fraction, column);
}

/** The server would round it when it stores a row and not when it looks for one, so a deletion would miss. */
function cutFraction(fraction: string, { size }: ColumnDefinition): string {
  return size === 0 ? '' : fraction.slice(0, size + 1);
}

function isoOf(value: unknown): string | undefined {
  const date = typeof value === 'number' ? new Date(value) : value;
  return date instanceof Date && !Number.isNaN(date.getTime()) ? date.toISOString() : undefined;
}
