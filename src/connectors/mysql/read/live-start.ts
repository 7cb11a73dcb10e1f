import { tableId, type TableName } from '../../../table/schema.ts';
import type { CopyCause } from '../../../replication/contracts/table-event.ts';
import type { WaitingTable } from '../catalog/catalog-editor.ts';
import { Catalog } from '../catalog/catalog.ts';
import { completeComments } from '../catalog/comments.ts';
import { hasText } from '../catalog/definition.ts';
import { listTables } from '../catalog/describe.ts';
import { isSelected } from '../catalog/selection.ts';
import { Connection } from '../client/connection.ts';
import { ignoresCase, readExecuted } from '../client/server-status.ts';
import type { CaptureOptions, MySqlOptions, ServerOptions } from '../options.ts';
import { planStart } from '../startup/plan.ts';
import { type LogStartup, startsInLog } from '../startup/startup.ts';
import { Charsets } from '../values/charsets.ts';
import type { GtidSet } from '../wire/gtid-set.ts';
import type { LogOffset } from '../wire/log-offset.ts';
import { type MySqlPosition, requireSameJson } from './position.ts';
import type { LogStart, LogContext } from '../../../replication/contracts/change-source.ts';

type Start = Omit<MySqlPosition, 'version' | 'file' | 'offset'> & Partial<LogOffset>;

export interface LiveStart {
  readonly position: Start;
  readonly catalog: Catalog;
  /** What the server held at the start. */
  readonly executed: GtidSet;
  /** The selected tables that the server has and the catalog has not. */
  readonly unexplained: readonly TableName[];
}

/** Works out where to begin: at the saved position, at a chosen one, or at the end of the binlog with a copy of every table. */
export async function startLive(
  server: ServerOptions,
  { capture, startup }: Pick<MySqlOptions, 'capture' | 'startup'>,
  { position: saved, abandoned, cause }: LogStart<MySqlPosition>,
  context: LogContext,
): Promise<LiveStart> {
  const { log, signal } = context;
  const connection = await Connection.open(server, signal);
  try {
    // Read before the names, so that any DDL that they might miss lies ahead in the binlog.
    const executed = await readExecuted(connection);
    const names = (await listTables(connection)).filter((name) => isSelected(capture, name));
    if (saved) requireSameJson(saved, capture);
    const isChosen = !saved && !cause.takesOver && startsInLog(startup);
    const position = isChosen
      ? await fromLog(connection, startup, capture, context)
      : (saved ?? fromScratch(executed, names, abandoned, cause));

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
    const unexplained = isChosen ? [] : names.filter((name) => !catalog.nameOf(name));
    return { position, catalog, executed, unexplained };
  } finally {
    connection.close();
  }
}

async function fromLog(
  connection: Connection,
  startup: LogStartup,
  capture: CaptureOptions,
  { log, signal }: LogContext,
): Promise<Start> {
  const plan = await planStart(connection, startup, {
    capture,
    signal,
    warn: (message) => log.warn(message),
  });
  const place = plan.gtids === '' ? "at the server's first transaction" : `after ${plan.gtids}`;
  log.info(`Starting without a snapshot (${startup.mode}), ${place}.`);
  return { ...plan, prepared: new Map() };
}

/** The tables of a position that is given up are asked for too, so that the sink hears of those that are gone. */
function fromScratch(
  executed: GtidSet,
  names: readonly TableName[],
  abandoned: MySqlPosition | undefined,
  copy: CopyCause,
): Start {
  const waiting = new Map<string, WaitingTable>();
  for (const { database, table } of [
    ...names,
    ...(abandoned?.tables ?? []),
    ...(abandoned?.waiting ?? []).map(({ name }) => name),
  ])
    waiting.set(tableId({ database, table }), { name: { database, table }, copy });
  return {
    gtids: executed.toString(),
    tables: [],
    waiting: [...waiting.values()],
    databases: undefined,
    widened: abandoned?.widened,
    prepared: new Map(),
  };
}
