import { TailraceError } from '../../../base/errors.ts';
import type { ColumnType } from '../../schema.ts';
import { MILLIS_PER_DAY, NANOS_PER_DAY } from '../../../base/time-units.ts';
import { typeText } from '../../types.ts';
import { dateText } from '../../value-text.ts';
import {
  type Civil,
  civilOf,
  dateOf,
  dayOfYear,
  fromNanos,
  inCalendar,
  millisOf,
  nanosOfMillis,
  plusMonths,
  toNanos,
  weekOf,
} from '../time/civil.ts';
import type { Shape, Step } from '../typing/arithmetic.ts';
import type { Context } from '../typing/context.ts';
import { convert } from '../typing/convert.ts';
import { constant, type Operand, strict } from '../typing/operand.ts';
import {
  BIGINT,
  DATE,
  INT,
  isTemporal,
  STRING,
  TIME,
  TIMESTAMP,
  TIMESTAMP_LTZ,
} from '../typing/type-rules.ts';
import { type Builtin, define } from './builtin.ts';

const TIME_PARTS = ['HOUR', 'MINUTE', 'SECOND'];
const PARTS = new Map<string, (civil: Civil) => number>([
  ['YEAR', ({ year }) => year],
  ['QUARTER', ({ month }) => Math.ceil(month / 3)],
  ['MONTH', ({ month }) => month],
  ['WEEK', (civil) => weekOf(civil, 'iso').week],
  ['DAY', ({ day }) => day],
  ['DOY', dayOfYear],
  ['DOW', ({ weekday }) => weekday + 1],
  ['HOUR', ({ hour }) => hour],
  ['MINUTE', ({ minute }) => minute],
  ['SECOND', ({ second }) => second],
]);
const PART_OF_FUNCTION = new Map([
  ['DAYOFYEAR', 'DOY'],
  ['DAYOFMONTH', 'DAY'],
  ['DAYOFWEEK', 'DOW'],
]);
const UNITS = new Map<string, { months: number } | { millis: number }>([
  ['YEAR', { months: 12 }],
  ['MONTH', { months: 1 }],
  ['DAY', { millis: MILLIS_PER_DAY }],
  ['HOUR', { millis: 3_600_000 }],
  ['MINUTE', { millis: 60_000 }],
  ['SECOND', { millis: 1000 }],
]);
const WHOLE_SECONDS: ColumnType = { name: 'TIME', precision: 0 };

export const DATES: Builtin[] = [
  define(['NOW', 'CURRENT_TIMESTAMP'], '', (_, { context }) => clock(context)),
  define('LOCALTIMESTAMP', '', (_, { context }) => convert(clock(context), TIMESTAMP, context)),
  define(['LOCALTIME', 'CURRENT_TIME'], '', (_, { context }) =>
    convert(clock(context), WHOLE_SECONDS, context),
  ),
  define('CURRENT_DATE', '', (_, { context }) => convert(clock(context), DATE, context)),
  define('EXTRACT', 'text, temporal', ([unit, value], { name, context }) =>
    extract(unitOf(unit!, PARTS, name), value!, context),
  ),
  define(
    ['YEAR', 'QUARTER', 'MONTH', 'WEEK', ...PART_OF_FUNCTION.keys(), ...TIME_PARTS],
    'temporal',
    ([value], { name, context }) => extract(PART_OF_FUNCTION.get(name) ?? name, value!, context),
  ),
  define('DATE_ADD', 'datetime, bigint', ([value, days], { context }) =>
    strict(STRING, [convert(value!, TIMESTAMP, context), days!], (local: bigint, count: bigint) =>
      dateText(dateOf(inCalendar(local + count * NANOS_PER_DAY))),
    ),
  ),
  define('TIMESTAMPADD', 'text, bigint, datetime', ([unit, count, value], { name, context }) =>
    added(unitOf(unit!, UNITS, name), count!, value!, context),
  ),
  define(
    ['TIMESTAMPDIFF', 'TIMESTAMP_DIFF'],
    'text, datetime, datetime',
    ([unit, ...ends], { name, context }) => difference(unitOf(unit!, UNITS, name), ends, context),
  ),
];

export function clock(context: Context): Operand {
  context.isVolatile = true;
  return { type: TIMESTAMP_LTZ, nullable: false, evaluate: ({ now }) => nanosOfMillis(Math.floor(now)) };
}

