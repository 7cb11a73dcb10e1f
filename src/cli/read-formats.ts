import { stringify } from 'csv-stringify/sync';
import { dataError, TailraceError } from '../base/errors.ts';
import { stderrLogger } from '../base/log.ts';
import type { SchemaFile, Snapshot } from '../connectors/paimon/format/metadata.ts';
import type { TableFolder } from '../connectors/paimon/format/table-folder.ts';
import { Follower, type Piece, requireFollowable, type Rows } from '../connectors/paimon/read/follower.ts';
import { positionAt } from '../connectors/paimon/read/position.ts';
import { TableReader } from '../connectors/paimon/read/table-reader.ts';
import { type ChangeBatch, INSERT, KIND_NAMES } from '../table/change-batch.ts';
import type { Column, ColumnType } from '../table/schema.ts';
import { isBinary, isNumeric, isText } from '../table/types.ts';
import { valueText } from '../table/value-text.ts';
import type { ReadValue } from '../table/values/conversion.ts';
import { valueReader } from '../table/values/value-reader.ts';
import { alignedTable } from './print.ts';

export interface PrintFlags {
  readonly format: 'table' | 'jsonl' | 'csv';
  /** False leaves text in CSV as it is, even if a spreadsheet would run it as a formula. */
  readonly formulaGuard?: boolean;
}

type Batch = readonly (readonly Cell[])[];
type Batches = AsyncIterable<Batch> | Iterable<Batch>;

const CHANGE_COLUMNS: readonly Column[] = [
  { name: 'snapshot', type: { name: 'BIGINT' }, nullable: false },
  { name: 'kind', type: { name: 'CHAR', length: 2 }, nullable: false },
];

export function formatRows(
  flags: PrintFlags,
  columns: readonly Column[],
  rows: Batches,
): AsyncIterable<string> {
  if (flags.format !== 'jsonl') return formatGrid(flags, columns, rows);
  const object = jsonObject(columns);
  return mapBatches(rows, (batch) => batch.map((row) => `${object(row)}\n`).join(''));
}

export function formatChanges(
  flags: PrintFlags,
  columns: readonly Column[],
  changes: AsyncIterable<readonly ShownChange[]>,
): AsyncIterable<string> {
  if (flags.format !== 'jsonl') {
    const cells = ({ snapshot, kind, row }: ShownChange): Cell[] => [snapshot, KIND_NAMES[kind]!, ...row];
    const rows = mapBatches(changes, (batch) => batch.map(cells));
    return formatGrid(flags, [...CHANGE_COLUMNS, ...columns], rows);
  }
  const object = jsonObject(columns);
  const line = ({ snapshot, kind, row }: ShownChange): string =>
    `{"snapshot":${snapshot},"kind":"${KIND_NAMES[kind]}","row":${object(row)}}\n`;
  return mapBatches(changes, (batch) => batch.map(line).join(''));
}

async function* formatGrid(
  { format, formulaGuard = true }: PrintFlags,
  columns: readonly Column[],
  rows: Batches,
): AsyncIterable<string> {
  if (format === 'table') {
    const headings = columns.map(({ name, type }) => ({ name, alignRight: isNumeric(type) }));
    const textsOf = (row: readonly Cell[]): string[] => row.map((cell) => plainText(cell) ?? 'NULL');
    const texts = mapBatches(rows, (batch) => batch.map(textsOf));
    yield* alignedTable(headings, texts);
    return;
  }
  // A kind such as +I looks like a formula, but it is ours and is printed as it is.
  const holdsText = columns.map(
    (column) => formulaGuard && isText(column.type) && !CHANGE_COLUMNS.includes(column),
  );
  yield csvLines([columns.map(({ name }) => name)], () => formulaGuard);
  yield* mapBatches(rows, (batch) => csvLines(batch, (index) => holdsText[index]!));
}

/** NULL is an empty field and empty text is `""`. Only text is escaped against spreadsheet formulas, since -1 is a number. */
function csvLines(rows: readonly (readonly Cell[])[], holdsText: (index: number) => boolean): string {
  const texts = rows.map((row) => row.map(plainText));
  return stringify(texts, {
    cast: { string: (value, { index }) => ({ value, escape_formulas: holdsText(index) }) },
    quoted_match: /^$|\r/,
  });
}

/** The JSON is put together here, because JSON.stringify knows no bigint and an object would reorder or lose some names. */
function jsonObject(columns: readonly Column[]): (row: readonly Cell[]) => string {
  const labels = columns.map(({ name }) => `${JSON.stringify(name)}:`);
  return (row) => `{${row.map((cell, index) => labels[index] + jsonText(cell)).join()}}`;
}

function jsonText(cell: Cell): string {
  if (Array.isArray(cell)) return `[${cell.map(jsonText).join()}]`;
  if (cell !== null && typeof cell === 'object')
    return `{${Object.entries(cell)
      .map(([name, field]) => `${JSON.stringify(name)}:${jsonText(field)}`)
      .join()}}`;
  if (typeof cell !== 'number' && typeof cell !== 'bigint') return JSON.stringify(cell);
  // JSON has no number for NaN and the infinities.
  return Number.isFinite(Number(cell)) ? plainText(cell)! : `"${cell}"`;
}

