import { unsupported } from '../base/errors.ts';
import type { TracedRows } from '../cdc/routing/traced-rows.ts';
import { tableId, type TableName } from '../cdc/schema.ts';
import { listTables } from '../connectors/mysql/catalog/describe.ts';
import { isSelected } from '../connectors/mysql/catalog/selection.ts';
import { Connection } from '../connectors/mysql/client/connection.ts';
import type { ServerOptions } from '../connectors/mysql/options.ts';
import { type SavedSink, tablesOf, WarehouseView } from '../connectors/paimon/audit/warehouse-view.ts';
import type { Pipeline } from './file/pipeline-file.ts';
import type { PipelinePosition } from './routed-reader.ts';
import type { SavedState } from './saved-state.ts';
import { withSecondReader } from './second-reader.ts';
import { isOwnTable, narrowedTo, routedTo, tablesNamed } from './table-scope.ts';
import { Verification, type VerifyContext } from './verification.ts';

const NOTHING_SAVED: SavedSink = { receipt: undefined, pending: [] };

/**
 * Compares MySQL with Paimon. A second source starts at the checkpoint's position and copies every table, so each
 * change that Paimon may or may not have yet is seen, and is no difference. Returns how many of those there were.
 */
export async function verify(
  pipeline: Pipeline,
  saved: SavedState | undefined,
  context: VerifyContext,
): Promise<number> {
  serverOf(pipeline);
  const { only, log } = context;
  const ids = only && new Set(only.map(tableId));
  const stored = (await ownTables(pipeline, saved)).filter((name) => ids?.has(tableId(name)) ?? true);
  const part = only ? narrowedTo(only, pipeline, saved?.position) : { pipeline, position: saved?.position };
  // The snapshots are chosen first, so that the source reads past all that they have.
  const view = await WarehouseView.open(pipeline.sink, saved ?? NOTHING_SAVED, stored, log);
  try {
    const verification = new Verification(view, pipeline.sink.schemaPolicy, context);
    await compare(part.pipeline, part.position, verification, context);
    await verification.finish(stored);
    return verification.loggedChanges;
  } finally {
    await view.close();
  }
}

/** The Paimon tables that the user means by these names. */
export async function chooseTables(
  names: readonly string[],
  pipeline: Pipeline,
  saved: SavedState | undefined,
  signal: AbortSignal,
): Promise<TableName[]> {
  const connection = await Connection.open(serverOf(pipeline), signal);
  const listed = await listTables(connection).finally(() => connection.close());
  const known = [...listed, ...(saved?.position.tables ?? [])];
  const selected = known.filter((name) => isSelected(pipeline.source.capture, name));
  return tablesNamed(names, pipeline, selected, await ownTables(pipeline, saved));
}

function serverOf({ source: { from } }: Pipeline): ServerOptions {
  if ('archive' in from) throw unsupported('tailrace verify with binlog-archive', 'It needs the server.');
  return from;
}

function ownTables(pipeline: Pipeline, saved: SavedState | undefined): Promise<TableName[]> {
  return tablesOf(pipeline.sink, saved ?? NOTHING_SAVED, (name) =>
    isOwnTable(pipeline, saved?.position, name),
  );
}

function compare(
  pipeline: Pipeline,
  position: PipelinePosition | undefined,
  verification: Verification,
  { log, signal }: VerifyContext,
): Promise<void> {
  const traces: TracedRows[] = [];
  const source = { ...pipeline.source, audit: true };
  const trace = (rows: TracedRows): void => void traces.push(rows);
  return withSecondReader(pipeline, { source, position, log, signal, trace }, async (reader) => {
    for (let caughtUp = false; !caughtUp;) {
      const batch = await reader.read();
      await verification.accept(batch.records, traces.splice(0));
      caughtUp = 'position' in batch && batch.caughtUp === true;
    }
    for (const name of reader.waiting.flatMap((it) => routedTo(pipeline, it)))
      verification.skip(name, 'the pipeline cannot copy it as it is');
  });
}
