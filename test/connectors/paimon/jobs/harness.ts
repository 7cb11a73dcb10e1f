import fs from 'node:fs';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import type { Sink, Source } from '../../../../src/index.ts';
import { decodeValue, encodeValue } from '../../../../src/state/values/value-codec.ts';
import { checkedWarehouse, freshState } from '../harness.ts';
import { recordingLog } from '../../../support/workspace.ts';

export const COLUMNS = { id: 'INT NOT NULL', name: 'STRING' } as const;
export const KEYED = { columns: COLUMNS, primaryKey: ['id'] } as const;
export const LOGGED = { ...KEYED, changes: true, options: { 'changelog-producer': 'input' } } as const;
/** Compacts and expires after nearly every commit. */
export const EAGER = {
  'num-sorted-run.compaction-trigger': 2,
  'compaction.min.file-num': 2,
  'snapshot.num-retained.min': 1,
  'snapshot.num-retained.max': 2,
};

export const row = (id: number, name: string | null = `item ${id}`) => ({ id, name });
export const insert = <Row>(after: Row) => ({ before: null, after });
export const update = <Row>(before: Row, after: Row) => ({ before, after });
export const remove = <Row>(before: Row) => ({ before, after: null });

/** The folder for a table, which the second reader checks when the test ends. */
export const newTable = () => path.join(checkedWarehouse(), 'shop.db', 'items');

export const snapshotIds = (table: string) =>
  fs
    .readdirSync(path.join(table, 'snapshot'))
    .flatMap((name) => /^snapshot-(\d+)$/.exec(name)?.[1] ?? [])
    .map(Number)
    .sort((a, b) => a - b);

let attempts = 0;

const throughCheckpoint = <T>(value: T) => decodeValue(encodeValue(value, 'saved')) as T;

/** One run of a sink, with a checkpoint and its upkeep after each list of records. Returns the state. */
export async function commit<T>(sink: Sink<T>, checkpoints: NoInfer<T>[][], state = freshState()) {
  const context = {
    job: 'test',
    id: 'out',
    log: recordingLog(),
    stateId: state.stateId,
    attempt: ++attempts,
  };
  const committer = await sink.openCommitter!(context);
  let writer;
  try {
    let published = state.checkpointId;
    writer = await sink.openWriter({ ...context, receipt: state.receipt, published: () => published });
    for (const records of checkpoints) {
      await writer.write(records);
      const checkpointId = ++state.checkpointId;
      const staged = await writer.prepare!(checkpointId);
      if (!staged) continue;
      const pending = { checkpointId, staged: [throughCheckpoint(staged)], receipt: state.receipt };
      state.receipt = throughCheckpoint(await committer.commit(pending)) as typeof state.receipt;
      published = checkpointId;
      await committer.settle!();
    }
  } finally {
    await writer?.close!();
    await committer.close!();
  }
  return state;
}

/** Drives a source as the engine does. */
export async function openSource<T>(source: Source<T>, from?: unknown, maxRecords = Infinity) {
  const [ended, log] = [new AbortController(), recordingLog()];
  const reader = await source.open({
    job: 'test',
    id: 'in',
    log,
    positions: new Map(from === undefined ? [] : [['main', throughCheckpoint(from)]]),
    signal: ended.signal,
    untilCaughtUp: false,
    eventTime: true,
    maxRecords,
  });
  const close = async () => (ended.abort(), reader.close!());
  onTestFinished(close);
  const read = async () =>
    (await reader.read()) as { records: T[]; position: unknown; caughtUp: boolean; holdWatermark: boolean };
  const catchUp = async () => {
    const batches = [await read()];
    while (!batches.at(-1)!.caughtUp) batches.push(await read());
    return {
      batches,
      records: batches.flatMap(({ records }) => records),
      position: batches.at(-1)!.position,
      log,
    };
  };
  /** Reads until there are this many more records. */
  const take = async (count: number) => {
    const records: T[] = [];
    while (records.length < count) records.push(...(await read()).records);
    return records;
  };
  const checkpointed = (position: unknown) => reader.checkpointed!(new Map([['main', position]]));
  return { read, catchUp, take, checkpointed, close };
}

/** All that a source has now, from a position on. */
export async function readAll<T>(source: Source<T>, from?: unknown, maxRecords?: number) {
  const reader = await openSource(source, from, maxRecords);
  return reader.catchUp().finally(reader.close);
}

export const rowsOf = async <Row>(source: Source<{ after: Row | null }>) =>
  (await readAll(source)).records.map(({ after }) => after!);

export const byId = <Row extends { id?: unknown }>(rows: Row[]) =>
  rows.toSorted((a, b) => Number(a.id) - Number(b.id));
