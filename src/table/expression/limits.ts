import { TailraceError } from '../../base/errors.ts';

/** Of a projection or a filter, in characters. */
export const MAX_SOURCE_LENGTH = 1_000_000;
/** Of brackets, calls and operators inside each other. */
export const MAX_DEPTH = 200;
/** Of a regular expression, a LIKE pattern or a date pattern, in characters. */
export const MAX_PATTERN_LENGTH = 10_000;
/** Of text that a function builds, in characters. */
const MAX_RESULT_LENGTH = 2 ** 26;

/** Call it before building the text. */
export function checkLength(length: number, name: string): void {
  if (length <= MAX_RESULT_LENGTH) return;
  throw new TailraceError(
    'data',
    `${name} would give more than ${MAX_RESULT_LENGTH} characters. Give it less, as with LEFT or a smaller count.`,
  );
}
