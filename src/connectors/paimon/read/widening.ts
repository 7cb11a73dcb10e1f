import type { ColumnType } from '../../../cdc/schema.ts';
import { holds } from '../../../cdc/types.ts';
import type { Value } from './values.ts';

/**
 * Turns a value that was written under an older type into the column's present one. Undefined if that
 * could lose something, because engines disagree on the result of such casts.
 */
export function widening(from: ColumnType, to: ColumnType): ((value: Value) => Value) | undefined {
  if (!holds(to, from)) return undefined;
  if (to.name === 'BIGINT') return (value) => BigInt(value as number);
  if (to.name !== 'DECIMAL') return (value) => value;
  const factor = 10n ** BigInt(to.scale - (from.name === 'DECIMAL' ? from.scale : 0));
  return (value) => BigInt(value as number | bigint) * factor;
}
