import buffer from 'node:buffer';
import { inspect } from 'node:util';

/**
 * A value as one line, with nothing left out and its fields in the order of their names.
 * Another Node may print it differently, so it is for people to read and must not be saved for comparing.
 */
export function fullText(value: unknown): string {
  // No option of `inspect` lifts this limit.
  const limits = buffer as { INSPECT_MAX_BYTES: number };
  const usual = limits.INSPECT_MAX_BYTES;
  limits.INSPECT_MAX_BYTES = Infinity;
  try {
    return inspect(value, {
      depth: null,
      sorted: true,
      compact: true,
      breakLength: Infinity,
      maxArrayLength: null,
      maxStringLength: null,
    });
  } finally {
    limits.INSPECT_MAX_BYTES = usual;
  }
}
