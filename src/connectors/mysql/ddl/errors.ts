import { TailraceError } from '../../../base/errors.ts';

/** Enough for any name. The rest of a longer text would only flood the message. */
const SHOWN_CHARACTERS = 64;

export function shown(text: string): string {
  return text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}...` : text;
}

export function notUnderstood(what: string): TailraceError {
  return new TailraceError('unsupported', what);
}

/** The server ran a statement that it would have refused on the table as Tailrace knows it. */
export function contradiction(what: string): TailraceError {
  return new TailraceError('data', what);
}

/** The statement is understood, but the definition that it gives depends on something unknown. */
export class Unsure extends Error {}

export function sure<Value>(value: Value | undefined): Value {
  if (value === undefined) throw new Unsure();
  return value;
}

export function unlessUnsure<Value>(work: () => Value): Value | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof Unsure) return undefined;
    throw error;
  }
}
