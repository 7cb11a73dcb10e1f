import { unsupported } from '../base/errors.ts';
import type { TableSink } from '../replication/contracts/table-sink.ts';
import type { TableName } from '../table/schema.ts';
import type { TablePurge } from './table-purge.ts';
import type { ScanChoice, TableScan } from './table-scan.ts';

/** What a sink adds to its contract for the commands that work on its tables alone. */
export interface Lake extends TableSink {
  /** For `tailrace query`. Undefined if there is no such table. */
  scan(name: TableName, choice: ScanChoice): Promise<TableScan | undefined>;
  /** For `tailrace purge`. */
  purgeOf(name: TableName): TablePurge;
}

export function asLake(sink: TableSink, command: string): Lake {
  if ('scan' in sink) return sink as Lake;
  throw unsupported(`${command} with a sink of type ${sink.type}`, 'Use the tools of that sink.');
}
