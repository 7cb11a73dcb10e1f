import type { Key, KeyId } from './keys.ts';
import { decodeValue, encodeValue } from './value-codec.ts';

/** What changed in one table and key group, column by column. */
export interface Changes {
  readonly removedKeys: Key[];
  readonly removedNamespaces: KeyId[];
  readonly keys: Key[];
  readonly namespaces: KeyId[];
  readonly values: unknown[];
  /** Pairs of a row and a count: that row's value is the rest of a list, of which so many items are saved. */
  readonly appended: number[];
  /** Triples of a row, its due time and its turn. */
  readonly due: number[];
}

export function noChanges(): Changes {
  return {
    removedKeys: [],
    removedNamespaces: [],
    keys: [],
    namespaces: [],
    values: [],
    appended: [],
    due: [],
  };
}

type Column = unknown[] | Uint8Array;

/** The changes of one key group, by table. A column of numbers is saved as their bytes, which is many times quicker. */
export function encodeChanges(tables: ReadonlyMap<string, Changes>): Uint8Array {
  return encodeValue(mapColumns(tables as ReadonlyMap<string, object>, pack), 'state');
}

export function decodeChanges(bytes: Uint8Array): Map<string, Changes> {
  return mapColumns(decodeValue(bytes) as Map<string, object>, unpack) as Map<string, Changes>;
}

function pack(column: Column): Column {
  if (column.length < 16 || typeof column[0] !== 'number') return column;
  const numbers = new Float64Array(column.length);
  for (let row = 0; row < column.length; row++) {
    const item = column[row];
    if (typeof item !== 'number') return column;
    numbers[row] = item;
  }
  return new Uint8Array(numbers.buffer);
}

function unpack(column: Column): Column {
  // The bytes are copied, since numbers must be aligned.
  return Array.isArray(column) ? column : Array.from(new Float64Array(new Uint8Array(column).buffer));
}

function mapColumns(
  tables: ReadonlyMap<string, object>,
  convert: (column: Column) => Column,
): Map<string, object> {
  const converted = (columns: Record<string, Column>): object =>
    Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, convert(column)]));
  return new Map(
    Array.from(tables, ([table, columns]) => [table, converted(columns as Record<string, Column>)]),
  );
}
