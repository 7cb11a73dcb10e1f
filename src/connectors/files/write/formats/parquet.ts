import { ByteWriter, ParquetWriter } from 'hyparquet-writer';
import { viewOf } from '../../../../base/byte-writer.ts';
import { TailraceError } from '../../../../base/errors.ts';
import { show } from '../../../../base/user-code.ts';
import { decodeValue, encodeValue } from '../../../../state/values/value-codec.ts';
import type { Chunk, Column, Encoding } from './encoding.ts';
import { valuesIn } from './fields.ts';
import { type RowGroup, withPageChecksums } from './parquet-checksums.ts';
import { type Cell, cellMakerOf, type SchemaElement } from './parquet-types.ts';

// A chunk is one row group: the length of its description, that description, and its pages. Joining chunks copies
// the pages and moves the offsets, and so encodes nothing again.

type Row = (Cell | null)[];

const MAGIC = Buffer.from('PAR1');
const LENGTH_BYTES = 4;
/** How much the offsets and counts in a footer can grow in a larger file, for each column and for the file. */
const GROWTH_BYTES = 24;

export function parquetEncoding(columns: readonly Column[]): Encoding<Row> {
  const makers = columns.map(({ type }) => cellMakerOf(type!)!);
  const schema: SchemaElement[] = [
    { name: 'root', num_children: columns.length },
    ...columns.map(({ name }, place) => ({
      name,
      repetition_type: 'OPTIONAL' as const,
      ...makers[place]!.element,
    })),
  ];
  const valuesOf = valuesIn(columns);
  const emptyBytes = MAGIC.length + footerOf(schema, []).length;

  const cellOf = (value: unknown, place: number): Cell | null => {
    const [{ name, type }, maker] = [columns[place]!, makers[place]!];
    const cell = value === null ? null : maker.cellOf(value, name);
    if (cell !== undefined) return cell;
    throw new TailraceError(
      'data',
      `the field "${name}" of a record is ${show(value)}, and its column of type ${type} takes ${maker.takes}. ` +
        'Convert it in a map() before the sink, or give another type in the columns option.',
    );
  };

  return {
    head: MAGIC,
    frameBytes: emptyBytes + GROWTH_BYTES,
    rowOf: (record) => valuesOf(record).map(cellOf),
    async encode(rows): Promise<Chunk> {
      const writer = new ByteWriter();
      const file = new ParquetWriter({ writer, schema, codec: 'SNAPPY' });
      const columnData = columns.map(({ name }, place) => ({
        name,
        data: rows.map((row) => row[place]),
        offsetIndex: false,
      }));
      await file.write({ columnData, rowGroupSize: rows.length });
      const pages = withPageChecksums(writer.getBytes(), file.row_groups[0]!);
      const description = encodeValue(file.row_groups[0], 'row group', LENGTH_BYTES);
      description.writeUInt32LE(description.length);
      const aloneBytes = MAGIC.length + pages.length + footerOf(schema, file.row_groups).length;
      return {
        bytes: Buffer.concat([description, pages]),
        partBytes: aloneBytes - emptyBytes + GROWTH_BYTES * columns.length,
      };
    },
    async *join(chunks) {
      const groups: RowGroup[] = [];
      let shift = 0n;
      for await (const chunk of chunks) {
        const pagesAt = viewOf(chunk).getUint32(0, true);
        groups.push(moved(decodeValue(chunk.subarray(LENGTH_BYTES, pagesAt)) as RowGroup, shift));
        shift += BigInt(chunk.length - pagesAt);
        yield chunk.subarray(pagesAt);
      }
      yield footerOf(schema, groups);
    },
  };
}

function moved(group: RowGroup, shift: bigint): RowGroup {
  for (const column of group.columns) {
    const pages = column.meta_data!;
    if (column.file_offset > 0n) column.file_offset += shift;
    pages.data_page_offset += shift;
    if (pages.dictionary_page_offset !== undefined) pages.dictionary_page_offset += shift;
  }
  return group;
}

function footerOf(schema: SchemaElement[], groups: RowGroup[]): Uint8Array {
  const writer = new ByteWriter();
  const file = new ParquetWriter({ writer, schema });
  file.row_groups = groups;
  file.num_rows = groups.reduce((sum, group) => sum + group.num_rows, 0n);
  // It gives a promise only for a writer that does.
  void file.finish();
  return writer.getBytes().subarray(MAGIC.length);
}
