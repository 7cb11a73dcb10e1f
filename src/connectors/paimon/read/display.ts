import type { ColumnType } from '../../../cdc/schema.ts';
import { shortestFloat } from '../../../cdc/shortest-float.ts';
import type { Value } from './values.ts';

/** A value for people and other programs. A bigint stands only for a BIGINT that a number cannot hold. */
export type Cell = null | boolean | number | bigint | string | readonly Cell[];

const NANOS_PER_SECOND = 1_000_000_000n;
const MILLIS_PER_DAY = 86_400_000;

export function displayValue(value: Value, type: ColumnType): Cell {
  if (value === null) return null;
  switch (type.name) {
    case 'BIGINT':
      return Number.isSafeInteger(Number(value)) ? Number(value) : (value as bigint);
    case 'FLOAT':
      return shortestFloat(value as number);
    case 'DECIMAL':
      return decimalText(value as bigint, type.scale);
    case 'DATE':
      return isoSeconds((value as number) * MILLIS_PER_DAY).slice(0, -'T00:00:00'.length);
    case 'TIME':
      return timestampText(BigInt(value as number) * 1_000_000n, type.precision).slice('1970-01-01T'.length);
    case 'TIMESTAMP':
      return timestampText(value as bigint, type.precision);
    case 'TIMESTAMP_LTZ':
      return `${timestampText(value as bigint, type.precision)}Z`;
    default:
      return value instanceof Uint8Array ? Buffer.from(value).toString('hex') : (value as Cell);
  }
}

function decimalText(unscaled: bigint, scale: number): string {
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  const unsigned = scale === 0 ? digits : `${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
  return unscaled < 0n ? `-${unsigned}` : unsigned;
}

/** Has `precision` digits after the second, or more if the value holds more than its type declares. */
function timestampText(nanos: bigint, precision: number): string {
  const withinSecond = ((nanos % NANOS_PER_SECOND) + NANOS_PER_SECOND) % NANOS_PER_SECOND;
  const seconds = isoSeconds(Number((nanos - withinSecond) / 1_000_000n));
  const fraction = String(withinSecond).padStart(9, '0').replace(/0+$/, '').padEnd(precision, '0');
  return fraction ? `${seconds}.${fraction}` : seconds;
}

function isoSeconds(millis: number): string {
  return new Date(millis).toISOString().slice(0, -'.000Z'.length);
}
