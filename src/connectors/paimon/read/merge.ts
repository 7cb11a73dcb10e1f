import { replaceFirst } from '../../../base/heap.ts';
import { removesRow } from '../../../cdc/change-batch.ts';
import { compareRows, type Value } from './values.ts';

/** The records of one file, with the columns of the schema that is being read. */
export interface FileRecords {
  readonly length: number;
  row(index: number): Value[];
  key(index: number): Value[];
  sequence(index: number): bigint;
  kind(index: number): number;
}

/** A data file: sorted by key, with each key once. */
export interface SortedRun {
  readonly bucket: number;
  readonly firstKey: readonly Value[];
  load(): Promise<FileRecords>;
}

export const ROWS_PER_BATCH = 1024;

interface Cursor {
  readonly run: SortedRun;
  key: readonly Value[];
  index: number;
  records?: FileRecords;
}

/**
 * The live rows of one partition, in key order. A file is loaded when the merge reaches its first key
 * and dropped after its last, so only files whose key ranges overlap are in memory together.
 */
export async function* mergeRuns(runs: readonly SortedRun[]): AsyncGenerator<Value[][]> {
  const heap: Cursor[] = runs.map((run) => ({ run, key: run.firstKey, index: 0 })).sort(compareCursors);
  let batch: Value[][] = [];
  while (heap.length > 0) {
    const { key, run } = heap[0]!;
    let newest: FileRecords | undefined;
    let newestIndex = 0;
    do {
      const cursor = heap[0]!;
      const records = (cursor.records ??= await cursor.run.load());
      if (!newest || records.sequence(cursor.index) > newest.sequence(newestIndex)) {
        newest = records;
        newestIndex = cursor.index;
      }
      advance(heap, records);
    } while (heap[0]?.run.bucket === run.bucket && compareRows(heap[0].key, key) === 0);

    if (!removesRow(newest.kind(newestIndex))) batch.push(newest.row(newestIndex));
    if (batch.length < ROWS_PER_BATCH) continue;
    yield batch;
    batch = [];
  }
  if (batch.length > 0) yield batch;
}

/** Paimon never merges across buckets, so the bucket is part of a row's identity. */
function compareCursors(a: Cursor, b: Cursor): number {
  return compareRows(a.key, b.key) || a.run.bucket - b.run.bucket;
}

/** Moves the first cursor to its next record, or drops it, and restores the heap. */
function advance(heap: Cursor[], records: FileRecords): void {
  let moved = heap[0]!;
  if (++moved.index < records.length) moved.key = records.key(moved.index);
  else moved = heap.pop()!;
  if (heap.length > 0) replaceFirst(heap, moved, compareCursors);
}
