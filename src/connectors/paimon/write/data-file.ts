import type { Pacer } from '../../../base/concurrency.ts';
import { TailraceError } from '../../../base/errors.ts';
import { type ChangeBatch, KIND_TYPE, removesRow } from '../../../cdc/change-batch.ts';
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
  trimmedKey,
} from '../format/metadata.ts';
import { isNullable, parseType } from '../format/types.ts';
import type { Chunk, ChunkEncoder } from './parquet-chunk.ts';
import { ParquetFile } from './parquet-file.ts';
import type { ParquetField } from './parquet-schema.ts';
import { type ColumnStats, joinStats, manifestStats } from './statistics.ts';

export type FileDescription = Omit<DataFile, '_FILE_NAME'>;

/** The values of `_FILE_SOURCE`. */
export const [FROM_APPEND, FROM_COMPACTION] = [0, 1];

const SEQUENCE_TYPE = { name: 'BIGINT' } as const;
const RECORD_FIELDS: readonly ParquetField[] = [
  { ...SEQUENCE_FIELD, type: SEQUENCE_TYPE, nullable: false },
  { ...KIND_FIELD, type: KIND_TYPE, nullable: false },
];

export function sequenceVector(length: number, sequenceOf: (row: number) => number): ColumnVector {
  const vector = new ColumnVector(SEQUENCE_TYPE, length);
  for (let row = 0; row < length; row++) vector.pushInteger(sequenceOf(row));
  return vector;
}

/** Encodes one Paimon data file, a row group at a time. Changelog files have the same form. */
export class DataFileEncoder {
  readonly #file: ParquetFile;
  /** The sequence number, the kind and the table's columns. Only a table with a key stores the first two. */
  readonly #fields: readonly ParquetField[];
  /** Indexes into the table's columns. */
  readonly #key: readonly number[];
  #stats: ColumnStats[] | undefined;
  #firstKey: Buffer | undefined;
  #lastKey: Buffer | undefined;
  #removals = 0;

  constructor(
    private readonly schema: SchemaFile,
    private readonly chunks: ChunkEncoder,
    private readonly pacer: Pacer,
  ) {
    const values = schema.fields.map(({ id, name, type }) => ({
      id,
      name,
      type: parseType(type)!,
      nullable: isNullable(type),
    }));
    this.#fields = [...RECORD_FIELDS, ...values];
    this.#key = trimmedKey(schema).map((key) => values.findIndex(({ name }) => name === key));
    this.#file = new ParquetFile(
      this.#stored(this.#fields, (field) => ({
        ...field,
        id: KEY_FIELD_ID_BASE + field.id,
        name: KEY_PREFIX + field.name,
      })),
    );
  }

  get size(): number {
    return this.#file.size;
  }

  /** Returns the file's next bytes. `rows` choose from the batch, in key order, and there is at least one. */
  async add(
    batch: ChangeBatch,
    sequences: ColumnVector,
    rows: Int32Array,
    inBufferOrder: Int32Array = rows.toSorted(),
  ): Promise<Uint8Array[]> {
    const chunks: Chunk[] = [];
    for (const [index, vector] of [sequences, ...batch.vectors].entries()) {
      const { name, nullable } = this.#fields[index]!;
      const chunk = this.chunks.encode(vector, { inKeyOrder: rows, inBufferOrder }, nullable);
      if (!nullable && chunk.stats.nullCount > 0) throw this.#nullRefusal(batch, name);
      chunks.push(chunk);
      await this.pacer.breathe();
    }
    const keys = new BinaryRowEncoder(this.#key.map((index) => batch.columns[index]!));
    this.#firstKey ??= keys.stored(rows[0]!);
    this.#lastKey = keys.stored(rows.at(-1)!);
    this.#removals += countRemovals(batch.kinds, rows);
    this.#stats = chunks.map(({ stats }, index) =>
      this.#stats ? joinStats(this.#stats[index]!, stats) : stats,
    );
    return this.#file.addRowGroup(
      this.#stored(chunks, (chunk) => chunk),
      rows.length,
    );
  }

  /** Returns the file's last bytes. */
  end(): Uint8Array[] {
    return this.#file.end();
  }

  describe(level: number, source: number): FileDescription {
    const [sequence, , ...values] = this.#stats!;
    return {
      _FILE_SIZE: BigInt(this.size),
      _ROW_COUNT: BigInt(sequence!.rowCount),
      _MIN_KEY: this.#firstKey!,
      _MAX_KEY: this.#lastKey!,
      _KEY_STATS: manifestStats(this.#key.map((index) => values[index]!)),
      _VALUE_STATS: manifestStats(values),
      _MIN_SEQUENCE_NUMBER: sequence!.min as bigint,
      _MAX_SEQUENCE_NUMBER: sequence!.max as bigint,
      _SCHEMA_ID: BigInt(this.schema.id),
      _LEVEL: level,
      _EXTRA_FILES: [],
      _CREATION_TIME: BigInt(Date.now()),
      _DELETE_ROW_COUNT: BigInt(this.#removals),
      _FILE_SOURCE: source,
    };
  }

  /** From one item for each of `#fields` to one for each column of the file. */
  #stored<T>(items: readonly T[], asKey: (item: T) => T): T[] {
    const values = items.slice(RECORD_FIELDS.length);
    return this.#key.length === 0 ? values : [...this.#key.map((index) => asKey(values[index]!)), ...items];
  }

  #nullRefusal({ schema }: ChangeBatch, column: string): TailraceError {
    const fault = `a row of ${displayName(schema)} has NULL in ${column}`;
    return new TailraceError(
      'data',
      this.schema.partitionKeys.includes(column)
        ? `${fault}, which partitions the table and so is part of its key. Give such rows a value in the source, and ` +
            'run with --resync.'
        : `${fault}, which is NOT NULL. Make the column nullable in the Paimon table.`,
    );
  }
}

function countRemovals({ words }: ColumnVector, rows: Int32Array): number {
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (removesRow(words[rows[i]!]!)) count++;
  return count;
}
