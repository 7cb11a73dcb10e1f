import { TailraceError } from '../../base/errors.ts';
import { checkFunction } from '../../base/options.ts';
import { settled, show } from '../../base/user-code.ts';
import { aggregateFold, type Fold } from '../../state/fold.ts';

export type Amount = number | bigint;
type AmountOf = (record: never) => Amount;

export function countFold(): Fold {
  return aggregateFold({ init: () => 0, add: (count) => count + 1, merge: (a, b) => a + b }, 'count');
}

const COMBINERS = {
  sum: plus,
  min: (a: Amount, b: Amount): Amount => (b < a ? b : a),
  max: (a: Amount, b: Amount): Amount => (b > a ? b : a),
};

export function amountFold(name: keyof typeof COMBINERS, select: AmountOf): Fold {
  const amountOf = checked(name, select);
  const combine = COMBINERS[name];
  return {
    kind: 'aggregating',
    name,
    first: amountOf,
    add: (folded, record) => combine(folded as Amount, amountOf(record)),
    merge: (earlier, later) => combine(earlier as Amount, later as Amount),
    result: (folded) => folded,
  };
}

export function meanFold(select: AmountOf): Fold {
  const amountOf = checked('mean', select);
  return aggregateFold(
    {
      init: () => ({ sum: 0 as Amount, count: 0 }),
      add: ({ sum, count }, record) => ({ sum: plus(sum, amountOf(record)), count: count + 1 }),
      merge: (a, b) => ({ sum: plus(a.sum, b.sum), count: a.count + b.count }),
      result: ({ sum, count }) => Number(sum) / count,
    },
    'mean',
  );
}

/** `files.read` gives a bigint only where a number would be rounded, so one field can hold both. */
function plus(a: Amount, b: Amount): Amount {
  if (typeof a === 'number' && typeof b === 'number') return a + b;
  if ([a, b].every((amount) => typeof amount === 'bigint' || Number.isInteger(amount)))
    return BigInt(a) + BigInt(b);
  throw new TailraceError(
    'data',
    `${show(a)} and ${show(b)} cannot be added exactly. Convert every amount to one type.`,
  );
}

/** Adding undefined or text would give a wrong result without a word. */
function checked(name: string, select: AmountOf): (record: unknown) => Amount {
  checkFunction(select, `The second argument of ${name}()`);
  return (record) => {
    const amount = select(record as never);
    if (typeof amount === 'number' ? !Number.isNaN(amount) : typeof amount === 'bigint') return amount;
    throw new TailraceError(
      'data',
      `the amount for ${name}() is ${show(settled(amount))}. Return a number or a bigint, or filter such records out.`,
    );
  };
}
