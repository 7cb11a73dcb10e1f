import { crc32, gunzipSync } from 'node:zlib';
import type { ColumnMetaData, FileMetaData, RowGroup } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { getSchemaPath } from 'hyparquet/src/schema.js';
import { viewOf } from '../../base/byte-writer.ts';
import { sumOf } from '../../base/collections.ts';
import { Pacer } from '../../base/pacer.ts';
import { loadZstd } from '../../base/zstd.ts';
import type { ByteRange } from '../../storage/object-store.ts';
import { ColumnVector } from '../../table/column-vector.ts';
import type { Column } from '../../table/schema.ts';
import {
  decodeHeaderChecksums,
  type Footer,
  type HeaderChecksum,
  readFooter,
  type ReadRange,
} from './footer.ts';
import { PageDecoder, type PageHeader } from './page-decoder.ts';

interface ParquetSource {
  readonly size: number;
  readonly rowCount: number;
  readonly read: ReadRange;
  /** Makes the error for a compression that cannot be read. */
  readonly refuseCodec: (codec: string) => Error;
}

/** A column with an id is found by that, and is NULL if the file lacks it. */
export type WantedColumn = Pick<Column, 'name' | 'type'> & { readonly id?: number };

/** Rows of a file, from `start` up to, but without, `end`. */
export type RowRange = readonly [start: number, end: number];

export interface Slice {
  /** The position of its first row in the file. */
  readonly start: number;
  readonly length: number;
  /** One vector for each column that was asked for, in that order. All have the same length. */
  readonly vectors: readonly ColumnVector[];
  /** The memory that the reader holds apart from these vectors, in bytes. */
  readonly readAhead: number;
}

const READABLE_CODECS = new Set(['ZSTD', 'SNAPPY', 'GZIP', 'UNCOMPRESSED']);

/** Some columns of a Parquet file, a page of each at a time. The `ranges` ascend, and other pages are not decoded. */
export async function* readParquet(
  file: ParquetSource,
  columns: readonly WantedColumn[],
  ranges: readonly RowRange[] = [[0, file.rowCount]],
): AsyncGenerator<Slice, void> {
  const read = await cached(file.read, { start: 0, end: file.size });
  const footer = await readFooter(read, file.size);
  const { metadata } = footer;
  if (Number(metadata.num_rows) !== file.rowCount)
    throw new Error(`its manifest gives it ${file.rowCount} rows`);
  const compressors = { ZSTD: (await loadZstd()).unpack, GZIP: (packed: Uint8Array) => gunzipSync(packed) };
  const names = storedNames(metadata, columns);
  const pacer = new Pacer();
  let groupEnd = 0;
  for (const group of metadata.row_groups) {
    let position = groupEnd;
    groupEnd += Number(group.num_rows);
    const wanted = ranges.filter(([start, end]) => start < groupEnd && end > position);
    if (wanted.length === 0) continue;
    const chunks = chunksOf(group, names);
    const span = spanOf(chunks.filter((chunk) => chunk !== undefined));
    const readGroup = span.start < span.end ? await cached(read, span) : read;
    const readers = chunks.map((chunk, index) => {
      if (!chunk) return undefined;
      if (!READABLE_CODECS.has(chunk.codec)) throw file.refuseCodec(chunk.codec);
      const path = getSchemaPath(metadata.schema, chunk.path_in_schema);
      // A large row group is read in pieces, and each column gets a share of the buffer by its size.
      const share = Math.ceil((Number(chunk.total_compressed_size) / (span.end - span.start)) * READ_BYTES);
      return new ChunkReader(
        new PageReader(footer, chunk, readGroup, share),
        new PageDecoder(columns[index]!.type, path, chunk.codec, compressors),
      );
    });
    const present = readers.filter((reader) => reader !== undefined);
    for (const [from, to] of wanted) {
      if (from > position) for (const reader of present) await reader.skip(from - position);
      for (position = Math.max(position, from); position < Math.min(to, groupEnd);) {
        for (const reader of present) {
          await reader.fill();
          await pacer.yieldIfDue();
        }
        const length = Math.min(
          Math.min(to, groupEnd) - position,
          ...present.map(({ available }) => available),
        );
        const vectors = readers.map(
          (reader, index) => reader?.take(length) ?? nulls(columns[index]!, length),
        );
        const readAhead = Math.min(file.size, READ_BYTES) + sumOf(present, ({ pageBytes }) => pageBytes);
        yield { start: position, length, vectors, readAhead };
        position += length;
      }
    }
  }
}