function plainText(cell: Cell): string | null {
  if (cell === null) return null;
  if (typeof cell === 'object') return jsonText(cell);
  return Object.is(cell, -0) ? '-0' : String(cell);
}

export async function* mapBatches<In, Out>(
  batches: AsyncIterable<In> | Iterable<In>,
  map: (batch: In) => Out,
): AsyncIterable<Out> {
  for await (const batch of batches) yield map(batch);
}

const POLL_MS = 250;

interface FollowRequest extends PrintFlags {
  readonly folder: TableFolder;
  /** The table's newest schema. */
  readonly schema: SchemaFile;
  /** Where to begin. Defaults to the newest snapshot's rows, or to the oldest one's changes. */
  readonly chosen: Snapshot | undefined;
  readonly changelog: boolean;
  readonly signal: AbortSignal;
}

/** The text of `tailrace read --follow`. It ends only with the signal. */
export async function* followedText(request: FollowRequest): AsyncGenerator<string> {
  const { folder, schema, format } = request;
  const pieces = piecesOf(request);
  let columns = new TableReader(folder, schema).columns;
  /** The first rows with other columns than those that are being printed. */
  let changed: Rows | undefined;
  async function* whileColumnsStay(): AsyncGenerator<ShownChange[]> {
    if (changed) yield changesOf(changed);
    changed = undefined;
    for (let piece; !changed && (piece = (await pieces.next()).value);) {
      // An empty batch makes the aligned table print the rows that it holds back.
      if (!piece.batch) yield [];
      else if (namesOf(piece.table.columns) === namesOf(columns)) yield changesOf(piece);
      else changed = piece;
    }
  }
  for (;;) {
    yield* formatChanges(request, columns, whileColumnsStay());
    if (!changed) return;
    if (format === 'csv') throw secondHeader(changed);
    if (format === 'table') yield '\n';
    columns = changed.table.columns;
  }
}

async function* piecesOf(request: FollowRequest): AsyncGenerator<Piece, void> {
  const { folder, schema, chosen, changelog, signal } = request;
  requireFollowable(schema);
  const first = chosen ?? (await (changelog ? folder.earliestSnapshot() : folder.latestSnapshot()));
  const follower = new Follower(folder, {
    pollMs: POLL_MS,
    signal,
    earliestSchema: schema,
    startOver: 'to follow the table from its newest snapshot, run the command again.',
    retain: "Raise the table's snapshot.time-retained.",
    onOverwrite: (fault) => stderrLogger.warn(`${fault} Those changes are not printed.`),
  });
  try {
    yield* follower.from(positionAt(await folder.createdAt(), first, changelog ? 'changes' : 'rows'));
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

function changesOf({ batch, snapshot, position }: Rows): ShownChange[] {
  return displayChanges(batch, snapshot, position.phase === 'rows' ? INSERT : undefined);
}

function namesOf(columns: readonly Column[]): string {
  return JSON.stringify(columns.map(({ name }) => name));
}

function secondHeader({ snapshot: { id } }: Rows): TailraceError {
  return dataError(
    `The table has other columns from snapshot ${id} on, and CSV has only one header. ` +
      `Go on with --follow --changelog --snapshot ${id}, or use --format jsonl, which follows such changes.`,
  );
}

/** A value for people and other programs. In a table's rows, a bigint stands only for a BIGINT that a number cannot hold. */
export type Cell = null | boolean | number | bigint | string | Cell[] | { readonly [field: string]: Cell };

interface ShownChange {
  readonly snapshot: number;
  /** One of the row kinds of a `ChangeBatch`. */
  readonly kind: number;
  readonly row: readonly Cell[];
}

export async function* shownRows(
  table: TableReader,
  snapshot: Snapshot | undefined,
): AsyncGenerator<Cell[][]> {
  if (snapshot) for await (const batch of table.rows(snapshot)) yield displayRows(batch);
}

export async function* shownChanges(
  table: TableReader,
  snapshots: Iterable<Snapshot> | AsyncIterable<Snapshot>,
): AsyncGenerator<ShownChange[]> {
  for await (const snapshot of snapshots)
    for await (const batch of table.changes(snapshot)) yield displayChanges(batch, snapshot);
}

/** `kind` replaces the kinds that the rows have. */
function displayChanges(batch: ChangeBatch, { id }: Snapshot, kind?: number): ShownChange[] {
  return displayRows(batch).map((row, at) => ({ snapshot: id, kind: kind ?? batch.kinds.words[at]!, row }));
}

export function displayRows({ columns, length }: ChangeBatch): Cell[][] {
  const readers = columns.map(({ type }) => cellReader(type));
  return Array.from({ length }, (_, row) =>
    columns.map((column, place) => (column.nulls[row] ? null : readers[place]!(column, row))),
  );
}

function cellReader(type: ColumnType): ReadValue<Cell> {
  if (isBinary(type)) return (vector, row) => valueText(vector.get(row)!, type);
  if (type.name !== 'BIGINT') return valueReader(type) as ReadValue<Cell>;
  return (vector, row) => {
    const value = vector.get(row) as bigint;
    return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  };
}
