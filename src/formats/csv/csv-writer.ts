import { stringify } from 'csv-stringify/sync';
import { formatField } from '../../base/json.ts';
import { bytesIn } from '../../base/object-content.ts';
import type { Layout, TextFormat } from '../record-encoding.ts';
import { valuesIn, wholeText } from '../record-fields.ts';

/** Numbers stay numbers, since only text is kept from being a formula. */
type Cell = string | number | bigint | null;

const BYTE_ORDER_MARK = '\uFEFF';
/** Without quotes, readers take these for null, or for the end of the row. */
const NEEDS_QUOTES = /^(?:\s*|NULL|\\N)$|\r/;

export function csvFormat({ columns, delimiter, spreadsheet }: Layout): TextFormat<Cell[]> {
  const names = columns!.map(({ name }) => name);
  const valuesOf = valuesIn(columns!);
  // A line with nothing on it would be skipped by readers.
  const absent = names.length === 1 ? '' : null;
  const lines = (rows: Cell[][]): string =>
    stringify(rows, { delimiter, escape_formulas: spreadsheet, quoted_match: NEEDS_QUOTES });
  return {
    header: (spreadsheet ? BYTE_ORDER_MARK : '') + lines([names]),
    rowOf: (record) => valuesOf(record).map((value, place) => cellOf(value, names[place]!) ?? absent),
    lines,
  };
}

function cellOf(value: unknown, field: string): Cell {
  if (typeof value === 'string') return wholeText(value, field);
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'bigint' || value === null) return value;
  if (typeof value === 'boolean') return String(value);
  const bytes = bytesIn(value);
  if (bytes) return Buffer.from(bytes).toString('base64');
  const json = formatField(value, field);
  // A Date, a URL and the like have a text as their JSON.
  return json.startsWith('"') ? wholeText(JSON.parse(json) as string, field) : json;
}
