import { type Column, columnOf, numberColumn, type Splitting, valuesOf } from './columns.ts';
import { type Key, KEY_GROUPS, keyGroup, keyId, type KeyId } from './keys.ts';

export interface SavedRows {
  readonly count: number;
  readonly columns: readonly Column[];
}

/** What changed in one table and key group. */
export interface Changes {
  /** Key, namespace. */
  readonly removed: SavedRows | undefined;
  /** Key, namespace, value, how many items of a list are saved already, due time or NaN, turn. */
  readonly written: SavedRows | undefined;
}

export type Removal = [Key, KeyId];
export type Write = [Key, KeyId, unknown, number, number, number];

/**
 * Sorts rows by key group as they come, into columns that are made once. A checkpoint may take millions of
 * rows, and growing arrays for each group cost several times as much.
 */
export class GroupedRows {
  readonly columns: readonly OpenColumn[];
  readonly #groups: Uint8Array;
  /** By group, where its rows start, and where its next one goes. */
  readonly #starts = new Int32Array(KEY_GROUPS + 1);
  readonly #next: Int32Array;

  constructor(count: number, keyAt: (row: number) => Key, width: number) {
    this.columns = Array.from({ length: width }, () => new OpenColumn(count));
    this.#groups = new Uint8Array(count);
    for (let row = 0; row < count; row++)
      this.#starts[(this.#groups[row] = keyGroup(keyId(keyAt(row)))) + 1]!++;
    for (let group = 0; group < KEY_GROUPS; group++) this.#starts[group + 1]! += this.#starts[group]!;
    this.#next = this.#starts.slice();
  }

  /** Where a row's fields go in the columns. Ask once for each row. */
  placeOf(row: number): number {
    return this.#next[this.#groups[row]!]!++;
  }

  of(group: number): SavedRows | undefined {
    const [start, end] = [this.#starts[group]!, this.#starts[group + 1]!];
    return start === end
      ? undefined
      : { count: end - start, columns: this.columns.map((column) => column.slice(start, end)) };
  }
}

/** Holds nothing while all its values are one number, then numbers, then anything. */
class OpenColumn {
  splitting: Splitting = 'flat records';
  #only: number | undefined;
  #numbers: Float64Array | undefined;
  #values: unknown[] | undefined;

  constructor(private readonly length: number) {}

  set(place: number, value: unknown): void {
    if (this.#values) this.#values[place] = value;
    else if (typeof value !== 'number') {
      this.#values = this.#numbers
        ? Array.from(this.#numbers)
        : new Array<unknown>(this.length).fill(this.#only);
      this.#values[place] = value;
    } else if (this.#numbers) this.#numbers[place] = value;
    else if (!Object.is((this.#only ??= value), value)) {
      this.#numbers = new Float64Array(this.length).fill(this.#only);
      this.#numbers[place] = value;
    }
  }

  slice(start: number, end: number): Column {
    if (this.#values) return columnOf(this.#values.slice(start, end), this.splitting);
    return this.#numbers ? numberColumn(this.#numbers.subarray(start, end)) : this.#only!;
  }
}

export function* rowsOf<Row extends Removal | Write>(rows: SavedRows | undefined): Iterable<Row> {
  if (!rows) return;
  const columns = rows.columns.map((column) => valuesOf(column, rows.count));
  for (let row = 0; row < rows.count; row++) yield columns.map((column) => column[row]) as Row;
}
