import { sumOf } from '../../../base/collections.ts';
import { TailraceError } from '../../../base/errors.ts';
import { formatCount } from '../../../base/format.ts';
import { displayName, tableId, type TableName } from '../../../cdc/schema.ts';
import type { CopyCause } from '../../../cdc/table-event.ts';
import type { SourceContext } from '../../../runtime/contracts/source.ts';
import { Catalog, type WaitingTable } from '../catalog/catalog.ts';
import { completeComments } from '../catalog/comments.ts';
import { hasText } from '../catalog/definition.ts';
import { estimateRows, listTables } from '../catalog/describe.ts';
import { isSelected } from '../catalog/selection.ts';
import { Connection } from '../client/connection.ts';
import { ignoresCase, readExecuted } from '../client/server-status.ts';
import type { CaptureOptions, MySqlOptions, ServerOptions, StartOver } from '../options.ts';
import { keyTypesOf } from '../snapshot/key-sql.ts';
import type { SavedCopy } from '../snapshot/snapshot.ts';
import { planStart } from '../startup/plan.ts';
import { type LogStartup, startsInLog } from '../startup/startup.ts';
import { Charsets } from '../values/charsets.ts';
import type { GtidSet } from '../wire/gtid-set.ts';
import type { LogOffset } from '../wire/log-offset.ts';
import { type MySqlPosition, requireSameJson, restorePosition } from './position.ts';

type Start = Omit<MySqlPosition, 'version' | 'file' | 'offset'> & Partial<LogOffset>;

export interface LiveStart {
  readonly position: Start;
  readonly catalog: Catalog;
  /** What the server held at the start. */
  readonly executed: GtidSet;
  /** The selected tables that the server has and the catalog has not. */
  readonly unexplained: readonly TableName[];
  /** The server's rough count of rows, by `tableId`, for the tables that are to be copied. */
  readonly estimates: Map<string, number>;
}

const RESYNC: CopyCause = { reason: 'of --resync', takesOver: true };

/** Works out where to begin: at the saved position, at a chosen one, or at the end of the binlog with a copy of every table. */
export async function startLive(
  server: ServerOptions,
  { capture, startup, startOver, copyAll, audit }: MySqlOptions,
  context: SourceContext<MySqlPosition>,
): Promise<LiveStart> {
  const saved = restorePosition(context, capture);
  const { log, signal } = context;
  const connection = await Connection.open(server, signal);
  try {
    // Read before the names, so that any DDL that they might miss lies ahead in the binlog.
    const executed = await readExecuted(connection);
    const names = (await listTables(connection)).filter((name) => isSelected(capture, name));
    const asked = startOver && !saved?.served.includes(startOver.id) ? startOver : undefined;
    const startsOver = asked !== undefined && !asked.tables;
    if (saved && !startsOver) requireSameJson(saved, capture);
    const chosen =
      !saved && !startsOver && startsInLog(startup)
        ? await fromLog(connection, startup, capture, context)
        : undefined;
    const position =
      chosen ??
      (saved && !startsOver
        ? withCopies(saved, asked, copyAll)
        : fromScratch(executed, names, saved, startOver?.id, copyAll));

    const charsets = new Charsets(capture.names);
    for (const column of position.tables.flatMap((table) => table.columns).filter(hasText))
      await charsets.learn(connection, column.charset);
    const learnCharset = async (charset: string): Promise<void> => {
      if (charsets.knows(charset)) return;
      const asking = await Connection.open(server, signal);
      await charsets.learn(asking, charset).finally(() => asking.close());
    };

    const settings = {
      capture,
      charsets,
      log,
      learnCharset,
      ignoresCase: await ignoresCase(connection),
    };
    const tables = [];
    for (const table of position.tables)
      tables.push(capture.includeComments ? await completeComments(connection, table) : table);
    const catalog = new Catalog(settings, { ...position, tables });
    for (const copy of position.snapshot?.remaining ?? []) checkSavedKey(copy, catalog, capture);

    const copies = [...(position.snapshot?.remaining ?? []), ...catalog.undescribed];
    const estimates = new Map<string, number>();
    for (const table of audit ? names : copies)
      estimates.set(tableId(table), await estimateRows(connection, table));
    const estimatedRows = sumOf([...estimates.values()], Number);
    const done = position.snapshot?.rows ? `, of which ${position.snapshot.rows} are done` : '';
    const copying = `Copying ${formatCount(copies.length, 'table')} with about ${formatCount(estimatedRows, 'row')}${done}.`;
    if (!audit) log.info(position.snapshot ? copying : 'Following the binlog.');
    return {
      position,
      catalog,
      executed,
      estimates,
      unexplained: chosen ? [] : names.filter((name) => !catalog.nameOf(name)),
    };
  } finally {
    connection.close();
  }
}

