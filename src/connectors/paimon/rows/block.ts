import { appendReshaped } from '../../../cdc/cast.ts';
import { ChangeBatch, removesRow } from '../../../cdc/change-batch.ts';
import type { RawValue } from '../../../cdc/column-vector.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { holds, typeText } from '../../../cdc/types.ts';
import { unreadable } from '../format/refusals.ts';

/** Rows in memory, each with its sequence number. Of two rows with one key, the higher number counts. */
export interface Block {
  readonly rows: ChangeBatch;
  readonly sequences: Float64Array;
  /** The bytes that its reader keeps in memory besides, until it is asked for the next block. */
  readonly readAhead?: number;
}

/** Rows on disk, in key order and with each key once. */
export interface Run {
  readonly firstKey: readonly RawValue[];
  /** None is empty. */
  blocks(): AsyncGenerator<Block, void>;
}

/** A copy, which outlives the batch. */
export function keyAt(rows: ChangeBatch, row: number): RawValue[] {
  return rows.keyColumns.map((column) => {
    const value = column.get(row);
    return Buffer.isBuffer(value) ? Buffer.from(value) : value;
  });
}

/** Gathers rows of other blocks, which must not change meanwhile. They are copied at the end, column by column. */
export class BlockBuilder {
  length = 0;
  readonly #sources: Block[] = [];
  readonly #starts: number[] = [];
  readonly #ends: number[] = [];

  add(block: Block, start: number, end = start + 1): void {
    const last = this.#sources.length - 1;
    this.length += end - start;
    if (last >= 0 && this.#sources[last] === block && this.#ends[last] === start) this.#ends[last] = end;
    else {
      this.#sources.push(block);
      this.#starts.push(start);
      this.#ends.push(end);
    }
  }

  /** There is at least one row. */
  build(): Block {
    const [sources, starts, ends] = [this.#sources, this.#starts, this.#ends];
    const first = sources[0]!;
    if (sources.length === 1 && this.length === first.rows.length) return first;
    const rows = new ChangeBatch(first.rows.schema, this.length);
    rows.vectors.forEach((vector, index) => {
      for (let i = 0; i < sources.length; i++)
        vector.append(sources[i]!.rows.vectors[index]!, starts[i]!, ends[i]!);
    });
    const sequences = new Float64Array(this.length);
    for (let i = 0, to = 0; i < sources.length; i++)
      for (let row = starts[i]!; row < ends[i]!; row++) sequences[to++] = sources[i]!.sequences[row]!;
    return { rows, sequences };
  }
}

/** The same rows, in blocks of about this many bytes. */
export async function* resized(blocks: AsyncIterable<Block>, bytes: number): AsyncGenerator<Block, void> {
  let [builder, room] = [new BlockBuilder(), bytes];
  for await (const block of blocks) {
    const { length, byteSize } = block.rows;
    const rowBytes = byteSize / length;
    for (let start = 0, end; start < length; start = end) {
      end = Math.min(length, start + Math.ceil(room / rowBytes));
      builder.add(block, start, end);
      room -= (end - start) * rowBytes;
      if (room > 0) continue;
      const full = builder.build();
      [builder, room] = [new BlockBuilder(), bytes];
      yield full;
    }
  }
  if (builder.length > 0) yield builder.build();
}

/** Without the records of deleted rows. */
export async function* liveRows(blocks: AsyncIterable<Block>): AsyncGenerator<Block, void> {
  for await (const block of blocks) {
    const { words, length } = block.rows.kinds;
    const live = new BlockBuilder();
    for (let row = 0; row < length; row++) if (!removesRow(words[row]!)) live.add(block, row);
    if (live.length > 0) yield live.build();
  }
}

/** Rows that were written under an earlier schema of the table, as they read under `target`. */
export function underSchema(rows: ChangeBatch, written: TargetSchema, target: TargetSchema): ChangeBatch {
  const layoutOf = ({ columns }: TargetSchema): string =>
    columns.map(({ id, type }) => `${id} ${typeText(type)}`).join();
  if (layoutOf(written) === layoutOf(target)) return new ChangeBatch(target, rows.vectors);
  const feeds = target.columns.map(({ id, name, type }) => {
    const index = written.columns.findIndex((field) => field.id === id);
    const old = written.columns[index]?.type ?? type;
    if (holds(type, old)) return index;
    throw unreadable(`The change of column ${name} from ${typeText(old)} to ${typeText(type)}`);
  });
  const result = new ChangeBatch(target, rows.length);
  appendReshaped(result, rows, feeds, ({ name, type }) => {
    throw unreadable(`A stored value of column ${name} that its type ${typeText(type)} cannot hold`);
  });
  return result;
}
