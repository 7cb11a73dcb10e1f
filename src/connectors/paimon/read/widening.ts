import type { ColumnType } from '../../../cdc/schema.ts';
import { isBinary, isText } from '../format/types.ts';
import type { Value } from './values.ts';

/** The digits that each integer type can need. */
const INTEGER_DIGITS: Partial<Record<ColumnType['name'], number>> = {
  TINYINT: 3,
  SMALLINT: 5,
  INT: 10,
  BIGINT: 19,
};

const unchanged = (value: Value): Value => value;

/**
 * Turns a value that was written under an older type into the column's present one. Undefined if that
 * could lose something, because engines disagree on the result of such casts.
 */
export function widening(from: ColumnType, to: ColumnType): ((value: Value) => Value) | undefined {
  const digits = INTEGER_DIGITS[from.name];
  if (digits && digits < (INTEGER_DIGITS[to.name] ?? 0)) {
    return to.name === 'BIGINT' ? (value) => BigInt(value as number) : unchanged;
  }
  if (to.name === 'DOUBLE' && (from.name === 'FLOAT' || (digits && from.name !== 'BIGINT'))) return unchanged;
  if (to.name === 'DECIMAL') {
    const { precision, scale } = from.name === 'DECIMAL' ? from : { precision: digits ?? Infinity, scale: 0 };
    if (scale > to.scale || precision - scale > to.precision - to.scale) return undefined;
    const factor = 10n ** BigInt(to.scale - scale);
    return (value) => BigInt(value as number | bigint) * factor;
  }
  if (from.name === to.name && 'precision' in from && 'precision' in to) {
    return from.precision <= to.precision ? unchanged : undefined;
  }
  const sameKind = (isText(from) && isText(to)) || (isBinary(from) && isBinary(to));
  const pads = to.name === 'CHAR' || to.name === 'BINARY';
  return sameKind && !pads && lengthOf(from) <= lengthOf(to) ? unchanged : undefined;
}

function lengthOf(type: ColumnType): number {
  return 'length' in type ? type.length : Infinity;
}
