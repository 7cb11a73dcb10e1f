import { promisify } from 'node:util';
import zlib from 'node:zlib';
import { formatLine } from '../../../../base/json.ts';
import { fieldsOf } from './fields.ts';
import { inferType, type ParquetType } from './parquet-types.ts';

export interface Column {
  readonly name: string;
  /** Only Parquet has types. */
  readonly type?: ParquetType;
}

/** All that decides the bytes of a part. It is saved with what is staged, so a later run may have other options. */
export interface Layout {
  readonly format: 'jsonl' | 'csv' | 'parquet';
  readonly gzip: boolean;
  /** Undefined for JSON Lines, and until the first record gives them. */
  readonly columns: readonly Column[] | undefined;
  readonly delimiter?: string;
  readonly spreadsheet?: boolean;
}

/** Some rows, encoded so that they can be joined with others into a part. */
export interface Chunk {
  readonly bytes: Uint8Array;
  /** The most that it adds to a part. */
  readonly partBytes: number;
}

export interface Encoding<Row = unknown> {
  /** What a part has before its first chunk. */
  readonly head: Uint8Array;
  /** The most that a part has apart from its chunks. */
  readonly frameBytes: number;
  /** Checks a record, and copies what is written of it. */
  rowOf(record: unknown): Row;
  encode(rows: Row[]): Chunk | Promise<Chunk>;
  /** Turns chunks into all that follows the head. Without it, they follow as they are. */
  join?(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array>;
}

/** What a text format consists of. */
export interface TextFormat<Row> {
  readonly header: string;
  rowOf(record: unknown): Row;
  lines(rows: Row[]): string;
}

const JSON_LINES: TextFormat<string> = {
  header: '',
  rowOf: formatLine,
  lines: (rows) => `${rows.join('\n')}\n`,
};

/** Gives a layout that lacks columns those of the first record. There is at least one record. */
export function withColumns(layout: Layout, records: readonly unknown[]): Layout {
  if (layout.format === 'jsonl' || layout.columns) return layout;
  const columns = Object.keys(fieldsOf(records[0], { needsOne: true })).map((name) =>
    layout.format === 'csv' ? { name } : { name, type: inferType(name, records) },
  );
  return { ...layout, columns };
}

/** A format's library is loaded only when that format is used. */
export async function openEncoding(layout: Layout): Promise<Encoding> {
  if (layout.format === 'parquet') return (await import('./parquet.ts')).parquetEncoding(layout.columns!);
  if (layout.format === 'csv') return textEncoding((await import('./csv.ts')).csvFormat(layout), layout.gzip);
  return textEncoding(JSON_LINES, layout.gzip);
}

/** Gzip members that follow each other are one gzip file. */
async function textEncoding<Row>(format: TextFormat<Row>, isGzipped: boolean): Promise<Encoding<Row>> {
  const bytesOf = async (text: string): Promise<Buffer> =>
    isGzipped && text !== '' ? promisify(zlib.gzip)(text) : Buffer.from(text);
  const head = await bytesOf(format.header);
  return {
    head,
    frameBytes: head.length,
    rowOf: format.rowOf,
    async encode(rows) {
      const bytes = await bytesOf(format.lines(rows));
      return { bytes, partBytes: bytes.length };
    },
  };
}
