/** Maps each table's name, `database.table`, to the type of its rows. */
export type RowTypes<Tables> = { readonly [Name in keyof Tables]: object };

/** What is known of the rows when no types are given. */
export type AnyTables = Record<string, Record<string, unknown>>;

/**
 * A row of a table's snapshot, or a change to a row. It narrows by `table` and by `op`.
 *
 * `committedAt` is when the transaction committed, in epoch milliseconds. An update that changes the
 * primary key arrives as a delete and an insert.
 */
export type Change<Tables extends RowTypes<Tables> = AnyTables> = {
  [Name in keyof Tables & string]:
    | ChangeOf<Name, 'snapshot', null, Tables[Name], null>
    | ChangeOf<Name, 'insert', null, Tables[Name], number>
    | ChangeOf<Name, 'update', Tables[Name], Tables[Name], number>
    | ChangeOf<Name, 'delete', Tables[Name], null, number>;
}[keyof Tables & string];

type ChangeOf<Table, Op, Before, After, Time> = {
  readonly table: Table;
  readonly op: Op;
  readonly before: Before;
  readonly after: After;
  readonly committedAt: Time;
};
