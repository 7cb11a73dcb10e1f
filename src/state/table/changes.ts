import {
  type Column,
  columnOf,
  isConstant,
  numberColumn,
  type Splitting,
  valuesOf,
} from '../values/columns.ts';
import { type Key, KEY_GROUPS, keyGroup, keyId, type KeyId } from '../keys.ts';

export interface SavedRows {
  readonly count: number;
  readonly columns: readonly Column[];
}

/** What changed in one table and key group. */
export interface Changes {
  /** The columns are the key and the namespace. */
  readonly removed: SavedRows | undefined;
  /**
   * The columns are the key, the namespace, the value, the number of list items already saved, the due time or NaN, and
   * the turn.
   */
  readonly written: SavedRows | undefined;
}

export type Removal = [Key, KeyId];
export type Write = [Key, KeyId, unknown, number, number, number];

/** One for each row, or one number for all. */
export type Values = unknown[] | Float64Array | number;

/** Rows, each with a key, whose columns are sorted by key group. The keys are the first column. */
export class GroupedRows {
  readonly #columns: ((start: number, end: number) => Column)[] = [];
  /** The first row of each key group. */
  readonly #starts = new Int32Array(KEY_GROUPS + 1);
  /** The sorted position of each row. */
  readonly #places: Int32Array;

  constructor(keys: Key[]) {
    const starts = this.#starts;
    const places = (this.#places = new Int32Array(keys.length));
    for (let row = 0; row < keys.length; row++) starts[(places[row] = keyGroup(keyId(keys[row]))) + 1]!++;
    for (let group = 0; group < KEY_GROUPS; group++) starts[group + 1]! += starts[group]!;
    const next = starts.slice();
    for (let row = 0; row < keys.length; row++) places[row] = next[places[row]!]!++;
    this.addValues(keys);
  }

  addValues(values: Values, splitting: Splitting = 'flat records'): void {
    const places = this.#places;
    if (typeof values === 'number') this.#columns.push(() => values);
    else if (Array.isArray(values)) {
      const sorted = new Array<unknown>(places.length);
      for (let row = 0; row < places.length; row++) sorted[places[row]!] = values[row];
      this.#columns.push((start, end) => columnOf(sorted.slice(start, end), splitting));
    } else if (isConstant(values)) this.addValues(values[0] ?? 0);
    else {
      const sorted = new Float64Array(places.length);
      for (let row = 0; row < places.length; row++) sorted[places[row]!] = values[row]!;
      this.#columns.push((start, end) => numberColumn(sorted.subarray(start, end)));
    }
  }

  of(group: number): SavedRows | undefined {
    const [start, end] = [this.#starts[group]!, this.#starts[group + 1]!];
    return start === end
      ? undefined
      : { count: end - start, columns: this.#columns.map((of) => of(start, end)) };
  }
}

export function* rowsOf<Row extends Removal | Write>(rows: SavedRows | undefined): Iterable<Row> {
  if (!rows) return;
  const columns = rows.columns.map((column) => valuesOf(column, rows.count));
  for (let row = 0; row < rows.count; row++) yield columns.map((column) => column[row]) as Row;
}
