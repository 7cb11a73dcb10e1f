import type { ColumnType } from '../../../cdc/schema.ts';
import { shortestFloat } from '../../../cdc/shortest-float.ts';
import { dateText, decimalText, timestampText, timeText } from '../../../cdc/value-text.ts';
import type { Value } from './values.ts';

/** A value for people and other programs. A bigint stands only for a BIGINT that a number cannot hold. */
export type Cell = null | boolean | number | bigint | string | readonly Cell[];

export function displayValue(value: Value, type: ColumnType): Cell {
  if (value === null) return null;
  switch (type.name) {
    case 'BIGINT':
      return Number.isSafeInteger(Number(value)) ? Number(value) : (value as bigint);
    case 'FLOAT':
      return shortestFloat(value as number);
    case 'DECIMAL':
      return decimalText(value as bigint, type.scale);
    case 'DATE':
      return dateText(value as number);
    case 'TIME':
      return timeText(value as number, type.precision);
    case 'TIMESTAMP':
      return timestampText(value as bigint, type.precision);
    case 'TIMESTAMP_LTZ':
      return `${timestampText(value as bigint, type.precision)}Z`;
    default:
      return value instanceof Uint8Array ? Buffer.from(value).toString('hex') : (value as Cell);
  }
}
