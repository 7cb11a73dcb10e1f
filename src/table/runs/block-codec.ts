import { ChangeBatch } from '../change-batch.ts';
import type { SavedVector } from '../column-vector.ts';
import type { TargetSchema } from '../target-schema.ts';
import { seal, unseal } from '../../state/values/sealed-file.ts';
import type { Block } from './block.ts';

// Blocks that only Tailrace reads are saved as they lie in memory, which costs a fraction of Parquet.
const FORMAT = { name: 'resync', magic: 'TRRS', version: 1 };

interface SavedBlock {
  readonly schema: TargetSchema;
  readonly vectors: readonly SavedVector[];
  readonly sequences: Uint8Array;
}

export function encodeBlock({ rows, sequences }: Block): Buffer {
  const saved: SavedBlock = {
    schema: rows.schema as TargetSchema,
    vectors: rows.vectors.map((vector) => vector.save()),
    sequences: new Uint8Array(sequences.buffer, sequences.byteOffset, sequences.byteLength),
  };
  return seal(FORMAT, saved);
}

/** The rows have the schema that they were saved with. */
export function decodeBlock(file: Buffer, location: string): Block {
  const saved = unseal(FORMAT, file, location) as SavedBlock | undefined;
  if (!saved) throw new Error('its checksum does not match');
  const rows = new ChangeBatch(saved.schema, 0);
  rows.vectors.forEach((vector, index) => vector.restore(saved.vectors[index]!));
  return { rows, sequences: new Float64Array(new Uint8Array(saved.sequences).buffer) };
}
