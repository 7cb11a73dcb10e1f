import { decimalText } from '../../value-text.ts';
import { MAX_WORKING_DIGITS } from '../limits.ts';

type Rounding = 'halfUp' | 'down' | 'floor' | 'ceiling';

const NUMBER = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i;
const POWERS: bigint[] = [];

function powerOfTen(exponent: number): bigint {
  return (POWERS[exponent] ??= 10n ** BigInt(exponent));
}

/** An exact number. Its scale is its own, never negative, and becomes its type's only in a result. */
export class Decimal {
  constructor(
    readonly unscaled: bigint,
    readonly scale: number,
  ) {}

  /** Null if the text is no number, or one of more digits than any calculation may have. */
  static parse(text: string): Decimal | null {
    const [, sign, whole = '', fraction = '', exponent = '0'] = NUMBER.exec(text) ?? [];
    const digits = whole + fraction;
    const scale = fraction.length - Number(exponent);
    if (!digits || digits.length > MAX_WORKING_DIGITS || Math.abs(scale) > MAX_WORKING_DIGITS) return null;
    return new Decimal(BigInt(sign + digits) * powerOfTen(Math.max(-scale, 0)), Math.max(scale, 0));
  }

  get digits(): number {
    return String(this.abs().unscaled).length;
  }

  fits(precision: number): boolean {
    return (this.unscaled < 0n ? -this.unscaled : this.unscaled) < powerOfTen(precision);
  }

  /** A negative scale rounds to tens, hundreds and so on. */
  round(scale: number, rounding: Rounding = 'halfUp'): Decimal {
    if (scale === this.scale) return this;
    if (scale > this.scale) return new Decimal(this.#unscaledAt(scale), scale);
    const rounded = divide(this.unscaled, powerOfTen(this.scale - scale), rounding);
    return scale < 0 ? new Decimal(rounded * powerOfTen(-scale), 0) : new Decimal(rounded, scale);
  }

  negated(): Decimal {
    return new Decimal(-this.unscaled, this.scale);
  }

  abs(): Decimal {
    return this.unscaled < 0n ? this.negated() : this;
  }

  plus(other: Decimal): Decimal {
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(this.#unscaledAt(scale) + other.#unscaledAt(scale), scale);
  }

  times(other: Decimal): Decimal {
    return new Decimal(this.unscaled * other.unscaled, this.scale + other.scale);
  }

  dividedBy(other: Decimal, scale: number, rounding: Rounding): Decimal {
    const dividend = this.unscaled * powerOfTen(other.scale + scale);
    return new Decimal(divide(dividend, other.unscaled * powerOfTen(this.scale), rounding), scale);
  }

  remainder(other: Decimal): Decimal {
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(this.#unscaledAt(scale) % other.#unscaledAt(scale), scale);
  }

  compare(other: Decimal): number {
    const scale = Math.max(this.scale, other.scale);
    const [a, b] = [this.#unscaledAt(scale), other.#unscaledAt(scale)];
    return a < b ? -1 : a > b ? 1 : 0;
  }

  toNumber(): number {
    return Number(this.toString());
  }

  toString(): string {
    return decimalText(this.unscaled, this.scale);
  }

  #unscaledAt(scale: number): bigint {
    return scale === this.scale ? this.unscaled : this.unscaled * powerOfTen(scale - this.scale);
  }
}

export function divide(dividend: bigint, divisor: bigint, rounding: Rounding): bigint {
  if (divisor < 0n) return divide(-dividend, -divisor, rounding);
  const [quotient, rest] = [dividend / divisor, dividend % divisor];
  if (rest > 0n && (rounding === 'ceiling' || (rounding === 'halfUp' && 2n * rest >= divisor)))
    return quotient + 1n;
  if (rest < 0n && (rounding === 'floor' || (rounding === 'halfUp' && -2n * rest >= divisor)))
    return quotient - 1n;
  return quotient;
}
