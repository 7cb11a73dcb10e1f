import { checkFunction, checkOptions } from '../base/options.ts';
import { timeReader, type TimeTextOptions } from '../base/time-text.ts';
import { type Duration, parseDuration } from '../base/units.ts';
import type { TimeSettings } from '../operators/time/event-time.ts';
import type { Timestamp } from '../operators/time/timestamps.ts';

export interface TimeOptions<T> extends TimeTextOptions {
  /** When the record's event happened. */
  readonly time: (record: T) => Timestamp;
  /** How far a record may lie behind the newest of its split without being late. Defaults to 0. */
  readonly maxDelay?: Duration;
  /** A split that has been silent for this long stops holding the watermark back. */
  readonly idleTimeout?: Duration;
  /** Once the whole source has been silent for this long, event time moves on with the clock. */
  readonly advanceWhenQuiet?: Duration;
  /** A record whose time is further ahead of the clock is rejected. */
  readonly maxAhead?: Duration;
}

export function timeSettings(options: TimeOptions<never>): TimeSettings {
  checkOptions(
    options,
    ['time', 'maxDelay', 'idleTimeout', 'advanceWhenQuiet', 'maxAhead', 'timeZone', 'dateOrder'],
    'from()',
  );
  checkFunction(options.time, 'The time option of from()');
  const limit = (name: 'idleTimeout' | 'advanceWhenQuiet' | 'maxAhead', least: number): number =>
    options[name] === undefined ? Infinity : parseDuration(options[name], `The ${name} of from()`, least);
  return {
    time: options.time as TimeSettings['time'],
    readText: timeReader(options, 'from()'),
    maxDelayMs: parseDuration(options.maxDelay ?? 0, 'The maxDelay of from()', 0),
    idleTimeoutMs: limit('idleTimeout', 1),
    advanceWhenQuietMs: limit('advanceWhenQuiet', 1),
    maxAheadMs: limit('maxAhead', 0),
  };
}
