import { isDeepStrictEqual } from 'node:util';
import { TailraceError } from '../../../src/base/errors.ts';
import { VERSION } from '../../../src/replication/contracts/staged.ts';
import type { SinkTable, TableSink } from '../../../src/replication/contracts/table-sink.ts';
import { evolve } from '../../../src/replication/evolution/evolution.ts';
import { ChangeBatch } from '../../../src/table/change-batch.ts';
import { decodeBlock, encodeBlock } from '../../../src/table/runs/block-codec.ts';
import { keyAt, underSchema } from '../../../src/table/runs/block.ts';
import {
  allRows,
  ONLY_SHARD,
  ShardRuns,
  sortByKey,
  type TableLayout,
} from '../../../src/table/runs/shards.ts';
import { displayName, tableId, type TableName, tableNameOf } from '../../../src/table/schema.ts';
import { newTarget, type TargetSchema } from '../../../src/table/target-schema.ts';
import { type File, folderOf, type MemoryLake, type Schema, marksTable } from './lake.ts';
import { direct, type Io, memoryStore } from './store.ts';

/** Even keys lie in one bucket, and odd keys in the other. */
const LAYOUT: TableLayout = {
  partitionKeys: [],
  writesChangelog: true,
  shardsOf: (batch) =>
    [0, 1]
      .map((bucket) => ({
        ...ONLY_SHARD,
        bucket,
        rows: allRows(batch.length).filter((row) => (batch.keyColumns[0].words[row] & 1) === bucket),
      }))
      .filter(({ rows }) => rows.length > 0),
};

/** The smallest whole `TableSink`. */
export function memorySink(
  lake: MemoryLake,
  io: Io = direct,
  bufferBytes = 2 ** 20,
): TableSink<Schema, File> {
  return {
    type: 'lake',
    name: 'the lake',
    bufferBytes,
    store: memoryStore(lake.objects, io),
    listTables: async (isWanted) => [...lake.tables.keys()].map(tableNameOf).filter(isWanted),
    check: async () => [],
    table: (name) => memoryTable(lake, name, io),
    openCommitter: () => ({
      async commit({ checkpointId, staged, receipt }) {
        const receipts = new Map(receipt?.tables);
        for (const { token, tables } of staged) {
          for (const table of tables) {
            await io(`commit ${checkpointId} to ${table.name.table}`, () => lake.commit(token, table), {
              isCommit: true,
            });
            if (!table.memory) receipts.delete(tableId(table.name));
            else
              receipts.set(tableId(table.name), {
                lastCommit: marksTable(table)
                  ? { identifier: checkpointId, token }
                  : receipts.get(tableId(table.name))?.lastCommit,
                memory: table.memory,
              });
          }
        }
        return { version: VERSION, tables: receipts };
      },
    }),
  };
}

function memoryTable(lake: MemoryLake, name: TableName, io: Io): SinkTable<Schema, File> {
  const store = memoryStore(lake.objects, io).under(folderOf(name));
  const stored = () => lake.tables.get(tableId(name));
  const filesOf = (snapshot: unknown) => (snapshot as { files: File[] } | undefined)?.files ?? [];
  return {
    store,
    resyncFolder: 'resync',
    latestSchema: () => io(`read the schema of ${name.table}`, () => stored()?.schemas.at(-1)),
    latestSnapshot: () => io(`read the snapshot of ${name.table}`, () => stored()?.snapshot),
    createdAt: async () => stored()?.schemas[0].timeMillis,
    filesOf: async (snapshot) => filesOf(snapshot),
    async findConflict({ receipt, pending }) {
      const tokens = pending.map(({ token }) => token);
      if (!lake.isAsLeft(name, receipt, tokens))
        return new TailraceError(
          'state',
          `${displayName(name)} is not as this state has left it. Run with --resync.`,
        );
    },
    targetOf: ({ target }) => target,
    layoutOf: () => LAYOUT,
    plan(existing, followed, definition, verdicts) {
      const source = definition.table;
      const evolved = existing
        ? evolve(existing.target, followed, definition, verdicts)
        : { target: newTarget(source), rebuilt: false, unfilled: [], retired: new Map(), converts: false };
      const { target } = evolved;
      const isSame = existing && isDeepStrictEqual(existing.target, target);
      return {
        ...evolved,
        source,
        schema: isSame ? existing : { id: (existing?.id ?? -1) + 1, timeMillis: 0, target },
      };
    },
    async writeFiles(batch, { schema, firstSequence, withChangelog, newKey }) {
      async function write(kind: string, bucket: number, indexes: Int32Array): Promise<File> {
        const [key, rows] = [
          newKey(`bucket-${bucket}`, kind, ''),
          new ChangeBatch(schema.target, indexes.length),
        ];
        for (const index of indexes) rows.appendRow(batch, index);
        const sequences = Float64Array.from(indexes, (index) => firstSequence + index);
        await store.write(key, encodeBlock({ rows, sequences }));
        return { key, bucket, firstKey: keyAt(rows, 0), lastSequence: Math.max(...sequences) };
      }
      const written = [];
      for (const { bucket, rows } of LAYOUT.shardsOf(batch)) {
        const changelog = withChangelog ? await write('changelog', bucket, rows) : undefined;
        written.push({ changelog, data: await write('data', bucket, sortByKey(batch, rows, LAYOUT)) });
      }
      return written;
    },
    keyOf: ({ key }) => key,
    lastSequenceOf: ({ lastSequence }) => lastSequence,
    async storedRuns({ target }, snapshot, staged) {
      const runs = new ShardRuns();
      for (const { key, bucket, firstKey } of [...filesOf(snapshot), ...staged.flatMap(({ data }) => data)]) {
        async function* blocks() {
          const { rows, sequences } = decodeBlock((await store.read(key))!, key);
          yield { rows: underSchema(rows, rows.schema as TargetSchema, target), sequences };
        }
        runs.add({ ...ONLY_SHARD, bucket }, { firstKey, blocks });
      }
      return runs;
    },
  };
}
