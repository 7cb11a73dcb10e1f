import type { ColumnMetaData } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { viewOf } from '../../../base/byte-writer.ts';
import { ColumnVector } from '../../../cdc/column-vector.ts';
import type { ByteRange } from '../../../storage/object-store.ts';
import type { PageDecoder, PageHeader } from './page-decoder.ts';

/** Gives exactly these bytes of a file, or throws. */
export type ReadRange = (start: number, end: number) => Promise<Buffer>;

const USUAL_HEADER_BYTES = 1024;

export function chunkRange(chunk: ColumnMetaData): ByteRange {
  const start = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
  return { start, end: start + Number(chunk.total_compressed_size) };
}

/** Goes through the pages of one column in one row group. */
export class ChunkReader {
  /** What has been read of the file and is not yet decoded. It ends at `#position`. */
  #bytes: Buffer = Buffer.alloc(0);
  #position: number;
  readonly #end: number;
  #page: ColumnVector | undefined;
  #taken = 0;

  constructor(
    private readonly chunk: ColumnMetaData,
    private readonly read: ReadRange,
    private readonly readBytes: number,
    private readonly decoder: PageDecoder,
  ) {
    ({ start: this.#position, end: this.#end } = chunkRange(chunk));
  }

  get available(): number {
    return (this.#page?.length ?? 0) - this.#taken;
  }

  get pageBytes(): number {
    return (this.#page?.byteSize ?? 0) + this.decoder.dictionaryBytes;
  }

  /** Makes at least one row available. */
  async fill(): Promise<void> {
    while (this.available === 0) {
      if (this.#isOver) throw new Error(`column ${this.chunk.path_in_schema[0]} has too few rows`);
      const header = await this.#header();
      const size = header.compressed_page_size;
      await this.#require(size);
      const body = this.#bytes.subarray(0, size);
      this.#bytes = this.#bytes.subarray(size);
      [this.#page, this.#taken] = [this.decoder.decode(header, body, this.#isOver), 0];
    }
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

  get #isOver(): boolean {
    return this.#bytes.length === 0 && this.#position === this.#end;
  }

  /** A header does not tell its size, and statistics can make it large. */
  async #header(): Promise<PageHeader> {
    for (let size = USUAL_HEADER_BYTES; ; size *= 16) {
      await this.#require(size);
      const isAllThere = this.#position === this.#end;
      // A view of its own, because the parser would look beyond the end of a shared one.
      const reader = { view: viewOf(new Uint8Array(this.#bytes.subarray(0, size))), offset: 0 };
      try {
        const header = parquetHeader(reader);
        if (reader.offset >= size) continue;
        this.#bytes = this.#bytes.subarray(reader.offset);
        return header;
      } catch (error) {
        if (isAllThere && size >= this.#bytes.length) throw error;
      }
    }
  }

  /** Has this many bytes at hand, or all that are left. */
  async #require(count: number): Promise<void> {
    const missing = count - this.#bytes.length;
    if (missing <= 0 || this.#position === this.#end) return;
    const end = Math.min(this.#end, this.#position + Math.max(missing + USUAL_HEADER_BYTES, this.readBytes));
    const more = await this.read(this.#position, end);
    this.#bytes = this.#bytes.length === 0 ? more : Buffer.concat([this.#bytes, more]);
    this.#position = end;
  }
}
