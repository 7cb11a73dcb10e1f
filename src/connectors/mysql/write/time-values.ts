import { timeReader } from '../../../base/time-text.ts';
import type { ColumnDefinition } from '../catalog/definition.ts';
import type { Misfit } from './misfit.ts';

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(\.\d+)? ?(Z|[+-]\d\d(?::?\d\d)?)?)?$/;
const DURATION = /^(-?\d{1,3}:\d\d(?::\d\d)?)(\.\d+)?$/;
const readTime = timeReader({}, 'mysql.write()');

/** A DATE, DATETIME or TIMESTAMP in UTC. Only ISO 8601 text passes, since the server guesses at any other. */
export function momentText(value: unknown, column: ColumnDefinition, mustBeExact: boolean): string | Misfit {
  const text = typeof value === 'string' ? value : isoOf(value);
  const [, day, clock = '00:00', seconds = ':00', fraction = '', zone = 'Z'] = MOMENT.exec(text ?? '') ?? [];
  // Without an offset, the zero and invalid dates that a source holds stay as they are.
  const utc = day && (zone === 'Z' ? `${day}T${clock}${seconds}` : isoOf(readTime(text!)));
  if (utc === undefined) return { wanted: 'a Date, whole milliseconds since 1970, or ISO 8601 text' };
  const [date, time] = [utc.slice(0, 10), utc.slice(11, 19)];
  if (column.kind !== 'date') return withFraction(`${date} ${time}`, fraction, column, mustBeExact);
  // This also stops a count of days, as Debezium gives without a schema, from being taken for milliseconds.
  return mustBeExact && /[1-9]/.test(time + fraction)
    ? { wanted: "a day without a time in UTC, such as '2025-03-01'" }
    : date;
}

/** A TIME. */
export function durationText(
  value: unknown,
  column: ColumnDefinition,
  mustBeExact: boolean,
): string | Misfit {
  const [, whole, fraction = ''] = (typeof value === 'string' && DURATION.exec(value)) || [];
  return whole ? withFraction(whole, fraction, column, mustBeExact) : { wanted: "text such as '09:40:00'" };
}

/** Further digits are cut, since the server could round them up into the next day. `fraction` starts with its point. */
function withFraction(
  whole: string,
  fraction: string,
  { size }: ColumnDefinition,
  mustBeExact: boolean,
): string | Misfit {
  if (mustBeExact && /[1-9]/.test(fraction.slice(size + 1)))
    return { wanted: `up to ${size} digits after the second` };
  return size === 0 ? whole : whole + fraction.slice(0, size + 1);
}

function isoOf(value: unknown): string | undefined {
  const date = Number.isInteger(value) ? new Date(value as number) : value;
  return date instanceof Date && !Number.isNaN(date.getTime()) ? date.toISOString() : undefined;
}
