import * as v from 'valibot';
import { refusal } from '../../base/errors.ts';
import {
  type EntriesFor,
  flag,
  give,
  isObject,
  matching,
  type OptionSchema,
  type OptionsOf,
  parsed,
  unchecked,
} from '../../base/option-schema.ts';
import { show } from '../../base/user-code.ts';
import type { S3Options } from '../../storage/open-store.ts';
import { parseTypeText } from '../../table/parse-type-text.ts';
import type { Column, ColumnType, TableName, TableSchema } from '../../table/schema.ts';
import type { Columns } from './row-types.ts';

/** What the sinks of all table formats take. */
export interface TableOptions<Given extends Columns, Key extends keyof Given, TakesChanges extends boolean> {
  /** Such as `{ id: 'BIGINT', name: 'STRING NOT NULL' }`. */
  readonly columns: Given;
  /** Without one, rows are appended. */
  readonly primaryKey?: readonly Key[];
  /** Each record is `{ before, after }`, as any source of changes gives them, and not a row. */
  readonly changes?: TakesChanges;
  /** Lets a new state write on top of the rows that the table has. */
  readonly takeOver?: boolean;
  readonly s3?: S3Options;
}

const NOT_NULL = / NOT NULL$/;
const TYPES =
  'BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p, s), STRING, CHAR(n), VARCHAR(n), BYTES, ' +
  'BINARY(n), VARBINARY(n), DATE, TIME(p), TIMESTAMP(p), TIMESTAMP(p) WITH LOCAL TIME ZONE and ARRAY<STRING>';

export const columnTypes = parsed(
  matching<object>(
    (given) => isObject(given) && Object.keys(given).length > 0,
    "an object such as { id: 'INT', name: 'STRING' }",
  ),
  columnsIn,
);
export const columnNames = v.optional(v.array(v.unknown(), give('an array of column names')), []);

export const TABLE_OPTIONS = {
  columns: columnTypes,
  primaryKey: columnNames,
  changes: v.optional(flag, false),
  takeOver: v.optional(flag, false),
  s3: unchecked<S3Options>(),
} satisfies EntriesFor<TableOptions<Columns, never, boolean>>;

/** For a format's own table options, which it stores as text. */
export function textValues(example: string): OptionSchema<Map<string, string>> {
  return parsed(matching<object>(isObject, `an object such as ${example}`), (given, option) => {
    const texts = Object.entries(given).map(([name, value]: [string, unknown]) => {
      if (['string', 'number', 'boolean'].includes(typeof value)) return [name, String(value)] as const;
      throw refusal(`${option}['${name}'] is ${show(value)}. Give text, a number or a boolean.`);
    });
    return new Map(texts);
  });
}

export function declaredSchema(
  name: TableName,
  { columns: declared, primaryKey }: OptionsOf<typeof TABLE_OPTIONS>,
): TableSchema {
  const key = columnList(primaryKey, 'primaryKey', declared);
  const array = key.find(({ type }) => type.name === 'ARRAY<STRING>');
  if (array) throw refusal(`primaryKey has ${array.name}, and an array cannot be in a key. Leave it out.`);
  const columns = declared.map((column) => (key.includes(column) ? { ...column, nullable: false } : column));
  return { ...name, columns, primaryKey: key.map((column) => declared.indexOf(column)) };
}

function columnsIn(given: object): Column[] {
  const seen = new Set<string>();
  return Object.entries(given).map(([name, text]: [string, unknown]) => {
    if (name.trim() === '' || seen.has(name.toLowerCase()))
      throw refusal(
        `columns has "${name}". Give each a name that differs from the others in more than case.`,
      );
    seen.add(name.toLowerCase());
    const type = typeof text === 'string' ? parseTypeText(text.replace(NOT_NULL, '')) : undefined;
    if (!type || !isSpelledOut(text as string, type))
      throw refusal(`columns.${name} is ${show(text)}. Give one of ${TYPES}, with or without NOT NULL.`);
    const limits = brokenLimits(type);
    if (limits) throw refusal(`columns.${name} is ${show(text)}. Give ${limits}.`);
    return { name, type, nullable: !NOT_NULL.test(text as string) };
  });
}

/** `parseTypeText` passes over the parts that a type does not have, as in INT(11). */
function isSpelledOut(text: string, type: ColumnType): boolean {
  if (text.includes(' WITH ') && type.name !== 'TIMESTAMP_LTZ') return false;
  if (text.includes(',')) return type.name === 'DECIMAL';
  return !text.includes('(') || 'length' in type || 'precision' in type;
}

function brokenLimits(type: ColumnType): string | undefined {
  if (type.name === 'DECIMAL') {
    const { precision, scale } = type;
    return precision < 1 || precision > 38 || scale > precision
      ? 'a precision from 1 to 38, and a scale that is no larger'
      : undefined;
  }
  if ('length' in type)
    return type.length < 1 || type.length >= 2 ** 31 ? 'a length from 1 to 2147483647' : undefined;
  return 'precision' in type && type.precision > 9 ? 'a precision of up to 9' : undefined;
}

export function columnList(names: readonly unknown[], option: string, columns: readonly Column[]): Column[] {
  return names.map((name, index) => {
    const column = columns.find((it) => it.name === name);
    if (column && names.indexOf(name) === index) return column;
    const choice = columns.map((it) => it.name).join(', ');
    throw refusal(`${option} has ${show(name)}. Name some of ${choice}, each once.`);
  });
}
