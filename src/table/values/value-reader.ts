import type { ColumnType } from '../schema.ts';
import { shortestFloat } from '../shortest-float.ts';
import { isBinary, isText } from '../types.ts';
import { decimalText, elementsOf, valueText } from '../value-text.ts';
import type { ReadValue } from './conversion.ts';

export const readText: ReadValue<string> = (vector, row) =>
  vector.data.bytes.toString('utf8', vector.start(row), vector.words[row]);

/** Decimals, dates and times are given as text, which loses nothing. */
export function valueReader(type: ColumnType): ReadValue {
  if (isText(type)) return readText;
  if (isBinary(type)) return (vector, row) => Buffer.from(vector.get(row) as Buffer);
  switch (type.name) {
    case 'BOOLEAN':
      return ({ words }, row) => words[row] !== 0;
    case 'TINYINT':
    case 'SMALLINT':
    case 'INT':
      return ({ words }, row) => words[row];
    case 'BIGINT':
    case 'DOUBLE':
      return (vector, row) => vector.get(row);
    case 'FLOAT':
      return (vector, row) => shortestFloat(vector.get(row) as number);
    case 'DECIMAL':
      return (vector, row) => decimalText(vector.get(row) as bigint, type.scale);
    case 'ARRAY<STRING>':
      return (vector, row) => elementsOf(vector.get(row) as Buffer);
    default:
      return (vector, row) => valueText(vector.get(row)!, type);
  }
}
