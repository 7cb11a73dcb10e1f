import { BOOLEAN } from '../typing/type-rules.ts';
import { type Builtin, define, giving } from './builtin.ts';
import { predicate } from './comparison.ts';

const STATES = [
  ['NULL', 'any', null],
  ['UNKNOWN', 'boolean', null],
  ['TRUE', 'boolean', true],
  ['FALSE', 'boolean', false],
] as const;

export const LOGIC: Builtin[] = [
  define(['AND', 'OR'], 'boolean...', (operands, { name }) => {
    const deciding = name === 'OR';
    return {
      type: BOOLEAN,
      nullable: operands.some(({ nullable }) => nullable),
      evaluate: (row) => {
        let result: boolean | null = !deciding;
        for (const { evaluate } of operands) {
          const value = evaluate(row);
          if (value === deciding) return deciding;
          if (value === null) result = null;
        }
        return result;
      },
    };
  }),
  define(
    'NOT',
    'boolean',
    giving(BOOLEAN, (value: boolean) => !value),
  ),
  ...STATES.flatMap(([state, signature, value]) => [
    define(`IS ${state}`, signature, ([operand]) => predicate((row) => operand!.evaluate(row) === value)),
    define(`IS NOT ${state}`, signature, ([operand]) => predicate((row) => operand!.evaluate(row) !== value)),
  ]),
];
