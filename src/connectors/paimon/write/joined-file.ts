import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js';
import { ByteWriter as ThriftBuffer } from 'hyparquet-writer/src/bytewriter.js';
import { serializeTCompactProtocol } from 'hyparquet-writer/src/thrift.js';
import { viewOf } from '../../../base/byte-writer.ts';
import { sumOf } from '../../../base/collections.ts';
import type { ColumnType } from '../../../cdc/schema.ts';
import type { Stats } from '../format/manifests.ts';
import { type SchemaFile, trimmedKey } from '../format/metadata.ts';
import { joinStats } from '../format/stats.ts';
import { parseType } from '../format/types.ts';
import type { ReadRange } from '../parquet/chunk-reader.ts';
import { CREATED_BY, MAGIC } from '../parquet/file-encoder.ts';
import type { FileDescription } from './data-file.ts';

// The parts of a footer that joining changes, by their Thrift ids. A parsed footer would lose the exact statistics.
const [ROW_COUNT, ROW_GROUPS, WRITER] = ['field_3', 'field_4', 'field_6'] as const;
const [COLUMNS, GROUP_OFFSET] = ['field_1', 'field_5'] as const;
const [CHUNK_OFFSET, CHUNK_METADATA, PAGE_OFFSET] = ['field_2', 'field_3', 'field_9'] as const;

type RowGroup = {
  [COLUMNS]: { [CHUNK_OFFSET]: bigint; [CHUNK_METADATA]: { [PAGE_OFFSET]: bigint } }[];
  [GROUP_OFFSET]: bigint;
};
type Footer = { [ROW_COUNT]: bigint; [ROW_GROUPS]: RowGroup[]; [WRITER]?: Uint8Array };

/** A data file of ours, to become part of a larger one. */
export interface Part {
  readonly description: FileDescription;
  readonly read: ReadRange;
  readonly footer: Footer;
  readonly footerStart: number;
  readonly rowGroupCount: number;
}

const COPY_BYTES = 4 * 2 ** 20;
const FROM_COMPACTION = 1;

/** Undefined for a file of another writer, which can have offsets in more places. */
export async function partOf(description: FileDescription, read: ReadRange): Promise<Part | undefined> {
  const footerEnd = Number(description._FILE_SIZE) - 4 - MAGIC.length;
  const tail = await read(footerEnd, footerEnd + 4 + MAGIC.length);
  const footerStart = footerEnd - tail.readUInt32LE();
  if (!tail.subarray(4).equals(MAGIC) || footerStart < MAGIC.length) return undefined;
  const view = viewOf(new Uint8Array(await read(footerStart, footerEnd)));
  const footer = deserializeTCompactProtocol({ view, offset: 0 }) as Footer;
  if (Buffer.from(footer[WRITER] ?? []).toString() !== CREATED_BY) return undefined;
  return { description, read, footer, footerStart, rowGroupCount: footer[ROW_GROUPS].length };
}

/**
 * Makes one data file of the row groups of several, without decoding them. They have one schema, and follow each other
 * in key order.
 */
export class JoinedFile {
  size = MAGIC.length;
  readonly #descriptions: FileDescription[] = [];
  #footer: Footer | undefined;

  constructor(private readonly schema: SchemaFile) {}

  /** Yields the file's next bytes. The part is used up. */
  async *add({ description, read, footer, footerStart }: Part): AsyncGenerator<Uint8Array> {
    const shift = BigInt(this.size - MAGIC.length);
    for (const group of footer[ROW_GROUPS]) {
      group[GROUP_OFFSET] += shift;
      for (const chunk of group[COLUMNS]) {
        chunk[CHUNK_OFFSET] += shift;
        chunk[CHUNK_METADATA][PAGE_OFFSET] += shift;
      }
    }
    for (let start = this.#footer ? MAGIC.length : 0; start < footerStart; start += COPY_BYTES)
      yield await read(start, Math.min(footerStart, start + COPY_BYTES));
    this.size += footerStart - MAGIC.length;
    this.#descriptions.push(description);
    if (this.#footer) {
      this.#footer[ROW_COUNT] += footer[ROW_COUNT];
      this.#footer[ROW_GROUPS].push(...footer[ROW_GROUPS]);
    } else this.#footer = footer;
  }

  /** Returns the file's last bytes. */
  end(): Buffer {
    const thrift = new ThriftBuffer();
    serializeTCompactProtocol(thrift, this.#footer!);
    thrift.appendUint32(thrift.offset);
    this.size += thrift.offset + MAGIC.length;
    return Buffer.concat([thrift.getBytes(), MAGIC]);
  }

  describe(level: number): FileDescription {
    const parts = this.#descriptions;
    const { fields } = this.schema;
    const typeOf = (column: string): ColumnType =>
      parseType(fields.find(({ name }) => name === column)!.type)!;
    const joined = (of: '_KEY_STATS' | '_VALUE_STATS', columns: readonly string[]): Stats =>
      joinStats(
        parts.map((part) => ({ stats: part[of], rowCount: part._ROW_COUNT })),
        columns.map(typeOf),
      );
    return {
      _FILE_SIZE: BigInt(this.size),
      _ROW_COUNT: this.#footer![ROW_COUNT],
      _MIN_KEY: parts[0]!._MIN_KEY,
      _MAX_KEY: parts.at(-1)!._MAX_KEY,
      _KEY_STATS: joined('_KEY_STATS', trimmedKey(this.schema)),
      _VALUE_STATS: joined(
        '_VALUE_STATS',
        fields.map(({ name }) => name),
      ),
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