async function fromLog(
  connection: Connection,
  startup: LogStartup,
  capture: CaptureOptions,
  { log, signal }: SourceContext<MySqlPosition>,
): Promise<Start> {
  const plan = await planStart(connection, startup, {
    capture,
    signal,
    warn: (message) => log.warn(message),
  });
  const place = plan.gtids === '' ? "at the server's first transaction" : `after ${plan.gtids}`;
  log.info(`Starting without a snapshot (${startup.mode}), ${place}.`);
  const snapshot = plan.waiting.length > 0 ? { remaining: [], rows: 0 } : undefined;
  return { ...plan, prepared: new Map(), snapshot, served: [] };
}

/** The tables that are asked for are described anew, since their definition may be what is wrong. */
function withCopies(
  saved: MySqlPosition,
  asked: StartOver | undefined,
  copyAll: CopyCause | undefined,
): Start {
  const names = asked?.tables ?? [];
  const isOther = (name: TableName): boolean => !names.some((it) => tableId(it) === tableId(name));
  const waiting = saved.waiting.filter(({ name }) => isOther(name));
  return {
    ...saved,
    tables: saved.tables.filter(isOther),
    waiting: [
      ...waiting.map((table) => ({ ...table, copy: { ...copyAll, ...table.copy } })),
      ...names.map((name) => ({ name, copy: { ...copyAll, ...RESYNC } })),
    ],
    snapshot: saved.snapshot && { ...saved.snapshot, remaining: saved.snapshot.remaining.filter(isOther) },
    served: asked ? [...saved.served, asked.id] : saved.served,
  };
}

/** The tables of a position that is given up are asked for too, so that the sink hears of those that are gone. */
function fromScratch(
  executed: GtidSet,
  names: readonly TableName[],
  saved: MySqlPosition | undefined,
  startOver: string | undefined,
  copyAll: CopyCause | undefined,
): Start {
  const copy = startOver === undefined ? {} : { ...copyAll, ...RESYNC };
  const waiting = new Map<string, WaitingTable>();
  for (const { database, table } of [
    ...names,
    ...(saved?.tables ?? []),
    ...(saved?.waiting ?? []).map(({ name }) => name),
  ])
    waiting.set(tableId({ database, table }), { name: { database, table }, copy });
  return {
    gtids: executed.toString(),
    tables: [],
    waiting: [...waiting.values()],
    databases: undefined,
    widened: saved?.widened,
    prepared: new Map(),
    snapshot: { remaining: [], rows: 0 },
    served: startOver === undefined ? [] : [startOver],
  };
}

function checkSavedKey(copy: SavedCopy, catalog: Catalog, { names }: CaptureOptions): void {
  if (!copy.after || copy.keyTypes === undefined || copy.keyTypes === keyTypesOf(catalog.find(copy)!)) return;
  throw new TailraceError(
    'config',
    `${names.lossless} has changed the type of the key of ${displayName(copy)} in the middle of its snapshot. ` +
      'Undo that change until the table is copied.',
  );
}
