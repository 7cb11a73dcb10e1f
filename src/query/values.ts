import type * as duck from '@duckdb/node-api';
import { refusal } from '../base/errors.ts';
import { show } from '../base/user-code.ts';
import type { Column, ColumnType } from '../table/schema.ts';
import { shortestFloat } from '../table/shortest-float.ts';
import { dateText, decimalText, timestampText } from '../table/value-text.ts';
import type { DuckDb } from './duckdb.ts';
import type { QueryValue } from './options.ts';

type Convert = (value: duck.DuckDBValue) => QueryValue;

/** JavaScript's dates end here. */
const MAX_DAYS = 100_000_000;

/** `precision` is the least number of digits after a second. */
export function valuesOf(duckdb: DuckDb, vector: duck.DuckDBVector, precision: number): QueryValue[] {
  const each = (valueAt: (row: number) => QueryValue): QueryValue[] =>
    Array.from({ length: vector.itemCount }, (_, row) => valueAt(row));
  if (vector instanceof duckdb.DuckDBVarCharVector) {
    // The client's own decoder drops a byte order mark at the start of a value. A vector of text is laid out as one of bytes.
    return each((row) => {
      const bytes = duckdb.DuckDBBlobVector.prototype.getItemBytes.call(vector, row);
      return bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString();
    });
  }
  if (vector instanceof duckdb.DuckDBListVector) {
    return each((row) => {
      const items = vector.getItemVector(row);
      return items && valuesOf(duckdb, items, precision);
    });
  }
  if (vector instanceof duckdb.DuckDBStructVector) {
    const fields = vector.type.entryNames.map(
      (name, index) => [name, valuesOf(duckdb, vector.entryVectorAt(index), precision)] as const,
    );
    return each((row) =>
      vector.isItemValid(row)
        ? Object.fromEntries(fields.map(([name, values]) => [name, values[row]!]))
        : null,
    );
  }
  const convert = converterOf(duckdb, vector.type, precision);
  return each((row) => {
    const value = vector.getItem(row);
    return value === null ? null : convert(value);
  });
}

function converterOf(duckdb: DuckDb, type: duck.DuckDBType, precision: number): Convert {
  const { DuckDBTypeId: Id } = duckdb;
  const timestamp =
    <Value extends duck.DuckDBValue>(nanosOf: (value: Value) => bigint, zone = ''): Convert =>
    (value) => {
      const nanos = nanosOf(value as Value);
      const isOrdinary =
        (value as { isFinite?: boolean }).isFinite !== false && Math.abs(Number(nanos)) < MAX_DAYS * 864e11;
      return isOrdinary ? timestampText(nanos, precision) + zone : String(value);
    };
  switch (type.typeId) {
    case Id.FLOAT:
      return (value) => shortestFloat(value as number);
    case Id.DECIMAL:
      return (value) => decimalText((value as duck.DuckDBDecimalValue).value, type.scale);
    case Id.BLOB:
      return (value) => Buffer.from((value as duck.DuckDBBlobValue).bytes);
    case Id.DATE:
      return (value) => {
        const { days } = value as duck.DuckDBDateValue;
        return Math.abs(days) < MAX_DAYS ? dateText(days) : String(value);
      };
    case Id.TIME:
      return (value) => {
        const text = timestampText((value as duck.DuckDBTimeValue).micros * 1000n, precision);
        return text.startsWith('1970-01-01') ? text.slice('1970-01-01T'.length) : String(value);
      };
    case Id.TIMESTAMP:
      return timestamp(({ micros }: duck.DuckDBTimestampValue) => micros * 1000n);
    case Id.TIMESTAMP_TZ:
      return timestamp(({ micros }: duck.DuckDBTimestampTZValue) => micros * 1000n, 'Z');
    case Id.TIMESTAMP_NS:
      return timestamp(({ nanos }: duck.DuckDBTimestampNanosecondsValue) => nanos);
    default:
      return (value) => (typeof value === 'object' ? String(value) : value);
  }
}

/** A column of a result is printed with the digits of a table's column that has its name. */
export function precisionOf(name: string, sources: readonly Column[]): number {
  const types = sources.filter((column) => column.name === name).map(({ type }) => type);
  return Math.max(
    0,
    ...types.map((type) => (type.name !== 'DECIMAL' && 'precision' in type ? type.precision : 0)),
  );
}

/** Printing asks only whether a column has numbers, or may have text of the users'. */
export function printedTypeOf({ DuckDBTypeId: Id }: DuckDb, { typeId }: duck.DuckDBType): ColumnType {
  const name = Id[typeId];
  if (/INT$|^U?INTEGER$|^(FLOAT|DOUBLE|DECIMAL|BIGNUM)$/.test(name)) return { name: 'DOUBLE' };
  return /^(DATE|TIME)/.test(name) ? { name: 'DATE' } : { name: 'STRING' };
}

export function parameterValue(duckdb: DuckDb, value: unknown, index: number): duck.DuckDBValue {
  if (value instanceof Date && !Number.isNaN(value.getTime()))
    return new duckdb.DuckDBTimestampTZValue(BigInt(value.getTime()) * 1000n);
  if (value instanceof Uint8Array) return duckdb.blobValue(value);
  // DuckDB's client would bind a large whole number in 32 bits.
  if (Number.isSafeInteger(value))
    return Math.abs(value as number) < 2 ** 31 ? (value as number) : BigInt(value as number);
  if (value === null || ['boolean', 'number', 'bigint', 'string'].includes(typeof value))
    return value as duck.DuckDBValue;
  throw refusal(
    `params[${index}] is ${show(value)}. Give text, a number, a bigint, a boolean, a Date, bytes or null.`,
  );
}
