/// <reference types="node" preserve="true" />
import { withinSync } from './base/errors.ts';
import type { RowPair as InputChange, SinkChange } from './table/input-change.ts';
import {
  type ReadOptions,
  sinkSettings,
  sourceSettings,
  type WriteOptions,
} from './connectors/paimon/jobs/job-options.ts';

import { tableSink } from './connectors/paimon/jobs/table-sink.ts';
import type { Change } from './connectors/paimon/jobs/change.ts';
import { tableSource } from './connectors/paimon/jobs/table-source.ts';
import type { Columns, InputRow, RowOf } from './lake/jobs/row-types.ts';
import type { Sink } from './runtime/contracts/sink.ts';
import type { Source } from './runtime/contracts/source.ts';

export type { Change, Columns, InputChange, InputRow, RowOf };
// The compiler must be able to name these in the declarations of a user's module.
export type { ReadOptions, WriteOptions } from './connectors/paimon/jobs/job-options.ts';

export const paimon = {
  /**
   * Writes to the table in a folder or at an `s3://` address, exactly once, and creates it if need be.
   * A row replaces the one with its primary key. Without a key, rows are appended.
   */
  write<
    const Given extends Columns,
    const Key extends keyof Given = never,
    TakesChanges extends boolean = false,
  >(
    tableDir: string,
    options: WriteOptions<Given, Key, TakesChanges>,
  ): Sink<NoInfer<TakesChanges extends true ? SinkChange<InputRow<Given, never>> : InputRow<Given, Key>>> {
    return withinSync('paimon.write()', () => tableSink(sinkSettings(tableDir, options))) as Sink<unknown>;
  },

  /** The rows of a table's newest snapshot and then the changes of every later one, each exactly once. */
  read<const Given extends Columns | undefined = undefined>(
    tableDir: string,
    options?: ReadOptions<Given>,
  ): Source<NoInfer<Given extends Columns ? Change<RowOf<Given>> : Change>> {
    const source = withinSync('paimon.read()', () => tableSource(sourceSettings(tableDir, options)));
    return source as Source<unknown> as Source<never>;
  },
};
