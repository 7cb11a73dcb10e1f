import { ByteWriter as ThriftBuffer } from 'hyparquet-writer/src/bytewriter.js';
import { writeMetadata } from 'hyparquet-writer/src/metadata.js';
import { sumOf } from '../../../base/collections.ts';
import type { Chunk } from './chunk-encoder.ts';
import { CREATED_BY, encodeFooter, LENGTH_BYTES, MAGIC } from './footer.ts';
import { encodeHeaderChecksums } from './header-checksums.ts';
import { type ColumnChunk, type ParquetField, type SchemaElement, schemaElements } from './schema.ts';

/** A Parquet file of one row group. There is a chunk for each field. */
export function parquetFile(
  fields: readonly ParquetField[],
  chunks: readonly Chunk[],
  rowCount: number,
): Buffer {
  const paths = fields.map(schemaElements);
  let offset = MAGIC.length;
  const columns = chunks.map((chunk, index) => {
    const size = sumOf(chunk.pages, ({ header, body }) => header.length + body.length);
    offset += size;
    return describeChunk(paths[index]!, chunk, offset - size, size);
  });
  const footer = new ThriftBuffer();
  writeMetadata(footer, {
    version: 1,
    created_by: CREATED_BY,
    schema: [{ name: 'table', num_children: fields.length }, ...paths.flat()],
    num_rows: BigInt(rowCount),
    row_groups: [
      {
        columns,
        num_rows: BigInt(rowCount),
        total_byte_size: BigInt(sumOf(chunks, ({ unpackedSize }) => unpackedSize)),
        file_offset: BigInt(MAGIC.length),
        total_compressed_size: BigInt(offset - MAGIC.length),
      },
    ],
    metadata_length: 0,
  });
  const pages = chunks.flatMap((chunk) => chunk.pages.flatMap(({ header, body }) => [header, body]));
  // The library puts the footer's length after it.
  return Buffer.concat([MAGIC, ...pages, encodeFooter(footer.getBytes().subarray(0, -LENGTH_BYTES))]);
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
      key_value_metadata: [encodeHeaderChecksums(chunk.pages.map(({ header }) => header))],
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
