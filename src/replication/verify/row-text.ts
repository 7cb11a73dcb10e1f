import type { ChangeBatch } from '../../table/change-batch.ts';
import { isText } from '../../table/types.ts';
import { valueText } from '../../table/value-text.ts';

const MAX_SHOWN_CHARS = 60;

interface RowAt {
  readonly rows: ChangeBatch;
  readonly index: number;
}

/** One value, as a report shows it. */
export function fieldText({ rows, index }: RowAt, field: number, maxChars = MAX_SHOWN_CHARS): string {
  const vector = rows.columns[field]!;
  const value = vector.get(index);
  if (value === null) return 'NULL';
  const whole = valueText(value, vector.type);
  const text = whole.length > maxChars ? `${whole.slice(0, maxChars)}...` : whole;
  return isText(vector.type) || vector.type.name === 'ARRAY<STRING>' ? JSON.stringify(text) : text;
}

/** Such as `id=1, region="eu"`. Nothing is cut off, so two keys never have one text. */
export function keyText(row: RowAt, fields: readonly number[] = row.rows.schema.primaryKey): string {
  const { columns } = row.rows.schema;
  return fields.map((field) => `${columns[field]!.name}=${fieldText(row, field, Infinity)}`).join(', ');
}
