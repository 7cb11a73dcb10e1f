import { isUtf8 } from 'node:buffer';
import type { ChangeBatch } from '../../../table/change-batch.ts';
import type { CapturedTable } from '../catalog/captured-table.ts';

/** Thrown by a decoder at a value that the column's type cannot hold. The column is widened, and the rows are read again. */
export class UnfitValue extends Error {
  /** `value` describes it, to follow "holds". */
  constructor(
    readonly column: string,
    readonly value: string,
  ) {
    super(`${column} holds ${value}`);
  }
}

/**
 * MySQL lets a UTF-8 column hold halves of surrogate pairs, which no decoder accepts. It refuses all other faults, so the
 * rows from `start` on can be checked as one text.
 */
export function requireUtf8(
  { utf8Columns, definition }: CapturedTable,
  rows: ChangeBatch,
  start: number,
): void {
  for (const index of utf8Columns) {
    const vector = rows.columns[index]!;
    if (hasSurrogate(vector.data.bytes, vector.start(start), vector.data.length))
      throw new UnfitValue(definition.columns[index]!.name, 'bytes that are not valid UTF-8');
  }
}

function hasSurrogate(bytes: Buffer, start: number, end: number): boolean {
  let at = start;
  // For the text of one small row, looking for a surrogate's first byte is quicker than a call into Node.
  if (end - start < 256) while (at < end && bytes[at] !== 0xed) at++;
  return at < end && !isUtf8(bytes.subarray(start, end));
}
