import type { RowChange } from '../../../table/change.ts';

/**
 * A row of the first snapshot, or a change to a row. It narrows by `op`.
 *
 * An `upsert` is a row of which the table does not say whether it replaces another. `snapshot` is the id of the
 * snapshot, and `committedAt` its time in epoch milliseconds.
 */
export type Change<Row = Record<string, unknown>> = RowChange<Row, { snapshot: number }>;
