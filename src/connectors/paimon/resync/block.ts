import { appendReshaped } from '../../../cdc/cast.ts';
import { ChangeBatch } from '../../../cdc/change-batch.ts';
import type { ColumnVector, RawValue, SavedVector } from '../../../cdc/column-vector.ts';
import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { holds, typeText } from '../../../cdc/types.ts';
import { seal, unseal } from '../../../runtime/sealed-file.ts';
import { unreadable } from '../format/refusals.ts';

/** Rows in memory, each with its sequence number. Of two rows with one key, the higher number counts. */
export interface Block {
  readonly rows: ChangeBatch;
  readonly sequences: Float64Array;
}

/** A block on disk, in key order and with each key once. */
export interface Run {
  readonly firstKey: readonly RawValue[];
  load(): Promise<Block>;
}

/** A copy, which outlives the batch. */
export function keyAt(rows: ChangeBatch, row: number): RawValue[] {
  return rows.keyColumns.map((column) => {
    const value = column.get(row);
    return Buffer.isBuffer(value) ? Buffer.from(value) : value;
  });
}

/** Rows that were written under an earlier schema of the table, as they read under `target`. */
export function underSchema(rows: ChangeBatch, written: TargetSchema, target: TargetSchema): ChangeBatch {
  const layoutOf = ({ columns }: TargetSchema): string =>
    columns.map(({ id, type }) => `${id} ${typeText(type)}`).join();
  if (layoutOf(written) === layoutOf(target)) return rows;
  const feeds = target.columns.map(({ id, name, type }) => {
    const index = written.columns.findIndex((field) => field.id === id);
    const old = written.columns[index]?.type ?? type;
    if (holds(type, old)) return index;
    throw unreadable(`The change of column ${name} from ${typeText(old)} to ${typeText(type)}`);
  });
  const result = new ChangeBatch(target, rows.length);
  appendReshaped(result, rows, feeds, () => undefined);
  return result;
}

// Blocks that only Tailrace reads are saved as they lie in memory, which costs a fraction of Parquet.
const FORMAT = { name: 'resync', magic: 'TRRS', version: 1 };

interface SavedBlock {
  readonly schema: TargetSchema;
  readonly vectors: readonly SavedVector[];
  readonly sequences: Uint8Array;
}

const vectorsOf = ({ kinds, columns }: ChangeBatch): ColumnVector[] => [kinds, ...columns];

export function encodeBlock({ rows, sequences }: Block): Buffer {
  const saved: SavedBlock = {
    schema: rows.schema as TargetSchema,
    vectors: vectorsOf(rows).map((vector) => vector.save()),
    sequences: new Uint8Array(sequences.buffer, sequences.byteOffset, sequences.byteLength),
  };
  return seal(FORMAT, saved);
}

export function decodeBlock(file: Buffer, location: string, target: TargetSchema): Block {
  const saved = unseal(FORMAT, file, location) as SavedBlock | undefined;
  if (!saved) throw new Error('its checksum does not match');
  const rows = new ChangeBatch(saved.schema);
  vectorsOf(rows).forEach((vector, index) => vector.restore(saved.vectors[index]!));
  const sequences = new Float64Array(new Uint8Array(saved.sequences).buffer);
  return { rows: underSchema(rows, saved.schema, target), sequences };
}
