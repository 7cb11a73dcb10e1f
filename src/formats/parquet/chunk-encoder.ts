import { crc32 } from 'node:zlib';
import { ByteWriter as ThriftBuffer } from 'hyparquet-writer/src/bytewriter.js';
import { writePageHeader } from 'hyparquet-writer/src/datapage.js';
import { Pacer } from '../../base/pacer.ts';
import type { ColumnVector } from '../../table/column-vector.ts';
import { type ColumnStats, columnStats } from './column-stats.ts';
import { dictionaryOf, type Page, PageEncoder } from './page-encoder.ts';
import { type ParquetField, physicalType } from './schema.ts';

export interface ChunkSettings {
  readonly codec: 'ZSTD' | 'SNAPPY';
  /** The bytes are good only until it returns. */
  readonly compress: (bytes: Uint8Array) => Uint8Array | Promise<Uint8Array>;
  /** Whether integers may be delta-encoded, which some older readers lack. */
  readonly packsIntegers: boolean;
  /** Whether a column whose values repeat gets a dictionary. */
  readonly usesDictionaries: boolean;
  /** How many characters the bounds of text may have, if not the usual number. */
  readonly textBoundChars?: number;
}

interface EncodedPage {
  readonly header: Uint8Array;
  readonly body: Uint8Array;
}

/** The pages of one column. They name neither a field nor an offset, so a file can hold them twice. */
export interface Chunk {
  readonly pages: readonly EncodedPage[];
  readonly codec: ChunkSettings['codec'];
  /** With `RLE_DICTIONARY`, the first page is the dictionary. */
  readonly encodings: ReadonlySet<Page['encoding']>;
  readonly valueCount: number;
  readonly unpackedSize: number;
  readonly stats: ColumnStats;
}

type PageType = 'DATA_PAGE' | 'DICTIONARY_PAGE';

const PAGE_BYTES = 2 ** 20;
/** A reader holds a page of each column, so pages of narrow values must not be longer than this. */
const PAGE_ROWS = 16_384;

/** Encodes columns into column chunks. It remembers which have nulls, so they must not change while it is in use. */
export class ChunkEncoder {
  readonly #pages: PageEncoder;
  readonly #hasNulls = new WeakMap<ColumnVector, boolean>();
  readonly #pacer = new Pacer();
  #present = new Int32Array(0);

  constructor(private readonly settings: ChunkSettings) {
    this.#pages = new PageEncoder(settings.packsIntegers);
  }

  /** Encodes each column while those before it are compressed. */
  async encodeAll(
    columns: readonly ColumnVector[],
    fields: readonly ParquetField[],
    rows: Int32Array,
  ): Promise<Chunk[]> {
    const inBufferOrder = rows.toSorted();
    const chunks: Promise<Chunk>[] = [];
    for (const [index, column] of columns.entries()) {
      const chunk = this.#encode(column, fields[index]!, rows, inBufferOrder);
      // A failure is thrown below.
      chunk.catch(() => undefined);
      chunks.push(chunk);
      await this.#pacer.yieldIfDue();
    }
    return Promise.all(chunks);
  }

  /**
   * It has read the column when it returns, and then waits only for the compression. `inBufferOrder` has the same rows as they
   * lie in memory, which is much quicker to scan where order does not matter.
   */
  async #encode(
    column: ColumnVector,
    field: ParquetField,
    rows: Int32Array,
    inBufferOrder: Int32Array,
  ): Promise<Chunk> {
    const { codec, compress, usesDictionaries, textBoundChars } = this.settings;
    const { nullable, physical = physicalType(column.type) } = field;
    const present = this.#presentRows(column, inBufferOrder);
    const stats = columnStats(column, present, rows.length, textBoundChars);
    const dictionary = usesDictionaries ? dictionaryOf(column, present) : undefined;
    const pages: Promise<EncodedPage>[] = [];
    const encodings = new Set<Page['encoding']>();
    let valueCount = 0;
    let unpackedSize = 0;
    const pack = async (type: PageType, page: Page): Promise<EncodedPage> => {
      encodings.add(page.encoding);
      const packed = await compress(page.body);
      const header = pageHeader(type, page, packed);
      unpackedSize += header.length + page.body.length;
      return { header, body: packed };
    };
    if (dictionary)
      pages.push(pack('DICTIONARY_PAGE', this.#pages.encodeDictionary(column, dictionary, physical)));
    const storage = { nullable, physical, dictionary };
    for (let start = 0, end; start < rows.length; start = end) {
      end = pageEnd(column, rows, start);
      const ofPage = rows.subarray(start, end);
      const page = this.#pages.encode(column, ofPage, this.#presentRows(column, ofPage), storage);
      pages.push(pack('DATA_PAGE', page));
      valueCount += page.valueCount;
    }
    return { pages: await Promise.all(pages), codec, encodings, valueCount, unpackedSize, stats };
  }

  /** The rows that are not null: `rows` itself, or an array that is good until the next call. */
  #presentRows(column: ColumnVector, rows: Int32Array): Int32Array {
    const { nulls, length } = column;
    if (!this.#hasNulls.has(column))
      this.#hasNulls.set(column, Buffer.from(nulls.buffer, 0, length).includes(1));
    if (!this.#hasNulls.get(column)) return rows;
    if (this.#present.length < rows.length) this.#present = new Int32Array(rows.length);
    const present = this.#present;
    let count = 0;
    for (let i = 0; i < rows.length; i++) {
      present[count] = rows[i]!;
      count += nulls[rows[i]!]! ^ 1;
    }
    return present.subarray(0, count);
  }
}

/** A page ends with the row that fills it, however large that is. */
function pageEnd(column: ColumnVector, rows: Int32Array, start: number): number {
  const limit = Math.min(rows.length, start + PAGE_ROWS);
  if (column.layout !== 'bytes') return limit;
  let end = start;
  for (let size = 0; end < limit && size < PAGE_BYTES; end++) {
    size += 4 + column.words[rows[end]!]! - column.start(rows[end]!);
  }
  return end;
}

function pageHeader(type: PageType, { body, encoding, valueCount }: Page, packed: Uint8Array): Uint8Array {
  const values = { num_values: valueCount, encoding };
  const thrift = new ThriftBuffer(64);
  writePageHeader(thrift, {
    type,
    uncompressed_page_size: body.length,
    compressed_page_size: packed.length,
    // Thrift's integers are signed.
    crc: crc32(packed) | 0,
    ...(type === 'DICTIONARY_PAGE'
      ? { dictionary_page_header: values }
      : {
          data_page_header: { ...values, definition_level_encoding: 'RLE', repetition_level_encoding: 'RLE' },
        }),
  });
  return thrift.getBytes();
}
