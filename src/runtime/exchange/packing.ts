import { messageOf, refusal } from '../../base/errors.ts';
import { type Column, columnOf, valuesOf } from '../../state/values/columns.ts';
import { decodeValue, encodeValue } from '../../state/values/value-codec.ts';

// Records cross threads as columns. A structured clone of each costs several times as much, and drops prototypes.

export interface PackedRecords {
  readonly count: number;
  readonly column: Uint8Array;
}

/** `destination` names the step or sink that the records are on their way to. */
export function pack(records: readonly unknown[], destination: string): PackedRecords {
  try {
    return { count: records.length, column: encode(records) };
  } catch (error) {
    throw refusal(`${destination}: ${messageOf(error)}`);
  }
}

export function unpack({ count, column }: PackedRecords): unknown[] {
  const values = valuesOf(decodeValue(column) as Column, count);
  return Array.isArray(values) ? (values as unknown[]) : Array.from(values);
}

function encode(records: readonly unknown[]): Uint8Array {
  try {
    return encodeValue(columnOf(records, 'nested records'), 'a record', 0, 'exchange');
  } catch (error) {
    // Encoding each record alone gives an error with the path within the record.
    for (const record of records) encodeValue(record, 'a record', 0, 'exchange');
    throw error;
  }
}
