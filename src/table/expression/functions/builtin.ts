import { TailraceError } from '../../../base/errors.ts';
import type { ColumnType } from '../../schema.ts';
import { isBinary, isInteger, isNumeric, typeText } from '../../types.ts';
import { type Calculation } from '../compiled.ts';
import type { Context } from '../typing/context.ts';
import { convert } from '../typing/convert.ts';
import { constant, type Operand, strict } from '../typing/operand.ts';
import {
  ARRAY,
  BIGINT,
  BOOLEAN,
  BYTES,
  hasDate,
  INT,
  isString,
  isTemporal,
  STRING,
  TIMESTAMP,
} from '../typing/type-rules.ts';
import { exactOf, type Numeric } from '../values/numbers.ts';

export interface Call {
  readonly name: string;
  readonly context: Context;
  /** It stands where NULL and FALSE have the same effect, as in a filter. */
  readonly isCondition: boolean;
}

export type Build = (operands: Operand[], call: Call) => Operand;

/** One form of a function or an operator. */
export interface Builtin {
  readonly names: readonly string[];
  /** Such as `text, integer?`. The last may be `text...`, for one or more. */
  readonly signature: string;
  readonly build: Build;
}

interface Parameter {
  accepts(type: ColumnType): boolean;
  /** Of a bare NULL. */
  readonly nullType: ColumnType;
  adapt?(operand: Operand, context: Context): Operand;
}

/** BIGINT UNSIGNED arrives as DECIMAL(20, 0). */
const isWhole = (type: ColumnType): boolean =>
  isInteger(type) || (type.name === 'DECIMAL' && type.scale === 0);

const PARAMETERS = new Map<string, Parameter>([
  ['text', { accepts: isString, nullType: STRING }],
  ['bytes', { accepts: isBinary, nullType: BYTES }],
  ['boolean', { accepts: ({ name }) => name === 'BOOLEAN', nullType: BOOLEAN }],
  ['array', { accepts: ({ name }) => name === 'ARRAY<STRING>', nullType: ARRAY }],
  ['number', { accepts: isNumeric, nullType: INT }],
  // A count or a position, as a JavaScript number. One too large to be exact is beyond every limit.
  [
    'integer',
    {
      accepts: isWhole,
      nullType: INT,
      adapt: adapter(INT, (value) => (typeof value === 'number' ? value : Number(wholeOf(value)))),
    },
  ],
  [
    'bigint',
    {
      accepts: isWhole,
      nullType: BIGINT,
      adapt: adapter(BIGINT, wholeOf),
    },
  ],
  [
    'datetime',
    {
      accepts: (type) => hasDate(type) || isString(type),
      nullType: TIMESTAMP,
      adapt: (operand, context) => (isString(operand.type) ? convert(operand, TIMESTAMP, context) : operand),
    },
  ],
  ['temporal', { accepts: (type) => isTemporal(type) || isString(type), nullType: TIMESTAMP }],
]);

function wholeOf(value: Numeric): bigint {
  return exactOf(value).round(0).unscaled;
}

function adapter(
  type: ColumnType,
  adapt: (value: Numeric) => number | bigint,
): (operand: Operand) => Operand {
  return (operand) =>
    operand.constant === undefined || operand.constant === null
      ? strict(type, [operand], adapt)
      : constant(type, adapt(operand.constant as Numeric));
}

export function define(names: string | readonly string[], signature: string, build: Build): Builtin {
  return { names: typeof names === 'string' ? [names] : names, signature, build };
}

/** For a function of a fixed type, which is NULL just if an operand is. */
export function giving(type: ColumnType, calculate: Calculation): Build {
  return (operands) => strict(type, operands, calculate);
}

/** Uses the first form that takes the operands. */
export function applyBuiltin(forms: readonly Builtin[], operands: Operand[], call: Call): Operand {
  for (const { signature, build } of forms) {
    const kinds = signature ? signature.split(', ') : [];
    const most = signature.endsWith('...') ? Infinity : kinds.length;
    if (operands.length > most || operands.length < kinds.filter((kind) => !kind.endsWith('?')).length)
      continue;
    // `any` has no entry.
    const parameters = kinds.map((kind) => PARAMETERS.get(kind.replace(/\W+$/, '')));
    const parameterAt = (index: number): Parameter | undefined =>
      parameters[Math.min(index, kinds.length - 1)];
    if (
      operands.some(({ type, isUntyped }, index) => !isUntyped && parameterAt(index)?.accepts(type) === false)
    )
      continue;
    return build(
      operands.map((operand, index) => adapted(operand, parameterAt(index), call.context)),
      call,
    );
  }
  const given = operands.slice(0, 10).map(({ type, isUntyped }) => (isUntyped ? 'NULL' : typeText(type)));
  throw new TailraceError(
    'config',
    `${call.name} takes ${forms.map(({ signature }) => `(${signature})`).join(' or ')}, and here has (${given.join(', ')}). Change the arguments, or CAST them.`,
  );
}

function adapted(operand: Operand, parameter: Parameter | undefined, context: Context): Operand {
  if (parameter && operand.isUntyped) return constant(context.computed(parameter.nullType), null);
  return parameter?.adapt?.(operand, context) ?? operand;
}
