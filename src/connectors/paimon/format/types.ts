import type { ColumnType } from '../../../table/schema.ts';
import { parseTypeText } from '../../../table/parse-type-text.ts';
import { typeText } from '../../../table/types.ts';

/** A type as a schema file holds it: SQL text, or an object for a nested type. */
export type TypeJson = string | { readonly type: string; readonly element?: TypeJson };

const NOT_NULL = ' NOT NULL';

export function typeJson(type: ColumnType, nullable: boolean): TypeJson {
  const suffix = nullable ? '' : NOT_NULL;
  if (type.name === 'ARRAY<STRING>') return { type: `ARRAY${suffix}`, element: 'STRING' };
  return typeText(type) + suffix;
}

/** One line for any type, known or not. */
export function describeType(json: TypeJson): string {
  if (typeof json === 'string') return json;
  const { type, element } = json;
  return element ? type.replace(/^\w+/, (name) => `${name}<${describeType(element)}>`) : type;
}

export function isNullable(json: TypeJson): boolean {
  return !describeType(json).endsWith(NOT_NULL);
}

/** Undefined for a type that Tailrace does not have. */
export function parseType(json: TypeJson): ColumnType | undefined {
  return parseTypeText(describeType(json).replace(/ NOT NULL$/, ''));
}
