import { ColumnVector } from '../../table/column-vector.ts';
import type { PageDecoder } from './page-decoder.ts';
import type { PageReader } from './page-reader.ts';

/** Goes through the values of one column in one row group. */
export class ChunkReader {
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
      if (pages.isOver) throw new Error(`column ${pages.column} has too few rows`);
      const { header, body } = await pages.next();
      [this.#page, this.#taken] = [this.decoder.decode(header, body, pages.isOver), 0];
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
}
