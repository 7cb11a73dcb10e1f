import { TailraceError } from '../../../base/errors.ts';
import { fitsInteger } from '../../types.ts';
import { Decimal } from '../../decimal.ts';
import { integerOf } from '../values/numbers.ts';
import type { Context } from './context.ts';
import { constant, type Operand } from './operand.ts';
import { BIGINT, DOUBLE, INT, STRING } from './type-rules.ts';

const MAX_LITERAL_DIGITS = 100;

export const NULL: Operand = { ...constant(STRING, null), isUntyped: true };

export function numberLiteral(text: string, context: Context): Operand {
  if (text.length > MAX_LITERAL_DIGITS || !Number.isFinite(Number(text)))
    throw new TailraceError(
      'config',
      `This number is too long or too large. Give at most ${MAX_LITERAL_DIGITS} digits, or a DOUBLE such as 1e300.`,
    );
  if (/e/i.test(text)) return constant(DOUBLE, Number(text));
  const value = Decimal.parse(text)!;
  const integer = value.scale === 0 && [INT, BIGINT].find((type) => fitsInteger(value.unscaled, type));
  if (integer) return constant(integer, integerOf(value.unscaled, integer));
  // Calcite counts the digits as they are written, so 0.5 is a DECIMAL(2, 1).
  const type = context.computed({
    name: 'DECIMAL',
    precision: text.replace(/\D/g, '').length,
    scale: value.scale,
  });
  return { ...constant(type, value), isJavaDouble: true };
}
