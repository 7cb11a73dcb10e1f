import { types } from 'node:util';
import { runInThisContext } from 'node:vm';

// Jest runs each test file in a vm context, which has an Object, an Error and a Date of its own. What Node's modules
// return is still made from those of the main context. scripts/bundle-commonjs.mjs sends the engine's checks of
// built-in classes through this file, so that the rest of the source can assume one realm.

/** The globals of the main context. Outside a sandbox, these are our own. */
export const mainGlobals = runInThisContext('globalThis') as typeof globalThis;

type Class = abstract new (...args: never[]) => unknown;
const classIn = (globals: object, name: string): Class => Reflect.get(globals, name) as Class;

/** JavaScript's own classes, which each realm has once. Node's, such as Buffer, are shared. */
export const BUILT_IN_CLASSES = `Object Array Map Set WeakMap WeakSet Date RegExp Promise ArrayBuffer DataView
  Error AggregateError EvalError RangeError ReferenceError SyntaxError TypeError URIError
  Int8Array Uint8Array Uint8ClampedArray Int16Array Uint16Array Int32Array Uint32Array
  Float32Array Float64Array BigInt64Array BigUint64Array`.split(/\s+/);

const namesByMainPrototype = new Map<unknown, string>(
  BUILT_IN_CLASSES.map((name) => [classIn(mainGlobals, name).prototype, name]),
);

const eitherRealm = new Map(
  BUILT_IN_CLASSES.map((name) => {
    const main = classIn(mainGlobals, name);
    // Our own class is looked up each time, because fake timers replace Date.
    const hasInstance = (value: unknown): boolean =>
      value instanceof classIn(globalThis, name) || value instanceof main;
    return [name, { [Symbol.hasInstance]: hasInstance }];
  }),
);

/** Stands for a built-in class to the right of `instanceof`. */
export function inEitherRealm(name: string): object {
  return eitherRealm.get(name)!;
}

/** Stands for `Object.getPrototypeOf`, and gives this realm's twin of a built-in prototype. */
export function prototypeInThisRealm(value: unknown): object | null {
  const prototype = Object.getPrototypeOf(value) as object | null;
  const name = namesByMainPrototype.get(prototype);
  return name === undefined ? prototype : (classIn(globalThis, name).prototype as object);
}

/** Makes a value that Node has just deserialized one of this realm, in place, so that a test's own checks hold for it. */
export function adopt<T>(root: T): T {
  if (mainGlobals === globalThis) return root;
  // A set visits what is added during the loop, and each object of a cycle once.
  const found = new Set<unknown>([root]);
  for (const value of found) {
    if (typeof value !== 'object' || value === null) continue;
    Object.setPrototypeOf(value, prototypeInThisRealm(value));
    for (const child of childrenOf(value)) if (typeof child === 'object') found.add(child);
  }
  return root;
}

function childrenOf(value: object): Iterable<unknown> {
  if (types.isMap(value)) return [...value.keys(), ...value.values()];
  if (types.isSet(value)) return value;
  return ArrayBuffer.isView(value) ? [] : Object.values<unknown>(value as Record<string, unknown>);
}
