import { codeOf, type ErrorKind, messageOf, TailraceError } from '../../base/errors.ts';

/** An error as plain data. A structured clone of the error would lose its kind and its code. */
export interface SentError {
  readonly kind: ErrorKind | undefined;
  readonly message: string;
  readonly stack: string | undefined;
  readonly system: { readonly code?: string; readonly syscall?: string };
  readonly cause: SentError | undefined;
}

export function sentError(error: unknown, depth = 0): SentError {
  const { stack, syscall, cause } = (error instanceof Error ? error : {}) as NodeJS.ErrnoException;
  return {
    kind: error instanceof TailraceError ? error.kind : undefined,
    message: messageOf(error),
    stack,
    system: { ...(codeOf(error) && { code: codeOf(error) }), ...(syscall && { syscall }) },
    cause: cause === undefined || depth > 3 ? undefined : sentError(cause, depth + 1),
  };
}

export function receivedError({ kind, message, stack, system, cause }: SentError): Error {
  const options = cause && { cause: receivedError(cause) };
  return Object.assign(
    kind ? new TailraceError(kind, message, options) : new Error(message, options),
    { stack },
    system,
  );
}
