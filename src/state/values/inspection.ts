import { encoderOf, isRegistered, type Registration, registrationOf } from './classes.ts';

export const MAX_DEPTH = 200;

/** Objects that are saved by their fields, with the names of their classes; null for an object without a prototype. */
export type Instances = Map<object, string | null>;

interface Fault {
  readonly what: string;
  /** Innermost field first. */
  readonly path: (string | number)[];
}

/** Walks a value before it is saved, to find what cannot be, and the instances of registered classes. */
export class Inspection {
  readonly instances: Instances = new Map();
  /** What the encoders have returned. Undefined if no instance has one. */
  encoded: Map<object, unknown> | undefined;
  /** Only objects that hold others can be in a cycle, so flat records never come here. */
  readonly #containers = new Set<object>();

  faultIn(value: unknown, depth: number): Fault | undefined {
    if (typeof value === 'function' || typeof value === 'symbol')
      return { what: `a ${typeof value}`, path: [] };
    if (typeof value !== 'object' || value === null) return undefined;
    if (depth > MAX_DEPTH) return { what: `nested over ${MAX_DEPTH} levels deep`, path: [] };
    if (isFlatRecord(value)) return undefined;
    const children = this.#childrenOf(value);
    if (!children) return { what: describeInstance(value), path: [] };
    for (let index = 0, entered = false; index < children.length; index++) {
      const child = children[index];
      if (typeof child === 'number' || typeof child === 'string') continue;
      if (typeof child === 'object' && child !== null && !entered) {
        if (this.#containers.has(value)) break;
        this.#containers.add(value);
        entered = true;
      }
      const fault = this.faultIn(child, depth + 1);
      if (!fault) continue;
      fault.path.push(fieldName(value, children, index));
      return fault;
    }
    return undefined;
  }

  /** An encoder runs once for each instance. */
  dataOf(instance: object, registration: Registration): unknown {
    const encoded = (this.encoded ??= new Map<object, unknown>());
    if (!encoded.has(instance)) encoded.set(instance, registration.encode(instance));
    return encoded.get(instance);
  }

  /** Undefined for an object that cannot be saved. */
  #childrenOf(value: object): readonly unknown[] | undefined {
    const prototype = Object.getPrototypeOf(value) as object | null;
    switch (prototype) {
      case Array.prototype:
        return value as unknown[];
      case Object.prototype:
        return Object.values(value) as unknown[];
      case Set.prototype:
        return [...(value as Set<unknown>)];
      case Map.prototype:
        return [...(value as Map<unknown, unknown>)].flat();
      case Date.prototype:
      case Buffer.prototype:
      case Uint8Array.prototype:
        return [];
    }
    const registration = prototype && registrationOf(value, prototype);
    if (registration === undefined) return undefined;
    if (registration?.codec) return [this.dataOf(value, registration)];
    this.instances.set(value, registration && registration.name);
    return Object.values(value) as unknown[];
  }
}

/** Most state is flat records, and this checks for one without allocating a list of fields. */
function isFlatRecord(value: object): boolean {
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const name in value) {
    const type = typeof (value as Record<string, unknown>)[name];
    if (type !== 'number' && type !== 'string') return false;
  }
  return true;
}

function describeInstance(value: object): string {
  const name = value.constructor?.name || 'a class';
  return isRegistered(Object.getPrototypeOf(value) as object)
    ? `an instance of a clone of ${name} that is not registered itself`
    : `an instance of ${name}`;
}

function fieldName(parent: object, children: readonly unknown[], index: number): string | number {
  if (encoderOf(parent)) return 'encode()';
  if (Array.isArray(parent) || parent instanceof Set) return index;
  if (!(parent instanceof Map)) return Object.keys(parent)[index]!;
  if (index % 2 === 0) return `key ${index / 2}`;
  const key = children[index - 1];
  return typeof key === 'string' ? key : `value ${(index - 1) / 2}`;
}
