import { graphOf } from '../../api/job.ts';
import { groupBy } from '../../base/collections.ts';
import { mapConcurrently } from '../../base/concurrency.ts';
import type { Logger } from '../../base/log.ts';
import { ChangeBatch } from '../../table/change-batch.ts';
import { findingsOf, type Finding } from '../contracts/findings.ts';
import { tableId, type TableName, tableNameOf } from '../../table/schema.ts';
import type { TableEvent } from '../contracts/table-event.ts';
import { ResumeCheck } from './resume-check.ts';
import { stagedTables } from '../contracts/staged.ts';
import { claimedNodes } from '../../runtime/checkpoints/checkpoint.ts';
import { newestCheckpoint, refuseSavepointAsState } from '../../runtime/checkpoints/state-directory.ts';
import type { ObjectStore } from '../../storage/object-store.ts';
import { isOnS3 } from '../../storage/open-store.ts';
import { temporaryName } from '../../storage/temporary.ts';
import { requireWritable } from '../../storage/writable.ts';
import { pipelineJob } from './job.ts';
import { readResyncs } from '../read/resync-requests.ts';
import { readSavedState, type SavedState } from './saved-state.ts';
import { withSecondReader } from './second-reader.ts';
import type { Pipeline } from './pipeline.ts';

/** The trial stops after this many reads, unless it catches up or gets a chunk of a copy first. */
const MAX_READS = 32;

/** The tables are checked this many times at most, since a running pipeline changes the state meanwhile. */
const MAX_ROUNDS = 3;

const SILENT: Logger = { info: () => undefined, warn: () => undefined };

/** Finds what would stop a run as it starts, by going through that start. It keeps nothing, and disturbs no run. */
export async function tryStart(
  pipeline: Pipeline,
  state: ObjectStore,
  tables: readonly TableName[],
): Promise<Finding[]> {
  const findings = [
    ...(await findingsOf(() => tryState(pipeline, state))),
    ...(await findingsOf(() => tryWarehouse(pipeline))),
    ...(await findingsOf(() => tryResuming(pipeline, state, tables))),
  ];
  // The state and the warehouse may share a fault, such as that of their bucket.
  return [...new Map(findings.map((finding) => [finding.message, finding])).values()];
}

async function tryState(pipeline: Pipeline, state: ObjectStore): Promise<void> {
  const graph = graphOf(pipelineJob(pipeline, state));
  const newest = await newestCheckpoint(state);
  if (newest) claimedNodes(newest, graph, state.locate(), () => false);
  else await refuseSavepointAsState(state);
  await requireWritable(state, '--state');
  await readResyncs(state);
}

async function tryWarehouse({ sink }: Pipeline): Promise<void> {
  const { warehouse: store } = sink;
  if (!store || !isOnS3(store.locate())) return;
  await requireWritable(store, 'warehouse');
  // Every run begins with a sweep, which lists unfinished uploads. This one is of an empty folder.
  await store.under(temporaryName()).discardUnfinished(0);
}

async function tryResuming(
  pipeline: Pipeline,
  state: ObjectStore,
  tables: readonly TableName[],
): Promise<Finding[]> {
  let saved = await readSavedState(state, pipeline);
  let failedIds: ReadonlySet<string> | undefined;
  for (let round = 1; ; round++) {
    const events: TableEvent[] = [];
    const ofSource = await findingsOf(() => readFirstEvents(pipeline, state, saved, events));
    const ofTables = await checkTables(pipeline, saved, tables, events, failedIds);
    if (ofTables.size === 0) return ofSource;
    const now = await readSavedState(state, pipeline);
    if (now?.checkpointId === saved?.checkpointId) return [...ofSource, ...[...ofTables.values()].flat()];
    // A pipeline runs, and its commits make the tables newer than the checkpoint that was read. So it has started.
    if (round === MAX_ROUNDS) return ofSource;
    [saved, failedIds] = [now, new Set(ofTables.keys())];
  }
}

/** Adds the first table events that the sink would get to `events`. */
function readFirstEvents(
  pipeline: Pipeline,
  state: ObjectStore,
  saved: SavedState | undefined,
  events: TableEvent[],
): Promise<void> {
  return withSecondReader(
    pipeline,
    { options: { purpose: 'check' }, position: saved?.position, state, log: SILENT },
    async (reader) => {
      for (let reads = 0; reads < MAX_READS; reads++) {
        const batch = await reader.read();
        let hasChunk = false;
        for (const record of batch.records) {
          if (record instanceof ChangeBatch) hasChunk ||= record.role === 'copied';
          else events.push(record);
        }
        if (hasChunk || ('position' in batch && batch.caughtUp)) return;
      }
    },
  );
}

/** The findings of each table that has any, by `tableId`. */
async function checkTables(
  pipeline: Pipeline,
  saved: SavedState | undefined,
  planned: readonly TableName[],
  events: readonly TableEvent[],
  failedIds: ReadonlySet<string> | undefined,
): Promise<Map<string, Finding[]>> {
  const resumeCheck = new ResumeCheck(pipeline, saved);
  const byTable = groupBy(events, ({ table }) => tableId(table));
  const staged = (saved?.pending ?? []).flatMap(stagedTables).map(({ name }) => name);
  const ids = failedIds ?? new Set([...[...planned, ...staged].map(tableId), ...byTable.keys()]);
  const checked = await mapConcurrently(
    ids,
    async (id) => [id, await resumeCheck.check(tableNameOf(id), byTable.get(id) ?? [])] as const,
  );
  return new Map(checked.filter(([, findings]) => findings.length > 0));
}
