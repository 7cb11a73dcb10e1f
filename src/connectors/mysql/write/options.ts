import { refusal } from '../../../base/errors.ts';
import { checkFunction } from '../../../base/options.ts';
import type { TableName } from '../../../table/schema.ts';
import { type Login, readLogin } from '../login.ts';
import { boolean, OptionBag, someText } from '../option-bag.ts';
import type { ServerOptions } from '../options.ts';
import type { RowEdit } from './row-edits.ts';

export interface WriteOptions<TakesChanges extends boolean = false> extends Login {
  /** `database.table`. It must exist. */
  readonly table: string;
  /** Whether the records are changes, as any source of changes gives them, and not rows. */
  readonly changes?: TakesChanges;
  /** Where commits are noted. Defaults to `tailrace_checkpoints` in the table's database. */
  readonly checkpointTable?: string;
  /** Called, at least once, for a row that the server refuses, which is then left out. Without it, the job stops. */
  onRefused?(refusal: RowEdit & { readonly reason: string }): unknown;
}

export interface SinkSettings {
  readonly server: ServerOptions;
  readonly table: TableName;
  readonly ledger: TableName;
  readonly takesChanges: boolean;
  readonly onRefused: WriteOptions['onRefused'];
}

export function readSinkSettings(given: unknown): SinkSettings {
  const options = new OptionBag(given, '');
  const table = options.required('table', tableName);
  const settings = {
    table,
    server: readLogin(options),
    ledger: options.optional('checkpointTable', tableName) ?? {
      database: table.database,
      table: 'tailrace_checkpoints',
    },
    takesChanges: options.optional('changes', boolean) ?? false,
    onRefused: options.optional('onRefused', (value, name) => {
      checkFunction(value, name);
      return value as WriteOptions['onRefused'];
    }),
  };
  options.refuseOthers();
  return settings;
}

/** The first dot ends the database. */
function tableName(value: unknown, name: string): TableName {
  const [, database, table] = /^([^.]+)\.(.+)$/s.exec(someText(value, name)) ?? [];
  if (database && table) return { database, table };
  throw refusal(`${name} has no database. Write 'database.table'.`);
}
