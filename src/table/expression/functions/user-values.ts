import type { ColumnType } from '../../schema.ts';
import { shortestFloat } from '../../shortest-float.ts';
import { fitsInteger, isBinary, isFloating, isInteger, isText } from '../../types.ts';
import { dateText, timestampText, timeText } from '../../value-text.ts';
import { type Calculation, type Value } from '../compiled.ts';
import { fromNanos, isInCalendar, nanosOfMillis } from '../time/civil.ts';
import { readSpelling } from '../time/spelling.ts';
import { type DecimalType } from '../typing/type-rules.ts';
import { Decimal } from '../../decimal.ts';
import { floatingOf, integerOf } from '../values/numbers.ts';

/** Takes what a user's function returned. */
interface Intake {
  /** Undefined if the type cannot hold it. */
  readonly read: (result: unknown) => Value | undefined;
  readonly expected: string;
}

/** A value as a user's function gets it. It shares no memory with the row. */
export function presenterOf(type: ColumnType): Calculation<unknown> {
  if (isBinary(type)) return (bytes: Buffer) => Buffer.from(bytes);
  switch (type.name) {
    case 'FLOAT':
      return shortestFloat;
    case 'DECIMAL':
      return (value: Decimal) => value.round(Math.max(value.scale, type.scale)).toString();
    case 'DATE':
      return dateText;
    case 'TIME':
      return (millis: number) => timeText(millis, type.precision);
    case 'TIMESTAMP':
    case 'TIMESTAMP_LTZ':
      return (nanos: bigint) => timestampText(nanos, type.precision) + (type.name === 'TIMESTAMP' ? '' : 'Z');
    case 'ARRAY<STRING>':
      return (elements: readonly string[]) => [...elements];
    default:
      return (value: Value) => value;
  }
}

export function intakeOf(type: ColumnType): Intake {
  if (isText(type))
    return { expected: 'a string', read: (result) => (isUnicode(result) ? result : undefined) };
  if (isBinary(type))
    return {
      expected: 'a Buffer or a Uint8Array',
      read: (result) => (result instanceof Uint8Array ? Buffer.from(result) : undefined),
    };
  if (isFloating(type))
    return {
      expected: 'a number',
      read: (result) => (typeof result === 'number' ? floatingOf(result, type) : undefined),
    };
  if (isInteger(type))
    return {
      expected: 'a whole number or a bigint within its range',
      read: (result) => {
        const whole =
          typeof result === 'bigint' || Number.isSafeInteger(result) ? BigInt(result as number) : undefined;
        return whole !== undefined && fitsInteger(whole, type) ? integerOf(whole, type) : undefined;
      },
    };
  switch (type.name) {
    case 'BOOLEAN':
      return {
        expected: 'true or false',
        read: (result) => (typeof result === 'boolean' ? result : undefined),
      };
    case 'DECIMAL':
      return {
        expected: "text such as '-12.50', or a bigint, that fits without rounding",
        read: (result) => readDecimal(result, type),
      };
    case 'ARRAY<STRING>':
      return { expected: 'an array of strings and nulls', read: readArray };
    default: {
      const examples = { DATE: "'2025-03-01'", TIME: "'09:40:00'", TIMESTAMP: "'2025-03-01T09:40:00'" };
      const example = examples[type.name as keyof typeof examples] ?? "'2025-03-01T09:40:00Z', or a Date";
      return {
        expected: `text such as ${example}, no finer than the type`,
        read: (result) => readTemporal(result, type),
      };
    }
  }
}

function isUnicode(result: unknown): result is string {
  return typeof result === 'string' && !/\p{Cs}/u.test(result);
}

function readArray(result: unknown): Value | undefined {
  const elements = Array.isArray(result) ? [...(result as unknown[])] : undefined;
  return elements?.every((element) => element === null || isUnicode(element)) ? elements : undefined;
}

function readDecimal(result: unknown, { precision, scale }: DecimalType): Decimal | undefined {
  const exact =
    typeof result === 'string' || typeof result === 'bigint' ? Decimal.parse(String(result)) : null;
  const scaled = exact?.withScale(scale);
  return scaled?.fits(precision) ? scaled : undefined;
}

function readTemporal(result: unknown, type: ColumnType): Value | undefined {
  const isInstant = type.name === 'TIMESTAMP_LTZ';
  let nanos: bigint;
  if (isInstant && result instanceof Date && !Number.isNaN(result.getTime()))
    nanos = nanosOfMillis(result.getTime());
  else {
    const reading = typeof result === 'string' ? readSpelling(result) : null;
    if (reading?.hasDate !== (type.name !== 'TIME') || reading.hasTime !== (type.name !== 'DATE'))
      return undefined;
    if (isInstant !== (reading.offset !== undefined)) return undefined;
    nanos = reading.local - (reading.offset ?? 0n);
  }
  const finest = 10n ** BigInt(9 - ('precision' in type ? type.precision : 0));
  return isInCalendar(nanos) && nanos % finest === 0n ? fromNanos(type)(nanos) : undefined;
}
