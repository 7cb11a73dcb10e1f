import type { ColumnType, TableSchema } from '../../../src/table/schema.ts';

export type Value = number | string | null;
export type Row = Record<string, Value> & { id: number };

/** A row without `after` is deleted. */
export interface Edit {
  readonly table: string;
  readonly id: number;
  readonly after?: Row;
}

export type Ddl = { readonly table: string } & (
  | { readonly kind: 'create' | 'drop' | 'truncate' }
  | { readonly kind: 'add'; readonly column: string; readonly type: 'INT' | 'STRING' }
  | { readonly kind: 'remove' | 'widen'; readonly column: string }
  | { readonly kind: 'rename'; readonly column: string; readonly to: string }
  /** It adds a column with a default, so rows change without being logged. */
  | { readonly kind: 'fill'; readonly column: string; readonly value: number }
);

export type Statement = Ddl | { readonly kind: 'transaction'; readonly edits: readonly Edit[] };

/** `schema` is the one after the DDL. */
export type LogEntry =
  | { readonly ddl: Ddl; readonly schema: TableSchema | undefined }
  | (Edit & { readonly before: Row | undefined; readonly isLast: boolean });

const column = (name: string, type: ColumnType['name']) => ({
  name,
  type: { name: type } as ColumnType,
  nullable: name !== 'id',
});

/** Tables with the key `id`, and a log of all that has happened to them. */
export class MemoryDatabase {
  readonly tables = new Map<string, { schema: TableSchema; rows: Map<number, Row> }>();
  readonly log: LogEntry[] = [];
  /** While it is true, a reader that has reached the end of the log has not caught up. */
  isBusy = false;
  readonly listeners = new Set<() => void>();

  constructor(readonly name = 'shop') {}

  apply(statement: Statement): void {
    if (statement.kind !== 'transaction') this.#alter(statement);
    else {
      for (const [index, edit] of statement.edits.entries()) {
        const before = this.tables.get(edit.table)!.rows.get(edit.id);
        this.applyUnlogged(edit);
        this.log.push({ ...edit, before, isLast: index === statement.edits.length - 1 });
      }
    }
    this.notify();
  }

  applyUnlogged({ table, id, after }: Edit): void {
    const { rows } = this.tables.get(table)!;
    if (after) rows.set(id, after);
    else rows.delete(id);
  }

  notify(): void {
    for (const listener of this.listeners) listener();
  }

  /** A table's definition after so many entries of the log. */
  schemaAt(table: string, offset: number): TableSchema | undefined {
    const last = this.log.findLast(
      (entry, index) => index < offset && 'ddl' in entry && entry.ddl.table === table,
    );
    return last && 'ddl' in last ? last.schema : undefined;
  }

  /** The names of a table's columns, and then its rows in the order of their keys. */
  linesOf(table: string): string[] {
    const { schema, rows } = this.tables.get(table)!;
    const names = schema.columns.map(({ name }) => name);
    const sorted = [...rows.values()].sort((a, b) => a.id - b.id);
    return [names.join(), ...sorted.map((row) => names.map((name) => String(row[name] ?? null)).join())];
  }

  #alter(ddl: Ddl): void {
    const { table } = ddl;
    if (ddl.kind === 'create') {
      const schema = {
        database: this.name,
        table,
        columns: [column('id', 'INT'), column('n', 'INT')],
        primaryKey: [0],
      };
      this.tables.set(table, { schema, rows: new Map() });
    } else if (ddl.kind === 'drop') this.tables.delete(table);
    else if (ddl.kind === 'truncate') this.tables.get(table)!.rows.clear();
    else {
      const stored = this.tables.get(table)!;
      const [columns, change] = alteration(ddl, stored.schema);
      stored.schema = { ...stored.schema, columns };
      for (const [id, row] of stored.rows) stored.rows.set(id, { ...row, ...change(row) } as Row);
    }
    this.log.push({ ddl, schema: this.tables.get(table)?.schema });
  }
}

/** The new columns, and the values that change in each row. */
function alteration(ddl: Ddl, { columns }: TableSchema): [TableSchema['columns'], (row: Row) => object] {
  const replacing = (name: string, news: object) =>
    columns.map((it) => (it.name === name ? { ...it, ...news } : it));
  switch (ddl.kind) {
    case 'add':
      return [[...columns, column(ddl.column, ddl.type)], () => ({ [ddl.column]: null })];
    case 'fill':
      return [[...columns, column(ddl.column, 'INT')], () => ({ [ddl.column]: ddl.value })];
    case 'remove':
      return [columns.filter(({ name }) => name !== ddl.column), () => ({})];
    case 'widen':
      return [replacing(ddl.column, { type: { name: 'BIGINT' } }), () => ({})];
    case 'rename':
      return [replacing(ddl.column, { name: ddl.to }), (row) => ({ [ddl.to]: row[ddl.column] })];
    default:
      throw new Error(`${ddl.kind} alters no column`);
  }
}
