/** Maps each table's name, `database.table`, to the type of its rows. */
export type RowTypes<Tables> = { readonly [Name in keyof Tables]: object };

/** What is known of the rows when no types are given. */
export type AnyTables = Record<string, Record<string, unknown>>;

/** An `upsert` is a row of which the source does not say whether it replaces another. */
export type ChangeOp = 'snapshot' | 'insert' | 'upsert' | 'update' | 'delete';

/**
 * What every source of changes gives: a row of a snapshot, or a change to a row. It narrows by `op`.
 *
 * `Origin` has the fields that say where it is from. `committedAt` is in epoch milliseconds.
 */
export type RowChange<Row, Origin, Op extends ChangeOp = ChangeOp> = Op extends unknown
  ? Merged<
      Origin & {
        op: Op;
        before: Op extends 'update' | 'delete' ? Row : null;
        after: Op extends 'delete' ? null : Row;
        committedAt: Op extends 'snapshot' ? null : number;
      }
    >
  : never;

type Merged<Fields> = { readonly [Name in keyof Fields]: Fields[Name] };

/** A change to one of several tables. It narrows by `table` too. */
export type TableChange<Tables, Op extends ChangeOp = ChangeOp> = {
  [Name in keyof Tables & string]: RowChange<Tables[Name], { table: Name }, Op>;
}[keyof Tables & string];

/**
 * A row of a table's snapshot, or a change to a row. It narrows by `table` and by `op`.
 *
 * `committedAt` is when the transaction committed, in epoch milliseconds. An update that changes the
 * primary key arrives as a delete and an insert.
 */
export type Change<Tables extends RowTypes<Tables> = AnyTables> = TableChange<
  Tables,
  Exclude<ChangeOp, 'upsert'>
>;
