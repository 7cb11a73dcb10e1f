import { ChangeBatch } from '../../../table/change-batch.ts';
import type { SavedVector } from '../../../table/column-vector.ts';
import type { TableSchema } from '../../../table/schema.ts';
import { gather } from '../../../table/runs/gather.ts';
import { sequenceVector } from '../write/data-file.ts';
import type { Flush } from '../write/shard-writer.ts';

/** Some rows of a flush, in a form that can be sent to another thread. */
export interface PackedFlush extends Pick<Flush, 'schema' | 'settings'> {
  readonly table: TableSchema;
  /** The sequence numbers, then the batch's own. */
  readonly vectors: readonly SavedVector[];
}

export function pack({ schema, settings, batch, sequences }: Flush, rows: Int32Array): PackedFlush {
  const ranges = rangesOf(rows);
  const vectors = [sequences, ...batch.vectors].map((vector) => gather([vector], ranges, rows.length).save());
  return { schema, settings, table: batch.schema, vectors };
}

export function unpack({ schema, settings, table, vectors }: PackedFlush): Flush {
  const [batch, sequences] = [new ChangeBatch(table, 0), sequenceVector(0, Number)];
  [sequences, ...batch.vectors].forEach((vector, index) => vector.restore(vectors[index]!));
  return { schema, settings, batch, sequences };
}

/** As `gather` takes them, with neighbours joined. */
function rangesOf(rows: Int32Array): Int32Array {
  const ranges = new Int32Array(3 * rows.length);
  let used = 0;
  for (let i = 0; i < rows.length; i++) {
    const row = rows[i]!;
    if (used === 0 || ranges[used - 1] !== row) {
      ranges[used + 1] = row;
      used += 3;
    }
    ranges[used - 1] = row + 1;
  }
  return ranges.subarray(0, used);
}
