import { stringify } from 'csv-stringify/sync';
import { KIND_NAMES } from '../table/change-batch.ts';
import type { Column } from '../table/schema.ts';
import { isText } from '../table/types.ts';
import type { Cell, ShownChange } from '../connectors/paimon/read/display.ts';
import { alignedTable } from './aligned-table.ts';

export type Format = 'table' | 'jsonl' | 'csv';

type Batches = AsyncIterable<readonly (readonly Cell[])[]>;

const NUMERIC = new Set(['TINYINT', 'SMALLINT', 'INT', 'BIGINT', 'FLOAT', 'DOUBLE', 'DECIMAL']);

const CHANGE_COLUMNS: readonly Column[] = [
  { name: 'snapshot', type: { name: 'BIGINT' }, nullable: false },
  { name: 'kind', type: { name: 'CHAR', length: 2 }, nullable: false },
];

export function formatRows(format: Format, columns: readonly Column[], rows: Batches): AsyncIterable<string> {
  if (format !== 'jsonl') return formatGrid(format, [], columns, rows);
  const object = jsonObject(columns);
  return mapBatches(rows, (batch) => batch.map((row) => `${object(row)}\n`).join(''));
}

export function formatChanges(
  format: Format,
  columns: readonly Column[],
  changes: AsyncIterable<readonly ShownChange[]>,
): AsyncIterable<string> {
  if (format !== 'jsonl') {
    const cells = ({ snapshot, kind, row }: ShownChange): Cell[] => [snapshot, KIND_NAMES[kind]!, ...row];
    return formatGrid(
      format,
      CHANGE_COLUMNS,
      columns,
      mapBatches(changes, (batch) => batch.map(cells)),
    );
  }
  const object = jsonObject(columns);
  const line = ({ snapshot, kind, row }: ShownChange): string =>
    `{"snapshot":${snapshot},"kind":"${KIND_NAMES[kind]}","row":${object(row)}}\n`;
  return mapBatches(changes, (batch) => batch.map(line).join(''));
}

/** `ours` are the columns that come before the table's own. */
async function* formatGrid(
  format: 'table' | 'csv',
  ours: readonly Column[],
  columns: readonly Column[],
  rows: Batches,
): AsyncGenerator<string> {
  const all = [...ours, ...columns];
  if (format === 'table') {
    const headings = all.map(({ name, type }) => ({ name, alignRight: NUMERIC.has(type.name) }));
    const texts = mapBatches(rows, (batch) =>
      batch.map((row) => row.map((cell) => plainText(cell) ?? 'NULL')),
    );
    yield* alignedTable(headings, texts);
    return;
  }
  const holdsText = [...ours.map(() => false), ...columns.map(({ type }) => isText(type))];
  yield csvLines([all.map(({ name }) => name)], () => true);
  yield* mapBatches(rows, (batch) => csvLines(batch, (index) => holdsText[index]!));
}

/** NULL is an empty field and empty text is `""`. Only text is kept from being a formula: -1 is a number. */
function csvLines(rows: readonly (readonly Cell[])[], holdsText: (index: number) => boolean): string {
  return stringify(
    rows.map((row) => row.map(plainText)),
    {
      cast: { string: (value, { index }) => ({ value, escape_formulas: holdsText(index) }) },
      quoted_match: /^$|\r/,
    },
  );
}

/** Written by hand, because JSON.stringify knows no bigint and an object would reorder or lose some names. */
function jsonObject(columns: readonly Column[]): (row: readonly Cell[]) => string {
  const labels = columns.map(({ name }) => `${JSON.stringify(name)}:`);
  return (row) => `{${row.map((cell, index) => labels[index] + jsonText(cell)).join()}}`;
}

function jsonText(cell: Cell): string {
  if (typeof cell !== 'number' && typeof cell !== 'bigint') return JSON.stringify(cell);
  // JSON has no number for NaN and the infinities.
  return Number.isFinite(Number(cell)) ? plainText(cell)! : `"${cell}"`;
}

function plainText(cell: Cell): string | null {
  if (cell === null) return null;
  if (Array.isArray(cell)) return JSON.stringify(cell);
  return Object.is(cell, -0) ? '-0' : String(cell);
}

async function* mapBatches<In, Out>(
  batches: AsyncIterable<In>,
  map: (batch: In) => Out,
): AsyncGenerator<Out> {
  for await (const batch of batches) yield map(batch);
}
