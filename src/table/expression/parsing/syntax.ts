import { type ErrorKind, TailraceError } from '../../../base/errors.ts';
import type { ColumnType } from '../../schema.ts';

/** Where something starts in the text. */
export interface Place {
  /** Counted from 1. */
  readonly position: number;
  /** Empty at the end of the text. */
  readonly excerpt: string;
}

export type ArithmeticOperator = '+' | '-' | '*' | '/' | '%';

export interface Branch {
  /** Several values if the CASE has a subject, and else one condition. */
  readonly when: readonly Expression[];
  readonly then: Expression;
}

/** Chains such as `a + b - c` and `a OR b OR c` are one node each, so their length costs no stack. */
export type Syntax =
  | { readonly kind: 'name'; readonly name: string }
  | { readonly kind: 'null' }
  | { readonly kind: 'boolean'; readonly value: boolean }
  | { readonly kind: 'number' | 'text' | 'hex'; readonly text: string }
  | { readonly kind: 'interval'; readonly unit: 'months' | 'millis'; readonly amount: number }
  /** Names are in upper case. A user's function can replace a call, and not an operator. */
  | { readonly kind: 'call' | 'operator'; readonly name: string; readonly operands: readonly Expression[] }
  | {
      readonly kind: 'arithmetic';
      readonly first: Expression;
      readonly steps: readonly { readonly operator: ArithmeticOperator; readonly operand: Expression }[];
    }
  | {
      readonly kind: 'case';
      readonly subject: Expression | null;
      readonly branches: readonly Branch[];
      readonly otherwise: Expression;
    }
  | {
      readonly kind: 'cast';
      readonly operand: Expression;
      readonly type: ColumnType;
      readonly isTry: boolean;
    };

export type Expression = Syntax & { readonly place: Place };

export function childrenOf(expression: Expression): readonly Expression[] {
  switch (expression.kind) {
    case 'call':
    case 'operator':
      return expression.operands;
    case 'arithmetic':
      return [expression.first, ...expression.steps.map(({ operand }) => operand)];
    case 'case': {
      const { subject, branches, otherwise } = expression;
      return [
        ...(subject ? [subject] : []),
        ...branches.flatMap(({ when, then }) => [...when, then]),
        otherwise,
      ];
    }
    case 'cast':
      return [expression.operand];
    default:
      return [];
  }
}

const MAX_SHOWN_LITERAL = 3;

export function errorAt(
  { position, excerpt }: Place,
  message: string,
  kind: ErrorKind = 'config',
): TailraceError {
  // A literal can be a secret from the environment.
  const shown = excerpt.replace(/'([^']*)('|$)/g, (whole, text: string) =>
    text.length > MAX_SHOWN_LITERAL ? "'...'" : whole,
  );
  const where = excerpt ? `At character ${position}, near "${shown}"` : 'At the end';
  return new TailraceError(kind, `${where}: ${message}`);
}
