import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { codeOf, TailraceError, unsupported } from '../base/errors.ts';
import { stderrLogger } from '../base/log.ts';
import { parseInteger } from '../base/units.ts';
import { TableFolder } from '../connectors/paimon/format/table-folder.ts';
import { TableReader } from '../connectors/paimon/read/table-reader.ts';
import { DATABASE_SUFFIX } from '../connectors/paimon/warehouse.ts';
import { LocalStore } from '../storage/local-store.ts';
import { type Format, formatChanges, formatRows } from './read-formats.ts';

export interface ReadFlags {
  snapshot?: string;
  changelog?: boolean;
  follow?: boolean;
  format: Format;
}

export async function read(tableDir: string, flags: ReadFlags): Promise<void> {
  if (flags.follow) throw unsupported('--follow', 'Run the command again to see newer snapshots.');
  const snapshot =
    flags.snapshot === undefined
      ? undefined
      : parseInteger(flags.snapshot, '--snapshot', 1, Number.MAX_SAFE_INTEGER);
  const table = await TableReader.open(new TableFolder(new LocalStore(tableDir)), snapshot).catch(ifNoFolder);
  if (!table) throw await notATable(tableDir);
  if (flags.changelog && table.hasPartialChanges) {
    stderrLogger.warn(
      'this table has no changelog, so these are the rows that each commit added, without the old values. ' +
        'Create it with changelog-producer set to input to get every change.',
    );
  }
  const text = flags.changelog
    ? formatChanges(flags.format, table.columns, table.changes())
    : formatRows(flags.format, table.columns, table.rows());
  await pipeline(text, process.stdout, { end: false }).catch((error: unknown) => {
    // The reader, `head` for one, has seen enough.
    if (codeOf(error) !== 'EPIPE') throw error;
  });
}

function ifNoFolder(error: unknown): undefined {
  if (codeOf(error) !== 'ENOTDIR') throw error;
  return undefined;
}

async function notATable(folder: string): Promise<TailraceError> {
  const tables = await tablesUnder(folder);
  const remedy =
    tables.length > 0
      ? `Give one of the tables in it:${tables.map((table) => `\n  ${table}`).join('')}`
      : `Give <warehouse>/<database>${DATABASE_SUFFIX}/<table>. A new table appears with the first checkpoint.`;
  return new TailraceError('config', `There is no Paimon table at ${path.resolve(folder)}. ${remedy}`);
}

/** The tables of a warehouse or of one of its databases. */
async function tablesUnder(folder: string): Promise<string[]> {
  const list = async (parent: string): Promise<string[]> =>
    ((await new LocalStore(parent).list('').catch(ifNoFolder)) ?? [])
      .sort()
      .map((name) => path.join(parent, name));
  const isDatabase = (candidate: string): boolean => path.resolve(candidate).endsWith(DATABASE_SUFFIX);
  const tables: string[] = [];
  for (const database of [folder, ...(await list(folder))].filter(isDatabase)) {
    for (const table of await list(database)) {
      if ((await list(path.join(table, 'schema'))).length > 0) tables.push(table);
    }
  }
  return tables;
}
