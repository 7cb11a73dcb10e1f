import { parquetMetadata, parquetRead, parquetSchema, type SchemaElement } from 'hyparquet';
import { unzstd } from '../../../base/zstd.ts';
import type { ColumnType } from '../../../cdc/schema.ts';
import { unreadable } from '../format/refusals.ts';
import { timestampPrecision } from '../format/types.ts';
import { fromBigEndian, type Value } from './values.ts';

const READABLE_CODECS = new Set(['ZSTD', 'SNAPPY', 'UNCOMPRESSED']);

/** hyparquet loses the day of an INT96 whose time of day is negative, as Java's is before 1970. */
const INT96_AS_BYTES = { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 12 } as const;
const JULIAN_DAY_OF_EPOCH = 2_440_588;
const NANOS_PER_DAY = 86_400_000_000_000n;

/** The named columns of a Parquet file, whole. */
export async function readColumns(
  bytes: Buffer,
  types: ReadonlyMap<string, ColumnType>,
  rowCount: number,
): Promise<Map<string, Value[]>> {
  const file = new Uint8Array(bytes).buffer;
  const metadata = parquetMetadata(file);
  if (Number(metadata.num_rows) !== rowCount) throw new Error(`its manifest gives it ${rowCount} rows`);
  for (const { meta_data } of metadata.row_groups.flatMap((group) => group.columns)) {
    if (meta_data?.type === 'INT96') meta_data.type = INT96_AS_BYTES.type;
    if (!meta_data || READABLE_CODECS.has(meta_data.codec)) continue;
    throw unreadable(`A data file compressed with ${meta_data.codec}`);
  }

  const chunks: { columnName: string; columnData: ArrayLike<Value | undefined>; rowStart: number }[] = [];
  await parquetRead({
    file,
    metadata: { ...metadata, schema: metadata.schema.map(withoutLossyAnnotation) },
    columns: [...types.keys()],
    utf8: false,
    compressors: { ZSTD: (packed, size) => unzstd(packed, new Uint8Array(size)) },
    onChunk: (chunk) => void chunks.push(chunk),
  });
  chunks.sort((a, b) => a.rowStart - b.rowStart);

  const fields = parquetSchema(metadata).children;
  const columns = new Map<string, Value[]>();
  for (const [name, type] of types) {
    const convert = converter(type, fields.find(({ element }) => element.name === name)?.element);
    const values: Value[] = [];
    for (const { columnData } of chunks.filter(({ columnName }) => columnName === name)) {
      for (let i = 0; i < columnData.length; i++) {
        const value = columnData[i] ?? null;
        values.push(value === null || !convert ? value : convert(value));
      }
    }
    if (values.length !== rowCount)
      throw new Error(`column ${name} has ${values.length} of ${rowCount} rows`);
    columns.set(name, values);
  }
  return columns;
}

/** hyparquet would turn decimals into doubles and timestamps into Dates. */
function withoutLossyAnnotation(element: SchemaElement): SchemaElement {
  if (element.type === 'INT96') return { ...element, ...INT96_AS_BYTES };
  const isTextOrGroup = !element.type || element.converted_type === 'UTF8';
  return isTextOrGroup ? element : { ...element, converted_type: undefined, logical_type: undefined };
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
