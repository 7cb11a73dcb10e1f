import type { ColumnType } from './schema.ts';

const NUMBERS = ['TINYINT', 'SMALLINT', 'INT', 'BIGINT', 'FLOAT', 'DOUBLE'] as const;
const WITHOUT_SIZE = [...NUMBERS, 'BOOLEAN', 'DATE', 'STRING', 'BYTES', 'ARRAY<STRING>'] as const;

/** Reads what `typeText` gives, and the types that leave out their sizes. Undefined for any other text. */
export function parseTypeText(text: string): ColumnType | undefined {
  const [, name, size, scale, zone] =
    /^([A-Z<>]+)(?:\((\d+)(?:, ?(\d+))?\))?( WITH LOCAL TIME ZONE)?$/.exec(text) ?? [];
  const plain = WITHOUT_SIZE.find((it) => it === name);
  switch (name) {
    case 'CHAR':
    case 'VARCHAR':
    case 'BINARY':
    case 'VARBINARY':
      return { name, length: Number(size ?? 1) };
    case 'TIME':
      return { name, precision: Number(size ?? 0) };
    case 'TIMESTAMP':
      return { name: zone ? 'TIMESTAMP_LTZ' : name, precision: Number(size ?? 6) };
    case 'DECIMAL':
      return { name, precision: Number(size ?? 10), scale: Number(scale ?? 0) };
    default:
      return plain && { name: plain };
  }
}
