import { ByteWriter as ThriftBuffer } from 'hyparquet-writer/src/bytewriter.js';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { sumOf } from '../../../base/collections.ts';
import type { Chunk } from './parquet-chunk.ts';
import {
  type ColumnChunk,
  type ParquetField,
  type RowGroup,
  type SchemaElement,
  schemaElements,
} from './parquet-schema.ts';

const MAGIC = Buffer.from('PAR1');
/** Java's reader distrusts the statistics of a writer that does not name itself in this form. */
const CREATED_BY = 'tailrace version 1';

/** Lays out a Parquet file. Each method returns the file's next bytes. */
export class ParquetFile {
  /** The bytes so far. */
  size = 0;
  readonly #paths: SchemaElement[][];
  readonly #groups: RowGroup[] = [];

  constructor(fields: readonly ParquetField[]) {
    this.#paths = fields.map(schemaElements);
  }

  /** There is a chunk for each field. */
  addRowGroup(chunks: readonly Chunk[], rowCount: number): Uint8Array[] {
    const head = this.size === 0 ? [MAGIC] : [];
    const start = (this.size ||= MAGIC.length);
    const columns = chunks.map((chunk, index) => {
      const size = sumOf(chunk.parts, ({ length }) => length);
      this.size += size;
      return describeChunk(this.#paths[index]!, chunk, this.size - size, size);
    });
    this.#groups.push({
      columns,
      num_rows: BigInt(rowCount),
      total_byte_size: BigInt(sumOf(chunks, ({ unpackedSize }) => unpackedSize)),
      file_offset: BigInt(start),
      total_compressed_size: BigInt(this.size - start),
    });
    return [...head, ...chunks.flatMap(({ parts }) => parts)];
  }

  end(): Uint8Array[] {
    const footer = new ThriftBuffer();
    writeMetadata(footer, {
      version: 1,
      created_by: CREATED_BY,
      schema: [{ name: 'table', num_children: this.#paths.length }, ...this.#paths.flat()],
      num_rows: BigInt(sumOf(this.#groups, ({ num_rows }) => num_rows)),
      row_groups: this.#groups,
      metadata_length: 0,
    });
    const parts = [footer.getBytes(), MAGIC];
    this.size += sumOf(parts, ({ length }) => length);
    return parts;
  }
}

function describeChunk(path: SchemaElement[], chunk: Chunk, offset: number, size: number): ColumnChunk {
  const { min, max, nullCount } = chunk.stats;
  const isCut = Buffer.isBuffer(min);
  return {
    file_offset: BigInt(offset),
    meta_data: {
      type: path.at(-1)!.type!,
      encodings: [...chunk.encodings, 'RLE'],
      path_in_schema: path.map(({ name }) => name),
      codec: 'ZSTD',
      num_values: BigInt(chunk.valueCount),
      total_uncompressed_size: BigInt(chunk.unpackedSize),
      total_compressed_size: BigInt(size),
      data_page_offset: BigInt(offset),
      // Ours describe whole arrays, where Parquet's would describe the elements.
      statistics:
        path.length > 1
          ? undefined
          : {
              min_value: min ?? undefined,
              max_value: max ?? undefined,
              null_count: BigInt(nullCount),
              ...(isCut && { is_min_value_exact: false, is_max_value_exact: false }),
            },
    },
  };
}
