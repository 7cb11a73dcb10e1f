import type { ColumnVector } from '../../../table/column-vector.ts';
import { shortestFloat } from '../../../table/shortest-float.ts';
import { decimalText, elementsOf } from '../../../table/value-text.ts';
import type { ColumnTarget } from '../catalog/captured-table.ts';

/** A value as a job sees it. docs/connectors/mysql-jobs.md has the table of types. */
type Cell = boolean | number | bigint | string | Buffer | string[];

/** Reads a value that is not null. The result shares no memory with the vector. */
export type ReadCell = (vector: ColumnVector, row: number) => Cell;

/** The type of the result depends on the column's definition alone, never on the value or on being in the key. */
export function cellReader(target: ColumnTarget): ReadCell {
  const { column, type } = target;
  switch (column.kind) {
    case 'integer':
      if (column.size === 8) return raw;
      return type.name === 'BIGINT' ? ({ words }, row) => words[2 * row]! >>> 0 : word;
    case 'year':
      return word;
    case 'float':
      return (vector, row) => shortestFloat(vector.get(row) as number);
    case 'double':
      return raw;
    case 'decimal':
      if (type.name === 'STRING') return text;
      return (vector, row) => decimalText(vector.get(row) as bigint, column.scale);
    case 'bit':
      if (column.size === 1) return ({ words }, row) => words[row] === 1;
      return column.size > 32 ? bits : (vector, row) => Number(bits(vector, row));
    case 'datetime':
      return isoDateTime;
    case 'timestamp':
      return (vector, row) => `${isoDateTime(vector, row)}Z`;
    case 'set':
      return type.name === 'STRING' ? keyLabels : labels;
    case 'char':
    case 'varchar':
    case 'blob':
      return /BINARY|BYTES/.test(type.name) ? (vector, row) => Buffer.from(bytes(vector, row)) : text;
    case 'date':
    case 'time':
    case 'enum':
    case 'json':
    case 'geometry':
      return text;
  }
}

const word: ReadCell = ({ words }, row) => words[row]!;
const raw: ReadCell = (vector, row) => vector.get(row)!;

function bytes(vector: ColumnVector, row: number): Buffer {
  return vector.get(row) as Buffer;
}

function text(vector: ColumnVector, row: number): string {
  return vector.data.bytes.toString('utf8', vector.start(row), vector.words[row]);
}

function isoDateTime(vector: ColumnVector, row: number): string {
  return text(vector, row).replace(' ', 'T');
}

/** The low byte comes first. */
function bits(vector: ColumnVector, row: number): bigint {
  return bytes(vector, row).reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
}

function labels(vector: ColumnVector, row: number): string[] {
  return elementsOf(bytes(vector, row)) as string[];
}

/** In a key, a SET is held as MySQL's own text. */
function keyLabels(vector: ColumnVector, row: number): string[] {
  const joined = text(vector, row);
  return joined === '' ? [] : joined.split(',');
}
