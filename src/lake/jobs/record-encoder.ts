import { dataError, type TailraceError } from '../../base/errors.ts';
import { isObject } from '../../base/option-schema.ts';
import { show } from '../../base/user-code.ts';
import {
  ChangeBatch,
  DELETE,
  INSERT,
  removesRow,
  UPDATE_AFTER,
  UPDATE_BEFORE,
} from '../../table/change-batch.ts';
import type { ColumnVector } from '../../table/column-vector.ts';
import type { Effect } from '../../table/input-change.ts';
import type { Column, TableSchema } from '../../table/schema.ts';
import { typeText } from '../../table/types.ts';
import type { WriteValue } from '../../table/values/conversion.ts';
import { valueWriter } from '../../table/values/value-writer.ts';

type Fields = Readonly<Record<string, unknown>>;

/** Checks a job's records, and gathers them in a batch. After an error the batch is of no use. */
export class RecordEncoder {
  readonly batch: ChangeBatch;
  readonly #writers: WriteValue[];
  readonly #names: string[];

  constructor(
    private readonly schema: TableSchema,
    private readonly writesChangelog: boolean,
  ) {
    this.batch = new ChangeBatch(schema);
    this.#writers = schema.columns.map(({ type }) => valueWriter(type));
    this.#names = schema.columns.map(({ name }) => name);
  }

  addRow(row: unknown, kind = INSERT): void {
    // Without a changelog, nobody reads more than the key of a row that is removed.
    const needsOnlyKey = removesRow(kind) && !this.writesChangelog;
    if (!isObject(row))
      throw dataError(`a row is ${show(row)}. Give an object with ${this.#names.join(', ')}.`);
    this.#refuseOtherFields(row);
    const { kinds, columns: vectors } = this.batch;
    const { columns } = this.schema;
    for (let index = 0; index < columns.length; index++) {
      const column = columns[index]!;
      const value = row[column.name];
      const vector = vectors[index]!;
      if (value === null && column.nullable) vector.pushNull();
      else if (needsOnlyKey && (value ?? null) === null && !this.schema.primaryKey.includes(index))
        pushBlank(vector, column);
      else {
        const remedy =
          value === null || value === undefined ? absent(column) : this.#writers[index]!(vector, value);
        if (remedy) throw this.#badValue(column, row, remedy);
      }
    }
    kinds.pushWord(kind);
  }

  addChange(effect: Exclude<Effect, { kind: 'truncate' }>): void {
    if (effect.kind === 'insert') return this.addRow(effect.after);
    if (this.schema.primaryKey.length === 0) {
      const row = effect.kind === 'upsert' ? effect.after : effect.before;
      throw dataError(
        `a record changes or deletes the row ${show(row)}, and the table has no key to find it by. ` +
          'Give a primaryKey, or filter such records out. To append every version of a row, write the rows in after.',
      );
    }
    if (effect.kind === 'delete') return this.addRow(effect.before, DELETE);
    if (effect.kind === 'update') return this.#addUpdate(effect.before, effect.after);
    if (!this.writesChangelog) return this.addRow(effect.after);
    throw dataError(
      'a record is an upsert, which has no old values for the changelog. ' +
        'Read from a table with a changelog, or write to one without.',
    );
  }

  #addUpdate(before: unknown, after: unknown): void {
    const { length: first, keyColumns, kinds } = this.batch;
    this.addRow(before, UPDATE_BEFORE);
    this.addRow(after, UPDATE_AFTER);
    if (!keyColumns.every((column) => column.same(first, first + 1)))
      kinds.words.set([DELETE, INSERT], first);
  }

  #refuseOtherFields(row: Fields): void {
    const names = this.#names;
    let index = 0;
    for (const name in row) {
      // Fields mostly come in the order of the columns.
      if (name === names[index++] || names.includes(name) || row[name] === undefined) continue;
      throw dataError(
        'before' in row && 'after' in row && !names.includes('after')
          ? 'a record is a change, and not a row. Set changes: true, or map each record to its row.'
          : `a row has the field ${name}, which is no column. Add it to columns, or leave it out of the row.`,
      );
    }
  }

  #badValue({ name, type }: Column, row: Fields, remedy: string): TailraceError {
    const key = this.schema.primaryKey.map((index) => this.#names[index]!).filter((it) => it !== name);
    const which =
      key.length > 0 ? `the row with ${key.map((it) => `${it} ${show(row[it])}`).join(', ')}` : 'a row';
    const value = row[name] === undefined ? 'no value' : show(row[name]);
    return dataError(`column ${name} is ${typeText(type)}, and ${which} has ${value} for it. ${remedy}.`);
  }
}

function pushBlank(vector: ColumnVector, { nullable }: Column): void {
  if (nullable) vector.pushNull();
  else if (vector.layout === 'bytes') vector.endBytes();
  else vector.push(0n);
}

function absent({ nullable }: Column): string {
  return nullable ? 'Give a value, or null' : 'Give a value: it is NOT NULL, or in the key';
}
