import { TailraceError } from '../../base/errors.ts';
import { formatCount } from '../../base/units.ts';
import { displayName } from '../../cdc/schema.ts';
import type { SourceContext } from '../../runtime/source.ts';
import { Catalog } from './catalog/catalog.ts';
import { hasText, type TableDefinition } from './catalog/definition.ts';
import { describeTable, estimateRows, isSelected, listTables } from './catalog/describe.ts';
import { Connection } from './client/connection.ts';
import { readExecuted } from './client/server-status.ts';
import type { GtidSet } from './gtid-set.ts';
import type { CaptureOptions, ServerOptions } from './options.ts';
import { type MySqlPosition, restorePosition, type SavedSnapshot } from './position.ts';
import { keyTypesOf } from './snapshot/key-sql.ts';
import { Charsets } from './values/charsets.ts';
import { Misfits } from './values/misfits.ts';

export interface LiveStart {
  readonly position: Pick<MySqlPosition, 'gtids' | 'prepared' | 'snapshot'>;
  readonly catalog: Catalog;
  /** What the server held at the start. */
  readonly executed: GtidSet;
  readonly estimatedRows: number;
}

/** Works out where to begin: at the saved position, or with a snapshot of the tables as they are now. */
export async function startLive(
  server: ServerOptions,
  capture: CaptureOptions,
  context: SourceContext<MySqlPosition>,
): Promise<LiveStart> {
  const saved = restorePosition(context, capture);
  const connection = await Connection.open(server, context.signal);
  try {
    // Read before the definitions, so that any DDL that they might miss lies ahead in the binlog.
    const executed = await readExecuted(connection);
    const names = (await listTables(connection)).filter((name) => isSelected(capture, name));
    const tables: TableDefinition[] = [...(saved?.tables ?? [])];
    for (const name of saved ? [] : names) {
      const described = await describeTable(connection, name);
      if (Array.isArray(described)) throw new TailraceError('config', described[0]!.message);
      tables.push(described);
    }

    const charsets = new Charsets(capture.names);
    for (const column of tables.flatMap((table) => table.columns).filter(hasText)) {
      await charsets.learn(connection, column.charset);
    }
    const [row] = await connection.query<{ folding: number }>('SELECT @@lower_case_table_names AS folding');
    const misfits = new Misfits(context.log, capture.names);
    const catalog = new Catalog(
      { capture, charsets, misfits, learnsFromLog: false, ignoresCase: row!.folding !== 0 },
      tables,
    );
    const added = names.find((name) => !catalog.find(name));
    if (added) throw catalog.newTable(added, 'is selected now, and was not when the job first ran');

    checkSavedKey(saved?.snapshot, catalog);

    const snapshot = { remaining: tables, after: undefined, rows: 0 };
    const position = saved ?? { gtids: executed.toString(), prepared: new Map(), snapshot };
    let estimatedRows = 0;
    if (position.snapshot) {
      for (const table of tables) estimatedRows += await estimateRows(connection, table);
      const done = position.snapshot.rows > 0 ? `, of which ${position.snapshot.rows} are done` : '';
      context.log.info(
        `Copying ${formatCount(tables.length, 'table')} with about ${formatCount(estimatedRows, 'row')}${done}.`,
      );
    } else context.log.info('Following the binlog.');
    return { position, catalog, executed, estimatedRows };
  } finally {
    connection.close();
  }
}

function checkSavedKey(snapshot: SavedSnapshot | undefined, catalog: Catalog): void {
  if (!snapshot?.after || snapshot.keyTypes === undefined) return;
  const table = catalog.find(snapshot.remaining[0]!)!;
  if (snapshot.keyTypes === keyTypesOf(table)) return;
  throw new TailraceError(
    'config',
    `${catalog.settings.capture.names.lossless} has changed the type of the key of ${displayName(table.schema)} in the ` +
      'middle of its snapshot. Undo that change until the table is copied.',
  );
}
