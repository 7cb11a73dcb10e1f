import {
  type FileMetaData,
  parquetMetadata,
  parquetRead,
  parquetSchema,
  type SchemaElement,
} from 'hyparquet';
import { loadZstd } from '../../../base/zstd.ts';
import type { ColumnType } from '../../../cdc/schema.ts';
import { timestampPrecision } from '../../../cdc/types.ts';
import { unreadable } from '../format/refusals.ts';
import { fromBigEndian, type Value } from './values.ts';

const READABLE_CODECS = new Set(['ZSTD', 'SNAPPY', 'UNCOMPRESSED']);

/** hyparquet loses the day of an INT96 whose time of day is negative, as Java's is before 1970. */
const INT96_AS_BYTES = { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 12 } as const;
const JULIAN_DAY_OF_EPOCH = 2_440_588;
const NANOS_PER_DAY = 86_400_000_000_000n;

/** A Parquet file whose values come as they are stored: decimals and timestamps as whole numbers or bytes. */
export class ParquetColumns {
  readonly #file: ArrayBuffer;
  readonly #metadata: FileMetaData;

  constructor(
    bytes: Buffer,
    private readonly rowCount: number,
    private readonly text: 'as strings' | 'as bytes',
  ) {
    this.#file = new Uint8Array(bytes).buffer;
    const metadata = (this.#metadata = parquetMetadata(this.#file));
    if (Number(metadata.num_rows) !== rowCount) throw new Error(`its manifest gives it ${rowCount} rows`);
    for (const { meta_data } of metadata.row_groups.flatMap((group) => group.columns)) {
      if (meta_data?.type === 'INT96') meta_data.type = INT96_AS_BYTES.type;
      if (!meta_data || READABLE_CODECS.has(meta_data.codec)) continue;
      throw unreadable(`A data file compressed with ${meta_data.codec}`);
    }
  }

  elementOf(name: string): SchemaElement | undefined {
    return parquetSchema(this.#metadata).children.find(({ element }) => element.name === name)?.element;
  }

  /** A whole column, in pieces. */
  async read(name: string): Promise<ArrayLike<Value | undefined>[]> {
    const chunks: { columnData: ArrayLike<Value | undefined>; rowStart: number }[] = [];
    await parquetRead({
      file: this.#file,
      metadata: { ...this.#metadata, schema: this.#metadata.schema.map((it) => this.#unannotated(it)) },
      columns: [name],
      utf8: false,
      compressors: { ZSTD: (await loadZstd()).unpack },
      onChunk: (chunk) => void chunks.push(chunk),
    });
    const length = chunks.reduce((sum, { columnData }) => sum + columnData.length, 0);
    if (length !== this.rowCount) throw new Error(`column ${name} has ${length} of ${this.rowCount} rows`);
    return chunks.sort((a, b) => a.rowStart - b.rowStart).map(({ columnData }) => columnData);
  }

  /** hyparquet would turn decimals into doubles and timestamps into Dates. */
  #unannotated(element: SchemaElement): SchemaElement {
    if (element.type === 'INT96') return { ...element, ...INT96_AS_BYTES };
    const isKept = !element.type || (element.converted_type === 'UTF8' && this.text === 'as strings');
    return isKept ? element : { ...element, converted_type: undefined, logical_type: undefined };
  }
}

/** The named columns of a Parquet file, whole. */
export async function readColumns(
  bytes: Buffer,
  types: ReadonlyMap<string, ColumnType>,
  rowCount: number,
): Promise<Map<string, Value[]>> {
  const file = new ParquetColumns(bytes, rowCount, 'as strings');
  const columns = new Map<string, Value[]>();
  for (const [name, type] of types) {
    const convert = converter(type, file.elementOf(name));
    const values: Value[] = [];
    for (const piece of await file.read(name)) {
      for (let i = 0; i < piece.length; i++) {
        const value = piece[i] ?? null;
        values.push(value === null || !convert ? value : convert(value));
      }
    }
    columns.set(name, values);
  }
  return columns;
}

function converter(
  type: ColumnType,
  element: SchemaElement | undefined,
): ((value: Value) => Value) | undefined {
  if (type.name === 'DECIMAL') {
    return (value) => (value instanceof Uint8Array ? fromBigEndian(value) : BigInt(value as number | bigint));
  }
  const precision = timestampPrecision(type);
  if (precision === undefined) return undefined;
  if (element?.type === 'INT96') return (value) => int96Nanos(Buffer.from(value as Uint8Array));
  const logical = element?.logical_type;
  const unit = logical?.type === 'TIMESTAMP' ? logical.unit : precision <= 3 ? 'MILLIS' : 'MICROS';
  const nanosPerUnit = { MILLIS: 1_000_000n, MICROS: 1000n, NANOS: 1n }[unit];
  return (value) => (value as bigint) * nanosPerUnit;
}

function int96Nanos(bytes: Buffer): bigint {
  return BigInt(bytes.readInt32LE(8) - JULIAN_DAY_OF_EPOCH) * NANOS_PER_DAY + bytes.readBigInt64LE(0);
}
