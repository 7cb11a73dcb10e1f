import { ByteWriter as ThriftBuffer } from 'hyparquet-writer/src/bytewriter.js';
import { serializeTCompactProtocol } from 'hyparquet-writer/src/thrift.js';
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js';
import { viewOf } from '../../../base/byte-writer.ts';
import { sumOf } from '../../../base/collections.ts';
import { cached, PageReader, READ_BYTES, spanOf } from '../../../formats/parquet/file-reader.ts';
import {
  encodeFooter,
  type Footer,
  MAGIC,
  readFooter,
  type ReadRange,
} from '../../../formats/parquet/footer.ts';
import type { Stats } from '../format/manifests.ts';
import { type SchemaFile, trimmedKey, typesOf } from '../format/metadata.ts';
import { joinStats } from '../format/stored-row.ts';
import type { FileDescription } from './data-file.ts';

// The parts of a footer that joining changes, by their Thrift ids. A parsed footer would lose the exact statistics.
const [ROW_COUNT, ROW_GROUPS, CHECKSUM] = ['field_3', 'field_4', 'field_5'] as const;
const [COLUMNS, GROUP_OFFSET] = ['field_1', 'field_5'] as const;
const [CHUNK_OFFSET, CHUNK_METADATA, PAGE_OFFSET] = ['field_2', 'field_3', 'field_9'] as const;

type RowGroup = {
  [COLUMNS]: { [CHUNK_OFFSET]: bigint; [CHUNK_METADATA]: { [PAGE_OFFSET]: bigint } }[];
  [GROUP_OFFSET]: bigint;
};
type RawFooter = { [ROW_COUNT]: bigint; [ROW_GROUPS]: RowGroup[]; [CHECKSUM]?: undefined };

/** A data file of ours, to become part of a larger one. */
export interface Part {
  readonly description: FileDescription;
  /** All between the magic number and the footer. */
  readonly pages: AsyncIterable<Uint8Array>;
  readonly footer: RawFooter;
  readonly footerStart: number;
  readonly rowGroupCount: number;
}

const FROM_COMPACTION = 1;

/**
 * Undefined for a file without our checksums. Another writer's can have offsets in more places, and an older one of
 * ours gets them by being encoded again.
 */
export async function partOf(description: FileDescription, read: ReadRange): Promise<Part | undefined> {
  const stored = await readFooter(read, Number(description._FILE_SIZE));
  if (!stored.hasChecksum) return undefined;
  const raw = deserializeTCompactProtocol({ view: viewOf(new Uint8Array(stored.bytes)), offset: 0 });
  const footer = { ...raw, [CHECKSUM]: undefined } as RawFooter;
  const pages = checkedPages(stored, read);
  return { description, pages, footer, footerStart: stored.start, rowGroupCount: footer[ROW_GROUPS].length };
}

/** Yields a file's pages in large pieces. It verifies them, so that damage is reported for the file that has it. */
async function* checkedPages(footer: Footer, read: ReadRange): AsyncGenerator<Uint8Array> {
  let [pieces, size]: [Buffer[], number] = [[], 0];
  for (const { columns } of footer.metadata.row_groups) {
    const chunks = columns.map(({ meta_data }) => meta_data!);
    const readGroup = await cached(read, spanOf(chunks));
    for (const chunk of chunks) {
      for (const pages = new PageReader(footer, chunk, readGroup, READ_BYTES); !pages.isOver;) {
        const { headerBytes, body } = await pages.next();
        pieces.push(headerBytes, body);
        size += headerBytes.length + body.length;
        if (size < READ_BYTES) continue;
        yield Buffer.concat(pieces);
        [pieces, size] = [[], 0];
      }
    }
  }
  if (size > 0) yield Buffer.concat(pieces);
}

/**
 * Makes one data file of the row groups of several, without decoding them. They have one schema and statistics
 * of the same columns, and follow each other in key order.
 */
export class JoinedFile {
  size = MAGIC.length;
  readonly #descriptions: FileDescription[] = [];
  #footer: RawFooter | undefined;

  constructor(private readonly schema: SchemaFile) {}

  /** Yields the file's next bytes. The part is used up. */
  async *add({ description, pages, footer, footerStart }: Part): AsyncGenerator<Uint8Array> {
    const shift = BigInt(this.size - MAGIC.length);
    for (const group of footer[ROW_GROUPS]) {
      group[GROUP_OFFSET] += shift;
      for (const chunk of group[COLUMNS]) {
        chunk[CHUNK_OFFSET] += shift;
        chunk[CHUNK_METADATA][PAGE_OFFSET] += shift;
      }
    }
    if (!this.#footer) yield MAGIC;
    yield* pages;
    this.size += footerStart - MAGIC.length;
    this.#descriptions.push(description);
    if (this.#footer) {
      this.#footer[ROW_COUNT] += footer[ROW_COUNT];
      this.#footer[ROW_GROUPS].push(...footer[ROW_GROUPS]);
    } else this.#footer = footer;
  }

  end(): Buffer {
    const thrift = new ThriftBuffer();
    serializeTCompactProtocol(thrift, this.#footer!);
    const end = encodeFooter(thrift.getBytes());
    this.size += end.length;
    return end;
  }

  describe(level: number): FileDescription {
    const parts = this.#descriptions;
    const joined = (of: '_KEY_STATS' | '_VALUE_STATS', columns: readonly string[]): Stats => {
      const files = parts.map((part) => ({ stats: part[of], rowCount: part._ROW_COUNT }));
      return joinStats(files, typesOf(this.schema, columns));
    };
    const { _VALUE_STATS_COLS } = parts[0]!;
    return {
      _FILE_SIZE: BigInt(this.size),
      _ROW_COUNT: this.#footer![ROW_COUNT],
      _MIN_KEY: parts[0]!._MIN_KEY,
      _MAX_KEY: parts.at(-1)!._MAX_KEY,
      _KEY_STATS: joined('_KEY_STATS', trimmedKey(this.schema)),
      _VALUE_STATS: joined('_VALUE_STATS', _VALUE_STATS_COLS ?? this.schema.fields.map(({ name }) => name)),
      _VALUE_STATS_COLS,
      _MIN_SEQUENCE_NUMBER: BigInt(Math.min(...parts.map((part) => Number(part._MIN_SEQUENCE_NUMBER)))),
      _MAX_SEQUENCE_NUMBER: BigInt(Math.max(...parts.map((part) => Number(part._MAX_SEQUENCE_NUMBER)))),
      _SCHEMA_ID: BigInt(this.schema.id),
      _LEVEL: level,
      _EXTRA_FILES: [],
      _CREATION_TIME: BigInt(Date.now()),
      _DELETE_ROW_COUNT: BigInt(sumOf(parts, (part) => part._DELETE_ROW_COUNT!)),
      _FILE_SOURCE: FROM_COMPACTION,
    };
  }
}
