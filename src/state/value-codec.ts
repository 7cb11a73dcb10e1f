import v8 from 'node:v8';
import { TailraceError } from '../base/errors.ts';

const VERSION = 1;
const MAX_DEPTH = 200;

/**
 * Saves plain data, `Date`, `Map`, `Set`, `bigint` and bytes. Anything else is refused by its
 * field name, because V8 would bring an instance of a class back without its methods.
 */
export function encodeValue(value: unknown, name: string): Buffer {
  checkStorable(value, [name], new Set());
  return Buffer.concat([Buffer.of(VERSION), v8.serialize(value)]);
}

export function decodeValue(bytes: Uint8Array): unknown {
  if (bytes[0] !== VERSION) {
    throw new TailraceError(
      'state',
      `A saved value has format version ${bytes[0]}, and this Tailrace reads version ${VERSION}. Upgrade Tailrace.`,
    );
  }
  // Restored byte arrays are views of their input, so each caller gets an input of its own.
  return v8.deserialize(Buffer.from(bytes.subarray(1)));
}

function checkStorable(value: unknown, path: string[], seen: Set<unknown>): void {
  if (typeof value === 'function' || typeof value === 'symbol') throw refusal(path, `a ${typeof value}`);
  if (typeof value !== 'object' || value === null || seen.has(value)) return;
  if (path.length > MAX_DEPTH) throw refusal(path.slice(0, 3), `nested over ${MAX_DEPTH} levels deep`);
  seen.add(value);
  for (const [field, child] of childrenOf(value, path)) {
    path.push(String(field));
    checkStorable(child, path, seen);
    path.pop();
  }
}

function childrenOf(value: object, path: string[]): Iterable<[string | number, unknown]> {
  const prototype: unknown = Object.getPrototypeOf(value);
  switch (prototype) {
    case null:
    case Object.prototype:
      return Object.entries(value);
    case Array.prototype:
    case Set.prototype:
      return [...(value as Iterable<unknown>)].entries();
    case Map.prototype:
      return [...(value as Map<unknown, unknown>)].flatMap(([key, child], index): [string, unknown][] => [
        [`key ${index}`, key],
        [typeof key === 'string' ? key : `value ${index}`, child],
      ]);
    case Date.prototype:
    case Buffer.prototype:
    case Uint8Array.prototype:
      return [];
    default:
      throw refusal(path, `an instance of ${value.constructor?.name || 'a class'}`);
  }
}

function refusal(path: string[], what: string): TailraceError {
  return new TailraceError(
    'config',
    `${path.join('.')} is ${what}, which a checkpoint cannot hold. Use plain objects, arrays, Date, Map, Set, bigint or bytes.`,
  );
}
