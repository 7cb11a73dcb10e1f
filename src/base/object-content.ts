import { types } from 'node:util';

// Many objects keep their content outside their enumerable fields, where `JSON.stringify` does not look.

/** The bytes of an `ArrayBuffer`, a `DataView` or a `Uint8Array`, without a copy. */
export function bytesIn(value: unknown): Uint8Array | undefined {
  if (value instanceof Uint8Array) return value;
  if (types.isAnyArrayBuffer(value)) return new Uint8Array(value);
  return types.isDataView(value)
    ? new Uint8Array(value.buffer, value.byteOffset, value.byteLength)
    : undefined;
}

/** Whether it is an array, or an object of no class. It may come from another realm, as under Jest. */
export function isLiteral(value: object): boolean {
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype === Object.prototype || prototype === null || Array.isArray(value)) return true;
  return Object.getPrototypeOf(prototype) === null && Object.keys(prototype).length === 0;
}

/** The content of an instance of a class, in a form that JSON holds. Undefined if it is out of reach. */
export function contentOf(value: object): unknown {
  if (value instanceof Error || types.isNativeError(value)) return errorFields(value);
  if (types.isRegExp(value)) return String(value);
  if (types.isBoxedPrimitive(value)) return value.valueOf();
  const items = types.isTypedArray(value) ? value : bytesIn(value);
  if (items) return Array.from<number | bigint>(items);
  const isContainer = [types.isMap, types.isSet, types.isWeakMap, types.isWeakSet, types.isPromise].some(
    (is) => is(value),
  );
  return isContainer || Object.keys(value).length === 0 ? undefined : value;
}

function errorFields(error: Error): object {
  const { name, message, stack, cause, errors } = error as Partial<AggregateError>;
  return { name, message, stack, cause, errors, ...(error as object) };
}
