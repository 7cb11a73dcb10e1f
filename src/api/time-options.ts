import { checkFunction, checkOptions } from '../base/options.ts';
import { timeReader, type TimeTextOptions } from '../base/time-text.ts';
import { type Duration, parseDuration } from '../base/units.ts';
import type { TimeSettings } from '../operators/time/event-time.ts';
import type { Timestamp } from '../operators/time/timestamps.ts';

export interface TimeOptions<T> extends TimeTextOptions {
  /** When the record's event happened. */
  readonly time: (record: T) => Timestamp;
  /**
   * How far a record may lie behind the newest of its split without being late. Without it that is 0, and a late record that
   * has no sink stops the job.
   */
  readonly maxDelay?: Duration;
  /** A split that has been silent for this long stops holding the watermark back. */
  readonly idleTimeout?: Duration;
  /** Once the whole source has been silent for this long, event time moves on with the clock. */
  readonly advanceWhenQuiet?: Duration;
  /** A record whose time is further ahead of the clock is rejected. Defaults to `'1d'`, and may be `Infinity`. */
  readonly maxAhead?: Duration;
  /** A split is not read while its watermark is further ahead of the lowest among the sources that have this option. */
  readonly maxDrift?: Duration;
}

const OPTIONS = ['time', 'maxDelay', 'idleTimeout', 'advanceWhenQuiet', 'maxAhead', 'timeZone', 'dateOrder'];

export function timeSettings(options: TimeOptions<never>, owner: 'from()' | 'assignTime()'): TimeSettings {
  checkOptions(options, owner === 'from()' ? [...OPTIONS, 'maxDrift'] : OPTIONS, owner);
  checkFunction(options.time, `The time option of ${owner}`);
  const given = (
    name: Exclude<keyof TimeOptions<never>, 'time' | keyof TimeTextOptions>,
    least: number,
  ): number | undefined =>
    options[name] === undefined ? undefined : parseDuration(options[name], `The ${name} of ${owner}`, least);
  return {
    time: options.time as TimeSettings['time'],
    readText: timeReader(options, owner),
    maxDelayMs: given('maxDelay', 0) ?? 0,
    hasMaxDelay: options.maxDelay !== undefined,
    idleTimeoutMs: given('idleTimeout', 1) ?? Infinity,
    advanceWhenQuietMs: given('advanceWhenQuiet', 1) ?? Infinity,
    maxAheadMs: options.maxAhead === Infinity ? Infinity : given('maxAhead', 0),
    maxDriftMs: given('maxDrift', 1) ?? Infinity,
  };
}
