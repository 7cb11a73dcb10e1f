import { ByteWriter, type ParquetWriter } from 'hyparquet-writer';
import { writePageHeader } from 'hyparquet-writer/src/datapage.js';
import { parquetHeader } from 'hyparquet/src/column.js';
import { crc32 } from 'node:zlib';
import { viewOf } from '../../../../base/byte-writer.ts';

export type RowGroup = ParquetWriter['row_groups'][number];
// The writer has its own version of hyparquet, so this type is taken from it.
type PageHeader = Parameters<typeof writePageHeader>[1];

/**
 * The pages of a file's only row group, with the checksums that the library does not write. Their headers grow, so the
 * group's offsets and sizes are changed to fit.
 */
export function withPageChecksums(file: Uint8Array, group: RowGroup): Uint8Array {
  const out = new ByteWriter(file.length);
  const first = group.columns[0]!.meta_data!;
  const start = first.dictionary_page_offset ?? first.data_page_offset;
  const reader = { view: viewOf(file), offset: Number(start) };
  const growth = (): bigint => start + BigInt(out.offset - reader.offset);
  for (const column of group.columns) {
    const chunk = column.meta_data!;
    const [before, end] = [growth(), reader.offset + Number(chunk.total_compressed_size)];
    while (reader.offset < end) {
      const header = parquetHeader(reader);
      const body = file.subarray(reader.offset, (reader.offset += header.compressed_page_size));
      writePageHeader(out, { ...header, crc: crc32(body) | 0 } as PageHeader);
      out.appendBytes(body);
      if (header.dictionary_page_header) chunk.data_page_offset += growth() - before;
    }
    if (column.file_offset > 0n) column.file_offset += before;
    if (chunk.dictionary_page_offset !== undefined) chunk.dictionary_page_offset += before;
    chunk.data_page_offset += before;
    chunk.total_compressed_size += growth() - before;
    chunk.total_uncompressed_size += growth() - before;
  }
  group.total_byte_size += growth();
  group.total_compressed_size = BigInt(out.offset);
  return out.getBytes();
}
