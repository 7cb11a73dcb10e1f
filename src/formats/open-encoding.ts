import { promisify } from 'node:util';
import zlib from 'node:zlib';
import { formatLine } from '../base/json.ts';
import type { Encoding, Layout, TextFormat } from './record-encoding.ts';
import { fieldsOf } from './record-fields.ts';
import { inferType } from './parquet/record-types.ts';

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
  if (layout.format === 'parquet')
    return (await import('./parquet/record-writer.ts')).parquetEncoding(layout.columns!);
  if (layout.format === 'csv')
    return textEncoding((await import('./csv/csv-writer.ts')).csvFormat(layout), layout.gzip);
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
