import type { ChangeBatch } from '../../table/change-batch.ts';
import type { Transform } from './transform.ts';

/** Rows on their way to a table of the sink, with the source's rows that they were made from. */
export interface TracedRows {
  readonly source: ChangeBatch;
  readonly transform: Transform | undefined;
  readonly rows: ChangeBatch;
  /** For each of `rows`, its index in `source`. Undefined if the indexes are the same. */
  readonly sourceRows: ArrayLike<number> | undefined;
}

/** Whether two rows of the source can get one key: the table is merged, or its key lacks a column of the source's. */
export function mayShareKeys({ rows, transform }: TracedRows): boolean {
  if (rows.schema.traits?.isMerged) return true;
  if (!transform) return false;
  const key = transform.schema.primaryKey.map((place) => transform.outputs[place]!);
  return transform.source.primaryKey.some(
    (index) => !key.some(({ isPassed, inputs }) => isPassed && inputs[0] === index),
  );
}
