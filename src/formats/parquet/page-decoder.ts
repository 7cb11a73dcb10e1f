import type { CompressionCodec, Compressors, SchemaTree } from 'hyparquet';
import type { parquetHeader } from 'hyparquet/src/column.js';
import { DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import { decompressPage, readDataPage, readDataPageV2 } from 'hyparquet/src/datapage.js';
import { readRleBitPackedHybrid } from 'hyparquet/src/encoding.js';
import { readPlain } from 'hyparquet/src/plain.js';
import { getMaxDefinitionLevel } from 'hyparquet/src/schema.js';
import { ByteWriter, viewOf } from '../../base/byte-writer.ts';
import { ColumnVector, NULL_ELEMENT } from '../../table/column-vector.ts';
import type { ColumnType } from '../../table/schema.ts';
import { directDecoder, vectorOf } from './value-decoder.ts';

export type PageHeader = ReturnType<typeof parquetHeader>;
type ColumnDecoder = Parameters<typeof readDataPage>[2];

/** The values of a page that are not null, and the levels that say where each belongs. */
interface Page {
  readonly values: ColumnVector;
  readonly definitions: ArrayLike<number>;
  readonly repetitions: ArrayLike<number>;
}

/** hyparquet loses the day of an INT96 whose time of day is negative, as Java's is before 1970. */
const INT96_AS_BYTES = { type: 'FIXED_LEN_BYTE_ARRAY', type_length: 12 } as const;

/** Turns the pages of one column chunk into vectors. */
export class PageDecoder {
  readonly #column: ColumnDecoder;
  readonly #valueType: ColumnType;
  /** The definition level of a value that is there. */
  readonly #present: number;
  #dictionary: ColumnVector | undefined;
  /** The last array so far, which the next page can go on with. */
  #openArray: ByteWriter | null | undefined;

  constructor(
    private readonly type: ColumnType,
    private readonly path: SchemaTree[],
    codec: CompressionCodec,
    compressors: Compressors,
  ) {
    const leaf = path.at(-1)!;
    const element = leaf.element.type === 'INT96' ? { ...leaf.element, ...INT96_AS_BYTES } : leaf.element;
    const pathInSchema = leaf.path;
    this.#column = {
      pathInSchema,
      type: element.type!,
      element,
      schemaPath: path,
      codec,
      compressors,
      parsers: DEFAULT_PARSERS,
    };
    this.#valueType = type.name === 'ARRAY<STRING>' ? { name: 'STRING' } : type;
    this.#present = getMaxDefinitionLevel(path);
  }

  get dictionaryBytes(): number {
    return this.#dictionary?.byteSize ?? 0;
  }

  /** Undefined for a page without rows. */
  decode(header: PageHeader, body: Uint8Array, isLast: boolean): ColumnVector | undefined {
    if (header.type === 'INDEX_PAGE') return undefined;
    if (header.dictionary_page_header) {
      const { type, element } = this.#column;
      const reader = { view: viewOf(this.#unpack(header, body)), offset: 0 };
      this.#dictionary = this.#vectorOf(
        readPlain(reader, type, header.dictionary_page_header.num_values, element.type_length),
      );
      return undefined;
    }
    const page = this.#readDirectly(header, body) ?? this.#read(header, body);
    return this.type.name === 'ARRAY<STRING>' ? this.#arrays(page, isLast) : withNulls(page);
  }

  #readDirectly(header: PageHeader, body: Uint8Array): Page | undefined {
    const { encoding, num_values: count = 0 } = header.data_page_header ?? {};
    const decode =
      encoding && this.path.length === 2 && directDecoder(encoding, this.#column.element, this.type);
    if (!decode) return undefined;
    const bytes = this.#unpack(header, body);
    const reader = { view: viewOf(bytes), offset: 0 };
    const definitions = new Uint8Array(this.#present ? count : 0);
    if (this.#present) readRleBitPackedHybrid(reader, 1, definitions);
    let valueCount = count - definitions.length;
    for (let row = 0; row < definitions.length; row++) valueCount += definitions[row]!;
    const values = decode(bytes.subarray(reader.offset), valueCount);
    return values && { values, definitions, repetitions: [] };
  }

  #read(header: PageHeader, body: Uint8Array): Page {
    const { data_page_header: first, data_page_header_v2: second } = header;
    const {
      dataPage,
      definitionLevels = [],
      repetitionLevels,
    } = first
      ? readDataPage(this.#unpack(header, body), first, this.#column)
      : readDataPageV2(body, header, this.#column);
    const isIndexes = (first ?? second)!.encoding.endsWith('_DICTIONARY');
    const values = isIndexes ? this.#lookUp(dataPage as ArrayLike<number>) : this.#vectorOf(dataPage);
    return { values, definitions: definitionLevels, repetitions: repetitionLevels };
  }

  #unpack({ uncompressed_page_size }: PageHeader, body: Uint8Array): Uint8Array {
    return decompressPage(body, uncompressed_page_size, this.#column.codec, this.#column.compressors);
  }

  #vectorOf(values: ArrayLike<unknown>): ColumnVector {
    return vectorOf(values, this.path.at(-1)!.element, this.#valueType);
  }

  #lookUp(indexes: ArrayLike<number>): ColumnVector {
    const values = new ColumnVector(this.#valueType, indexes.length);
    for (let i = 0; i < indexes.length; i++) {
      if (!(indexes[i]! < this.#dictionary!.length)) throw new Error('a value is not in its dictionary');
      values.appendRow(this.#dictionary!, indexes[i]!);
    }
    return values;
  }

  #arrays({ values, definitions, repetitions }: Page, isLast: boolean): ColumnVector {
    const arrays = new ColumnVector(this.type);
    const empty = this.path[1]!.element.repetition_type === 'OPTIONAL' ? 1 : 0;
    const close = (): void => {
      if (this.#openArray !== undefined) arrays.push(this.#openArray && this.#openArray.view());
    };
    for (let i = 0, next = 0; i < definitions.length; i++) {
      const level = definitions[i]!;
      if (repetitions[i] === 0) {
        close();
        this.#openArray = level < empty ? null : new ByteWriter(32);
      }
      if (level === this.#present) {
        const element = values.get(next++) as Buffer;
        this.#openArray!.int32(element.length);
        this.#openArray!.append(element);
      } else if (level > empty) this.#openArray!.int32(NULL_ELEMENT);
    }
    if (isLast) close();
    return arrays;
  }
}

function withNulls({ values, definitions }: Page): ColumnVector {
  if (definitions.length <= values.length) return values;
  const vector = new ColumnVector(values.type, definitions.length);
  vector.data.reserve(values.data.length);
  for (let row = 0, next = 0; row < definitions.length; row++) {
    if (definitions[row]) vector.appendRow(values, next++);
    else vector.pushNull();
  }
  return vector;
}