function nulls({ type }: WantedColumn, length: number): ColumnVector {
  const vector = new ColumnVector(type, length);
  vector.appendNulls(length);
  return vector;
}

/** What the file calls each column. */
export function storedNames(
  { schema }: FileMetaData,
  columns: readonly WantedColumn[],
): (string | undefined)[] {
  const byId = new Map(schema.slice(1).map(({ field_id, name }) => [field_id, name]));
  if (byId.size === 1 && byId.has(undefined) && columns.some(({ id }) => id !== undefined))
    throw new Error('its columns have no field ids');
  return columns.map(({ id, name }) => (id === undefined ? name : byId.get(id)));
}

/** Goes through the values of one column in one row group. */
class ChunkReader {
  #page: ColumnVector | undefined;
  #taken = 0;

  constructor(
    private readonly pages: PageReader,
    private readonly decoder: PageDecoder,
  ) {}

  get available(): number {
    return (this.#page?.length ?? 0) - this.#taken;
  }

  get pageBytes(): number {
    return (this.#page?.byteSize ?? 0) + this.decoder.dictionaryBytes;
  }

  /** Makes at least one row available. */
  async fill(): Promise<void> {
    const { pages } = this;
    while (this.available === 0) {
      const { header, body } = await this.#nextPage();
      [this.#page, this.#taken] = [this.decoder.decode(header, body, pages.isOver), 0];
    }
  }

  /** It decodes no page that lies wholly among those rows, unless the page has arrays. */
  async skip(count: number): Promise<void> {
    const { pages, decoder } = this;
    while (count > this.available) {
      count -= this.available;
      const { header, body } = await this.#nextPage();
      const rows = decoder.rowCountOf(header) ?? Infinity;
      [this.#page, this.#taken] = [rows <= count ? undefined : decoder.decode(header, body, pages.isOver), 0];
      if (rows <= count) count -= rows;
    }
    this.#taken += count;
  }

  take(count: number): ColumnVector {
    const page = this.#page!;
    if (count === page.length) {
      this.#page = undefined;
      return page;
    }
    const part = new ColumnVector(page.type, count);
    part.append(page, this.#taken, (this.#taken += count));
    return part;
  }

  #nextPage(): Promise<StoredPage> {
    if (this.pages.isOver) throw new Error(`column ${this.pages.column} has too few rows`);
    return this.pages.next();
  }
}

function chunksOf(group: RowGroup, names: readonly (string | undefined)[]): (ColumnMetaData | undefined)[] {
  const byName = new Map(group.columns.map(({ meta_data }) => [meta_data?.path_in_schema[0], meta_data]));
  return names.map((name) => {
    if (name === undefined) return undefined;
    if (byName.has(name)) return byName.get(name)!;
    throw new Error(`it has no column ${name}`);
  });
}

/** A page as the file has it. */
interface StoredPage {
  readonly header: PageHeader;
  readonly headerBytes: Buffer;
  readonly body: Buffer;
}

type Head = Omit<StoredPage, 'body'>;

const USUAL_HEADER_BYTES = 1024;
/** A file or row group of up to this size is read with one request. */
export const READ_BYTES = 4 * 2 ** 20;

export function chunkRange(chunk: ColumnMetaData): ByteRange {
  const start = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
  return { start, end: start + Number(chunk.total_compressed_size) };
}

/** From the first of these chunks to the last. */
export function spanOf(chunks: readonly ColumnMetaData[]): ByteRange {
  const ranges = chunks.map(chunkRange);
  return { start: Math.min(...ranges.map((it) => it.start)), end: Math.max(...ranges.map((it) => it.end)) };
}

/** Reads a part of the file at once, if it is small. */
export async function cached(read: ReadRange, { start, end }: ByteRange): Promise<ReadRange> {
  if (end - start > READ_BYTES) return read;
  const bytes = await read(start, end);
  return async (from, to) => bytes.subarray(from - start, to - start);
}

/** Gives the pages of one column in one row group, each only if it matches the checksums that it has. */
export class PageReader {
  /** What has been read of the file and is not yet given. It ends at `#position`. */
  #bytes: Buffer = Buffer.alloc(0);
  #position: number;
  readonly #end: number;
  readonly #checksums: readonly HeaderChecksum[] | undefined;
  #count = 0;
  readonly column: string;

  constructor(
    footer: Footer,
    chunk: ColumnMetaData,
    private readonly read: ReadRange,
    private readonly readBytes: number,
  ) {
    ({ start: this.#position, end: this.#end } = chunkRange(chunk));
    this.#checksums = footer.hasChecksum ? decodeHeaderChecksums(chunk) : undefined;
    this.column = chunk.path_in_schema[0]!;
  }

  get isOver(): boolean {
    return this.#bytes.length === 0 && this.#position === this.#end;
  }

  async next(): Promise<StoredPage> {
    const { header, headerBytes } = await (this.#checksums
      ? this.#checkedHead(this.#checksums[this.#count++])
      : this.#uncheckedHead());
    await this.#require(header.compressed_page_size);
    const body = this.#take(header.compressed_page_size);
    if (header.crc !== undefined && header.crc >>> 0 !== crc32(body))
      throw new Error(`a page of column ${this.column} does not match its checksum`);
    return { header, headerBytes, body };
  }

  async #checkedHead(checksum: HeaderChecksum | undefined): Promise<Head> {
    await this.#require(checksum?.length ?? 0);
    const headerBytes = this.#take(checksum?.length ?? 0);
    if (checksum?.crc !== crc32(headerBytes))
      throw new Error(`a page header of column ${this.column} does not match its checksum`);
    return { header: parquetHeader({ view: viewOf(headerBytes), offset: 0 }), headerBytes };
  }

  /** A header does not tell its size, and statistics can make it large. */
  async #uncheckedHead(): Promise<Head> {
    for (let size = USUAL_HEADER_BYTES; ; size *= 16) {
      await this.#require(size);
      const isAllThere = this.#position === this.#end;
      // A view of its own, because the parser would look beyond the end of a shared one.
      const reader = { view: viewOf(new Uint8Array(this.#bytes.subarray(0, size))), offset: 0 };
      try {
        const header = parquetHeader(reader);
        if (reader.offset < size) return { header, headerBytes: this.#take(reader.offset) };
      } catch (error) {
        if (isAllThere && size >= this.#bytes.length) throw error;
      }
    }
  }

  #take(count: number): Buffer {
    const taken = this.#bytes.subarray(0, count);
    this.#bytes = this.#bytes.subarray(count);
    return taken;
  }

  /** Reads until this many bytes are buffered, or the column chunk ends. */
  async #require(count: number): Promise<void> {
    const missing = count - this.#bytes.length;
    if (missing <= 0 || this.#position === this.#end) return;
    const end = Math.min(this.#end, this.#position + Math.max(missing + USUAL_HEADER_BYTES, this.readBytes));
    const more = await this.read(this.#position, end);
    this.#bytes = this.#bytes.length === 0 ? more : Buffer.concat([this.#bytes, more]);
    this.#position = end;
  }
}
