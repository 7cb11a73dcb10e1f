import type { Feeds } from './cast.ts';
import type { Column, TableSchema } from './schema.ts';

/** Stored rows are read by the id of a field. An id is never used again. */
export interface TargetField extends Column {
  readonly id: number;
}

/** A table as a sink stores it. It differs from the source's where changes were withheld. */
export interface TargetSchema extends TableSchema {
  readonly columns: readonly TargetField[];
  readonly highestFieldId: number;
}

export function newTarget(source: TableSchema): TargetSchema {
  const columns = source.columns.map((column, id) => ({ ...column, id }));
  return { ...source, columns, highestFieldId: columns.length - 1 };
}

export function keyNames({ columns, primaryKey }: TableSchema): string[] {
  return primaryKey.map((index) => columns[index]!.name);
}

/** Whether a second reading of a row may give it another key. */
export function hasVolatileKey(schema: TableSchema): boolean {
  return keyNames(schema).some((name) => schema.traits?.volatile?.includes(name));
}

/** Column names ignore case in the source, so one that differs only in case will do. -1 if there is none. */
export function indexOfName(columns: readonly { readonly name: string }[], name: string): number {
  const exact = columns.findIndex((column) => column.name === name);
  return exact >= 0 ? exact : columns.findIndex((column) => column.name.toLowerCase() === name.toLowerCase());
}

/** Fields are fed by name. Those of the key are fed by their place in it, since a rename may have been withheld. */
export function feedsOf(target: TableSchema, source: TableSchema): Feeds {
  const feeds = target.columns.map(() => -1);
  source.columns.forEach(({ name }, column) => {
    const field = indexOfName(target.columns, name);
    if (field >= 0) feeds[field] = column;
  });
  target.primaryKey.forEach((field, place) => (feeds[field] = source.primaryKey[place] ?? -1));
  return feeds;
}
