import { replaceFirst } from '../../../base/heap.ts';
import { ChangeBatch } from '../../../cdc/change-batch.ts';
import { ColumnVector } from '../../../cdc/column-vector.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { compareAcross } from '../write/row-order.ts';
import { type Block, keyAt, type Run } from './block.ts';
import type { BlockFiles } from './block-files.ts';

/** How much of the runs a merge holds at once, apart from the one that it has just loaded. */
const MERGE_BYTES = 32 * 2 ** 20;
const PIECES_IN_BUDGET = 64;

export interface Row {
  readonly rows: ChangeBatch;
  readonly index: number;
  readonly key: readonly ColumnVector[];
  readonly sequence: number;
}

/** A place in a run. Until the run is loaded, `key` has just its first key. */
interface Cursor {
  readonly run: Run;
  block?: Block;
  key: readonly ColumnVector[];
  index: number;
}

export function compareKeys(a: Pick<Row, 'key' | 'index'>, b: Pick<Row, 'key' | 'index'>): number {
  let order = 0;
  for (let part = 0; order === 0 && part < a.key.length; part++)
    order = compareAcross(a.key[part]!, a.index, b.key[part]!, b.index);
  return order;
}

/**
 * The rows of one bucket, in key order. A run is loaded when the merge reaches its first key. When too many
 * overlap, those in memory are merged into small pieces on disk, which do not overlap each other.
 */
export class MergedRows {
  #heap: Cursor[];
  #loadedBytes = 0;
  #loadedRuns = 0;
  readonly #spilled = new Set<string>();

  constructor(
    runs: readonly Run[],
    private readonly target: TargetSchema,
    private readonly scratch: BlockFiles,
    private readonly budgetBytes = MERGE_BYTES,
  ) {
    this.#heap = runs.map((run) => this.#cursorOf(run)).sort(compareCursors);
  }

  /** The last change to the next key, which may be its deletion. Undefined after the last. */
  async next(): Promise<Row | undefined> {
    for (let first; (first = this.#heap[0]);) {
      if (first.block) return this.#takeNewest();
      first.block = await first.run.load();
      first.key = first.block.rows.keyColumns;
      this.#count(first.block, 1);
      replaceFirst(this.#heap, first, compareCursors);
      if (this.#loadedBytes > this.budgetBytes && this.#loadedRuns > 1) await this.#spill();
    }
    return undefined;
  }

  /** Deletes the pieces that were not read. */
  async close(): Promise<void> {
    for (const key of this.#spilled) await this.scratch.delete(key);
  }

  /** Moves past the least key. The first cursor is loaded, and so is every other at that key. */
  #takeNewest(): Row {
    let newest: Row | undefined;
    do {
      const cursor = this.#heap[0]!;
      const { block, index, key } = cursor;
      const sequence = block!.sequences[index]!;
      if (!newest || sequence > newest.sequence) newest = { rows: block!.rows, index, key, sequence };
      if (++cursor.index < block!.rows.length) replaceFirst(this.#heap, cursor, compareCursors);
      else {
        this.#count(block!, -1);
        const last = this.#heap.pop()!;
        if (last !== cursor) replaceFirst(this.#heap, last, compareCursors);
      }
    } while (this.#heap[0] && compareKeys(this.#heap[0], newest) === 0);
    return newest;
  }

  async #spill(): Promise<void> {
    const waiting = this.#heap.filter(({ block }) => !block);
    this.#heap = this.#heap.filter(({ block }) => block).sort(compareCursors);
    while (this.#heap.length > 0) {
      const rows = new ChangeBatch(this.target);
      const sequences: number[] = [];
      do {
        const row = this.#takeNewest();
        rows.appendRow(row.rows, row.index);
        sequences.push(row.sequence);
      } while (this.#heap.length > 0 && rows.byteSize < this.budgetBytes / PIECES_IN_BUDGET);
      const key = await this.scratch.save({ rows, sequences: Float64Array.from(sequences) });
      this.#spilled.add(key);
      waiting.push(this.#cursorOf({ firstKey: keyAt(rows, 0), load: () => this.#takeBack(key) }));
    }
    this.#heap = waiting.sort(compareCursors);
  }

  async #takeBack(key: string): Promise<Block> {
    const block = await this.scratch.load(key, this.target);
    await this.scratch.delete(key);
    this.#spilled.delete(key);
    return block;
  }

  #count({ rows, sequences }: Block, runs: 1 | -1): void {
    this.#loadedRuns += runs;
    this.#loadedBytes += runs * (rows.byteSize + sequences.byteLength);
  }

  #cursorOf(run: Run): Cursor {
    const { columns, primaryKey } = this.target;
    const key = primaryKey.map((column, place) => {
      const vector = new ColumnVector(columns[column]!.type, 1);
      vector.push(run.firstKey[place]!);
      return vector;
    });
    return { run, key, index: 0 };
  }
}

/** At one key, those that are not loaded come first. */
function compareCursors(a: Cursor, b: Cursor): number {
  return compareKeys(a, b) || Number(a.block !== undefined) - Number(b.block !== undefined);
}
