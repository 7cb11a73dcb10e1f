import { registrationOf } from './classes.ts';
import { decodeValue, encodeValue } from './value-codec.ts';

/** Deeper than this may be a cycle, which only the codec can copy. */
const QUICK_DEPTH = 32;
const TOO_DEEP = new Error('Too deep for a quick copy');

/**
 * A deep copy, for a value that passes between state and a stream. State is changed in place, and a record
 * waits in a batch meanwhile, so sharing one object would make results depend on the size of the batch.
 * `structuredClone` takes some microseconds for a small object. What state cannot hold is not copied.
 */
export function copyValue<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  try {
    return copy(value, 0) as T;
  } catch (error) {
    if (error !== TOO_DEEP) throw error;
    return decodeValue(encodeValue(value, 'value')) as T;
  }
}

function copy(value: unknown, depth: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > QUICK_DEPTH) throw TOO_DEEP;
  const prototype = Object.getPrototypeOf(value) as object | null;
  switch (prototype) {
    case Object.prototype:
      return copyFields(value, depth);
    case Array.prototype:
      return (value as unknown[]).map((item) => copy(item, depth + 1));
    case Set.prototype:
      return new Set(copy([...(value as Set<unknown>)], depth) as unknown[]);
    case Map.prototype:
      return new Map(copy([...(value as Map<unknown, unknown>)], depth) as [unknown, unknown][]);
    case Date.prototype:
      return new Date(value as Date);
    case Buffer.prototype:
      return Buffer.from(value as Buffer);
    case Uint8Array.prototype:
      return (value as Uint8Array).slice();
  }
  const registration = prototype && registrationOf(value, prototype);
  if (registration === undefined) return value;
  if (registration?.codec) return registration.decode(copy(registration.encode(value), depth + 1));
  return Object.setPrototypeOf(copyFields(value, depth), prototype) as unknown;
}

function copyFields(value: object, depth: number): object {
  const fields: Record<string, unknown> = { ...value };
  for (const name in fields) {
    const field = fields[name];
    if (typeof field === 'object' && field !== null) fields[name] = copy(field, depth + 1);
  }
  return fields;
}