/** Adds an INTERVAL in a chain of + and -. */
export function intervalStep(
  { type }: Shape,
  unit: 'months' | 'millis',
  amount: number,
  context: Context,
): Step {
  if (!isTemporal(type))
    throw new TailraceError(
      'config',
      `An INTERVAL cannot be added to ${typeText(type)}. Give it a date, a time or a timestamp.`,
    );
  const [read, write] = [toNanos(type), fromNanos(type)];
  const right = constant(INT, amount);
  if (unit === 'months') {
    if (type.name === 'TIMESTAMP_LTZ') tellUtcCalendar(context);
    return { type, right, calculate: (value: bigint) => write(plusMonths(read(value), amount)) };
  }
  // A DATE moves by the whole days only.
  const nanos = nanosOfMillis(type.name === 'DATE' ? amount - (amount % MILLIS_PER_DAY) : amount);
  return { type, right, calculate: (value: bigint) => write(inCalendar(read(value) + nanos)) };
}

function unitOf({ constant }: Operand, known: ReadonlyMap<string, unknown>, name: string): string {
  const unit = String(constant)
    .toUpperCase()
    .replace(/^SQL_TSI_/, '');
  if (known.has(unit)) return unit;
  throw new TailraceError(
    'config',
    `${name} does not have this unit. Give one of ${[...known.keys()].join(', ')}.`,
  );
}

function extract(unit: string, value: Operand, context: Context): Operand {
  const part = PARTS.get(unit)!;
  const type = TIME_PARTS.includes(unit) ? TIME : DATE;
  if (type === DATE && value.type.name === 'TIME')
    throw new TailraceError('config', `A TIME has no ${unit}. Give a date or a timestamp.`);
  const read = toNanos(type);
  return strict(BIGINT, [convert(value, type, context)], (local: number) =>
    BigInt(part(civilOf(read(local)))),
  );
}

function added(unit: string, count: Operand, given: Operand, context: Context): Operand {
  const size = UNITS.get(unit)!;
  const isElapsed = TIME_PARTS.includes(unit);
  const value = isElapsed && given.type.name === 'DATE' ? convert(given, TIMESTAMP, context) : given;
  const { type } = value;
  const move = (exact: bigint, times: bigint): bigint => {
    // Flink CDC drops what is finer than a millisecond here.
    const nanos = nanosOfMillis(millisOf(exact));
    return 'months' in size
      ? plusMonths(nanos, Number(times) * size.months)
      : inCalendar(nanos + times * nanosOfMillis(size.millis));
  };
  if (isElapsed && type.name === 'TIMESTAMP') {
    const zone = context.useZone();
    tellElapsed(context);
    return strict(type, [value, count], (local: bigint, times: bigint) =>
      zone.localOf(move(zone.instantOf(local), times)),
    );
  }
  if (type.name === 'TIMESTAMP_LTZ' && !isElapsed) tellUtcCalendar(context);
  const [read, write] = [toNanos(type), fromNanos(type)];
  return strict(type, [value, count], (start: bigint, times: bigint) => write(move(read(start), times)));
}

function difference(unit: string, ends: Operand[], context: Context): Operand {
  const size = UNITS.get(unit)!;
  const hasInstant = ends.some(({ type }) => type.name === 'TIMESTAMP_LTZ');
  if ('months' in size) {
    context.scope.departure(
      `As in Flink CDC, TIMESTAMPDIFF(${unit}, ...) subtracts the calendar's numbers, so 31 December to 1 January is 1. For whole periods, subtract 1 where TIMESTAMPADD of the result is after the end.`,
    );
    if (hasInstant) tellUtcCalendar(context);
    const numbered = ends.map((end) => {
      const read = toNanos(end.type);
      return strict(INT, [end], (value: bigint) => {
        const { year, month } = civilOf(read(value));
        return Math.floor((year * 12 + month - 1) / size.months);
      });
    });
    return strict(INT, numbered, (from: number, to: number) => to - from);
  }
  const areDates = ends.every(({ type }) => type.name === 'DATE');
  if (!areDates && !hasInstant) tellElapsed(context);
  const instants = ends.map((end) => convert(end, areDates ? TIMESTAMP : TIMESTAMP_LTZ, context));
  return strict(INT, instants, (from: bigint, to: bigint) => {
    const count = Math.trunc((millisOf(to) - millisOf(from)) / size.millis);
    if ((count | 0) === count) return count | 0;
    throw new TailraceError(
      'data',
      `TIMESTAMPDIFF gives ${count}, which does not fit INT. Use a larger unit, or subtract two UNIX_TIMESTAMPs.`,
    );
  });
}

function tellUtcCalendar(context: Context): void {
  context.departsToUtc(
    'days and months of a TIMESTAMP_LTZ are counted',
    'CAST it to TIMESTAMP first to count local ones.',
  );
}

function tellElapsed(context: Context): void {
  if (context.useZone().changesClocks())
    context.scope.departure(
      "As in Flink CDC, TIMESTAMPADD and TIMESTAMPDIFF count the time that passes in the pipeline's zone, so a day on which the clocks change is not 24 hours. + INTERVAL ignores the zone.",
    );
}
