import { TailraceError } from '../../../base/errors.ts';
import { type ChangeBatch, removesRow } from '../../../cdc/change-batch.ts';
import { ColumnVector } from '../../../cdc/column-vector.ts';
import { displayName } from '../../../cdc/schema.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import type { DataFile } from '../format/manifests.ts';
import {
  KEY_FIELD_ID_BASE,
  KEY_PREFIX,
  KIND_FIELD,
  type SchemaFile,
  SEQUENCE_FIELD,
} from '../format/metadata.ts';
import { isNullable } from '../format/types.ts';
import { type ChunkEncoder, type FileColumn, parquetFile, type Selection } from './parquet-file.ts';
import type { ParquetField } from './parquet-schema.ts';
import { manifestStats } from './statistics.ts';

export interface EncodedFile {
  readonly bytes: Buffer;
  readonly description: Omit<DataFile, '_FILE_NAME'>;
}

/** The `_FILE_SOURCE` of a file that is not the result of a compaction. */
const FROM_APPEND = 0;

/** Turns selections of one batch's rows into Paimon data files. Changelog files have the same form. */
export class DataFileEncoder {
  readonly #sequences: ColumnVector;

  /** The batch has the fields of `schema`. Its rows are numbered from `firstSequence` on. */
  constructor(
    private readonly batch: ChangeBatch,
    private readonly schema: SchemaFile,
    firstSequence: number,
    private readonly chunks: ChunkEncoder,
  ) {
    const { length } = batch;
    this.#sequences = new ColumnVector({ name: 'BIGINT' }, length);
    for (let row = 0; row < length; row++) this.#sequences.pushInteger(firstSequence + row);
  }

  /** `rows` are in key order, and there is at least one. */
  encode(rows: Int32Array): EncodedFile {
    const { batch, schema } = this;
    const selection = { inKeyOrder: rows, inBufferOrder: rows.toSorted() };
    const values = schema.fields.map(({ id, name, type }, index) =>
      this.#column({ id, name, nullable: isNullable(type) }, batch.columns[index]!, selection),
    );
    const keys = schema.primaryKeys.map((name) => {
      const { field, chunk } = values.find((value) => value.field.name === name)!;
      return { field: { ...field, id: KEY_FIELD_ID_BASE + field.id, name: KEY_PREFIX + name }, chunk };
    });
    const sequence = this.#column({ ...SEQUENCE_FIELD, nullable: false }, this.#sequences, selection);
    const kind = this.#column({ ...KIND_FIELD, nullable: false }, batch.kinds, selection);
    const bytes = parquetFile([...keys, sequence, kind, ...values], rows.length);
    const keyEncoder = new BinaryRowEncoder(batch.keyColumns);
    return {
      bytes,
      description: {
        _FILE_SIZE: BigInt(bytes.length),
        _ROW_COUNT: BigInt(rows.length),
        _MIN_KEY: keyEncoder.stored(rows[0]!),
        _MAX_KEY: keyEncoder.stored(rows.at(-1)!),
        _KEY_STATS: manifestStats(keys.map(({ chunk }) => chunk.stats)),
        _VALUE_STATS: manifestStats(values.map(({ chunk }) => chunk.stats)),
        _MIN_SEQUENCE_NUMBER: sequence.chunk.stats.min as bigint,
        _MAX_SEQUENCE_NUMBER: sequence.chunk.stats.max as bigint,
        _SCHEMA_ID: BigInt(schema.id),
        _LEVEL: 0,
        _EXTRA_FILES: [],
        _CREATION_TIME: BigInt(Date.now()),
        _DELETE_ROW_COUNT: BigInt(countRemovals(batch.kinds, rows)),
        _FILE_SOURCE: FROM_APPEND,
      },
    };
  }

  #column(field: Omit<ParquetField, 'type'>, vector: ColumnVector, rows: Selection): FileColumn {
    const chunk = this.chunks.encode(vector, rows, field.nullable);
    if (!field.nullable && chunk.stats.nullCount > 0) {
      throw new TailraceError(
        'data',
        `a row of ${displayName(this.batch.schema)} has NULL in ${field.name}, which is NOT NULL. ` +
          'Make the column nullable in the Paimon table.',
      );
    }
    return { field: { ...field, type: vector.type }, chunk };
  }
}

function countRemovals({ words }: ColumnVector, rows: Int32Array): number {
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (removesRow(words[rows[i]!]!)) count++;
  return count;
}
