import { MAX_TIME_MS } from './clock.ts';

/**
 * Gives the milliseconds by which a named zone is ahead of UTC at a time. Each answer takes microseconds.
 * Throws a RangeError for an unknown zone.
 */
export function zoneOffsets(zone: string): (time: number) => number {
  const format = new Intl.DateTimeFormat('en-US', { timeZone: zone, timeZoneName: 'longOffset' });
  return (time) => {
    const text = format.format(Math.max(-MAX_TIME_MS, Math.min(time, MAX_TIME_MS)));
    const [, sign, hours = 0, minutes = 0, seconds = 0] = /GMT(?:([-+−])(\d+):(\d+)(?::(\d+))?)?/.exec(text)!;
    return (sign === '+' ? 1000 : -1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  };
}
