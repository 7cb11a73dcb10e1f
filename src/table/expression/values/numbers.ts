import type { ColumnType } from '../../schema.ts';
import { shortestFloat } from '../../shortest-float.ts';
import { Decimal } from '../../decimal.ts';

export type Numeric = number | bigint | Decimal;

export function exactOf(value: Numeric | boolean): Decimal {
  return value instanceof Decimal ? value : new Decimal(BigInt(value), 0);
}

/** The shortest decimal that reads back as this FLOAT or DOUBLE. Null for NaN and the infinities. */
export function decimalOfFloating(value: number, { name }: ColumnType): Decimal | null {
  return Decimal.parse(String(name === 'FLOAT' ? shortestFloat(value) : value));
}

export function floatingOf(value: Numeric | boolean, { name }: ColumnType): number {
  const double = value instanceof Decimal ? value.toNumber() : Number(value);
  return name === 'FLOAT' ? Math.fround(double) : double;
}

/** As an integer type holds it. */
export function integerOf(value: bigint, { name }: ColumnType): number | bigint {
  return name === 'BIGINT' ? value : Number(value);
}

/** By value. As in Java, NaN equals itself and is above all else. */
export function compareNumbers(a: Numeric, b: Numeric): number {
  if (typeof a !== 'object' && typeof b !== 'object')
    return a < b ? -1 : a > b ? 1 : Number(Number.isNaN(a)) - Number(Number.isNaN(b));
  const [x, y] = [finiteDecimal(a), finiteDecimal(b)];
  return x && y ? x.compare(y) : compareNumbers(x ? 0 : a, y ? 0 : b);
}

function finiteDecimal(value: Numeric): Decimal | null {
  return typeof value === 'number' && !Number.isSafeInteger(value)
    ? Decimal.parse(String(value))
    : exactOf(value);
}
