import { TailraceError } from '../../../../base/errors.ts';
import { appendReshaped, type Feeds } from '../../../../table/cast.ts';
import { ChangeBatch } from '../../../../table/change-batch.ts';
import type { ColumnVector } from '../../../../table/column-vector.ts';
import type { Column, ColumnType } from '../../../../table/schema.ts';
import { shortestFloat } from '../../../../table/shortest-float.ts';
import { holds, isBinary, isText, typeText } from '../../../../table/types.ts';
import { elementsOf, valueText } from '../../../../table/value-text.ts';

export type Row = Record<string, unknown>;

/** Reads a value that is not null. The result shares no memory with the vector. */
type ReadCell = (vector: ColumnVector, row: number) => unknown;

/** Makes objects of the rows of one schema. */
export class RowMaker {
  readonly #columns: readonly Column[];
  readonly #feeds: Feeds | undefined;
  readonly #readers: ReadCell[];
  /** Copying it gives every row one shape, and makes even a column named `__proto__` an ordinary field. */
  readonly #nullRow: Row;

  /** Throws if the `stored` columns cannot be read as the `wanted` ones. `table` is for messages. */
  constructor(
    stored: readonly Column[],
    wanted: readonly Column[] | undefined,
    private readonly table: string,
  ) {
    this.#columns = wanted ?? stored;
    this.#feeds = wanted?.map((column) => feedOf(column, stored, table));
    this.#readers = this.#columns.map(({ type }) => cellReader(type));
    this.#nullRow = Object.fromEntries(this.#columns.map(({ name }) => [name, null]));
  }

  /** Gives what makes the object of each row of the batch. */
  rowsOf(batch: ChangeBatch): (index: number) => Row {
    const vectors = this.#project(batch).columns;
    const [columns, readers] = [this.#columns, this.#readers];
    return (index) => {
      const row = { ...this.#nullRow };
      for (let place = 0; place < columns.length; place++) {
        const vector = vectors[place]!;
        const { name, nullable } = columns[place]!;
        if (vector.nulls[index] === 0) row[name] = readers[place]!(vector, index);
        else if (!nullable && this.#feeds) throw this.#misfit(name, 'has NULL in it', 'Remove its NOT NULL');
      }
      return row;
    };
  }

  #project(batch: ChangeBatch): ChangeBatch {
    if (!this.#feeds) return batch;
    const projected = new ChangeBatch(
      { ...batch.schema, columns: this.#columns, primaryKey: [] },
      batch.length,
    );
    appendReshaped(projected, batch, this.#feeds, ({ name }, from) => {
      throw this.#misfit(name, 'has a value that does not fit it', `Declare it as ${typeText(from)}`);
    });
    return projected;
  }

  #misfit(name: string, fault: string, remedy: string): TailraceError {
    return new TailraceError('data', `columns has ${name}, and a row of ${this.table} ${fault}. ${remedy}.`);
  }
}

function feedOf({ name, type }: Column, stored: readonly Column[], table: string): number {
  const index = stored.findIndex((column) => column.name === name);
  const actual = stored[index]?.type;
  if (actual && holds(type, actual)) return index;
  throw new TailraceError(
    'config',
    actual
      ? `column ${name} is ${typeText(type)} in the job and ${typeText(actual)} in ${table}. Declare it as that, or wider.`
      : `columns has ${name}, and ${table} has only ${stored.map((it) => it.name).join(', ')}. Rename or remove it.`,
  );
}

function cellReader(type: ColumnType): ReadCell {
  if (isText(type))
    return (vector, row) => vector.data.bytes.toString('utf8', vector.start(row), vector.words[row]);
  if (isBinary(type)) return (vector, row) => Buffer.from(vector.get(row) as Buffer);
  switch (type.name) {
    case 'BOOLEAN':
      return ({ words }, row) => words[row] === 1;
    case 'TINYINT':
    case 'SMALLINT':
    case 'INT':
    case 'BIGINT':
    case 'DOUBLE':
      return (vector, row) => vector.get(row);
    case 'FLOAT':
      return (vector, row) => shortestFloat(vector.get(row) as number);
    case 'ARRAY<STRING>':
      return (vector, row) => elementsOf(vector.get(row) as Buffer);
    default:
      return (vector, row) => valueText(vector.get(row)!, type);
  }
}
