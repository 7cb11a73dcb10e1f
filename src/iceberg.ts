/// <reference types="node" preserve="true" />
import { withinSync } from './base/errors.ts';
import { sinkSettings, type WriteOptions } from './connectors/iceberg/jobs/job-options.ts';
import { tableSink } from './connectors/iceberg/jobs/table-sink.ts';
import type { Columns, InputRow, RowOf } from './lake/jobs/row-types.ts';
import type { Sink } from './runtime/contracts/sink.ts';
import type { RowPair as InputChange, SinkChange } from './table/input-change.ts';

export type { Columns, InputChange, InputRow, RowOf };
// The compiler must be able to name these in the declarations of a user's module.
export type { RestCatalogOptions, WriteOptions } from './connectors/iceberg/jobs/job-options.ts';

export const iceberg = {
  /**
   * Writes to the table in a folder, at an `s3://` address or in a REST catalog, exactly once, and creates it if need be.
   * A row replaces the one with its primary key. Without a key, rows are appended.
   */
  write<
    const Given extends Columns,
    const Key extends keyof Given = never,
    TakesChanges extends boolean = false,
  >(
    table: string,
    options: WriteOptions<Given, Key, TakesChanges>,
  ): Sink<NoInfer<TakesChanges extends true ? SinkChange<InputRow<Given, never>> : InputRow<Given, Key>>> {
    return withinSync('iceberg.write()', () => tableSink(sinkSettings(table, options))) as Sink<unknown>;
  },
};
