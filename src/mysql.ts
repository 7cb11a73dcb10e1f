import { located } from './base/errors.ts';
import { changeSource } from './connectors/mysql/objects/change-source.ts';
import type { AnyTables, Change, RowTypes } from './cdc/change.ts';
import { type ChangesOptions, readJobOptions } from './connectors/mysql/objects/job-options.ts';
import type { Source } from './runtime/source.ts';

export type { Change, ChangesOptions };

export const mysql = {
  /**
   * The rows of MySQL tables and then their changes, each exactly once and in the binlog's order.
   * `Tables` maps each table's name to the type of its rows, and is not checked against the server.
   */
  changes<Tables extends RowTypes<Tables> = AnyTables>(
    options: ChangesOptions<NoInfer<Tables>>,
  ): Source<Change<Tables>> {
    try {
      return changeSource(readJobOptions(options)) as Source<unknown> as Source<Change<Tables>>;
    } catch (error) {
      throw located('mysql.changes()', error);
    }
  },
};
