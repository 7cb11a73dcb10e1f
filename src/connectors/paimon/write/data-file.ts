import { dataError, TailraceError } from '../../../base/errors.ts';
import { compressInBackground } from '../../../base/zstd.ts';
import { ChunkEncoder } from '../../../formats/parquet/chunk-encoder.ts';
import type { ColumnStats } from '../../../formats/parquet/column-stats.ts';
import { parquetFile } from '../../../formats/parquet/file-encoder.ts';
import type { ParquetField } from '../../../formats/parquet/schema.ts';
import { type ChangeBatch, removesRow } from '../../../table/change-batch.ts';
import type { ColumnVector } from '../../../table/column-vector.ts';
import { displayName } from '../../../table/schema.ts';
import { BinaryRowEncoder } from '../format/binary-row.ts';
import type { DataFile } from '../format/manifests.ts';
import {
  KEY_FIELD_ID_BASE,
  KEY_PREFIX,
  RECORD_FIELDS,
  type SchemaFile,
  trimmedKey,
} from '../format/metadata.ts';
import { manifestStats } from '../format/stored-row.ts';
import { isNullable, parseType } from '../format/types.ts';
import type { FileSettings } from '../options.ts';

export type FileDescription = Omit<DataFile, '_FILE_NAME'>;

export interface EncodedFile {
  readonly bytes: Buffer;
  readonly description: FileDescription;
}

/** The `_FILE_SOURCE` of a file that is not the result of a compaction. */
const FROM_APPEND = 0;

/** Turns rows of one schema into Paimon data files. Changelog files have the same form. */
export class DataFileEncoder {
  /** The sequence number, the kind and the table's columns. Only a table with a key stores the first two. */
  readonly #fields: readonly (ParquetField & { readonly id: number })[];
  /** Indexes into the table's columns. */
  readonly #key: readonly number[];
  readonly #chunks: ChunkEncoder;

  constructor(
    private readonly schema: SchemaFile,
    private readonly settings: FileSettings,
  ) {
    const { zstdLevel, packsIntegers, statsMode } = settings;
    const values = schema.fields.map(({ id, name, type }) => ({
      id,
      name,
      type: parseType(type)!,
      nullable: isNullable(type),
    }));
    this.#fields = [...RECORD_FIELDS, ...values];
    this.#key = trimmedKey(schema).map((key) => values.findIndex(({ name }) => name === key));
    this.#chunks = new ChunkEncoder({
      codec: 'ZSTD',
      compress: (bytes) => compressInBackground(bytes, zstdLevel),
      packsIntegers,
      usesDictionaries: false,
      textBoundChars: typeof statsMode === 'number' ? statsMode : undefined,
    });
  }

  /** `rows` choose from the batch, in key order, and there is at least one. */
  async encode(batch: ChangeBatch, sequences: ColumnVector, rows: Int32Array): Promise<EncodedFile> {
    const chunks = await this.#chunks.encodeAll([sequences, ...batch.vectors], this.#fields, rows);
    const refused = this.#fields.find(
      ({ nullable }, index) => !nullable && chunks[index]!.stats.nullCount > 0,
    );
    if (refused) throw this.#nullRefusal(batch, refused.name);
    const fields = this.#stored(this.#fields, (field) => ({
      ...field,
      id: KEY_FIELD_ID_BASE + field.id,
      name: KEY_PREFIX + field.name,
    }));
    const bytes = parquetFile(fields, this.#stored(chunks), rows.length);
    const keys = new BinaryRowEncoder(this.#key.map((index) => batch.columns[index]!));
    const [sequence, , ...values] = chunks.map(({ stats }) => stats);
    const description = {
      _FILE_SIZE: BigInt(bytes.length),
      _ROW_COUNT: BigInt(rows.length),
      _MIN_KEY: keys.stored(rows[0]!),
      _MAX_KEY: keys.stored(rows.at(-1)!),
      _KEY_STATS: manifestStats(this.#key.map((index) => values[index]!)),
      ...this.#valueStats(values),
      _MIN_SEQUENCE_NUMBER: sequence!.min as bigint,
      _MAX_SEQUENCE_NUMBER: sequence!.max as bigint,
      _SCHEMA_ID: BigInt(this.schema.id),
      _LEVEL: 0,
      _EXTRA_FILES: [],
      _CREATION_TIME: BigInt(Date.now()),
      _DELETE_ROW_COUNT: BigInt(countRemovals(batch.kinds, rows)),
      _FILE_SOURCE: FROM_APPEND,
    };
    return { bytes, description };
  }

  #valueStats(columns: readonly ColumnStats[]): Pick<FileDescription, '_VALUE_STATS' | '_VALUE_STATS_COLS'> {
    const { statsMode } = this.settings;
    if (statsMode === 'none') return { _VALUE_STATS: manifestStats([]), _VALUE_STATS_COLS: [] };
    const unbounded = (stats: ColumnStats): ColumnStats => ({ ...stats, min: null, max: null });
    return { _VALUE_STATS: manifestStats(statsMode === 'counts' ? columns.map(unbounded) : columns) };
  }

  /** Arranges one item for each of `#fields` in the order of the file's columns, where a copy of the key comes first. */
  #stored<T>(items: readonly T[], asKey = (item: T): T => item): T[] {
    const values = items.slice(RECORD_FIELDS.length);
    return this.#key.length === 0 ? values : [...this.#key.map((index) => asKey(values[index]!)), ...items];
  }

  #nullRefusal({ schema }: ChangeBatch, column: string): TailraceError {
    const fault = `a row of ${displayName(schema)} has NULL in ${column}`;
    return dataError(
      this.schema.partitionKeys.includes(column)
        ? `${fault}, which partitions the table and so is part of its key. Give such rows a value, in the source or ` +
            'with COALESCE in a transform.'
        : `${fault}, which is NOT NULL. Make the column nullable in the Paimon table.`,
    );
  }
}

function countRemovals({ words }: ColumnVector, rows: Int32Array): number {
  let count = 0;
  for (let i = 0; i < rows.length; i++) if (removesRow(words[rows[i]!]!)) count++;
  return count;
}
