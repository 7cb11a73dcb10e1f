import v8 from 'node:v8';
import { newerFormat, TailraceError } from '../../base/errors.ts';
import { registeredName, registeredPrototype } from './classes.ts';

/** V8's serialisation of the value. */
const PLAIN_VERSION = 1;
/** The same of `[value, instances]`. V8 keeps identity, so the instances are those inside the value. */
const CLASSES_VERSION = 2;
const MAX_DEPTH = 200;

/** Objects of registered classes, with the names of those; null for an object without a prototype. */
type Instances = Map<object, string | null>;

/**
 * Saves plain data, `Date`, `Map`, `Set`, `bigint`, bytes and registered classes. Anything else is refused
 * by its field name, because V8 would bring an instance of a class back without its methods.
 * `headerBytes` are left free at the start.
 */
export function encodeValue(value: unknown, name: string, headerBytes = 0): Buffer {
  const inspection = new Inspection();
  const fault = inspection.faultIn(value, 1);
  if (fault) {
    const path = [name, ...fault.path.reverse().slice(0, fault.path.length < MAX_DEPTH ? undefined : 2)];
    throw new TailraceError(
      'config',
      `${path.join('.')} is ${fault.what}, which a checkpoint cannot hold. ` +
        'Use plain objects, arrays, Date, Map, Set, bigint, bytes, or a class given to registerClass().',
    );
  }
  const { instances } = inspection;
  // Written in one go, since a copy of a large value costs as much again.
  const serializer = new v8.DefaultSerializer();
  serializer.writeRawBytes(Buffer.alloc(headerBytes));
  serializer.writeRawBytes(Buffer.of(instances.size === 0 ? PLAIN_VERSION : CLASSES_VERSION));
  serializer.writeHeader();
  serializer.writeValue(instances.size === 0 ? value : [value, instances]);
  return serializer.releaseBuffer();
}

export function decodeValue(bytes: Uint8Array): unknown {
  const version = bytes[0];
  if (version !== PLAIN_VERSION && version !== CLASSES_VERSION)
    throw newerFormat('A saved value', version!, CLASSES_VERSION);
  // Restored byte arrays are views of their input, so each caller gets an input of its own.
  const decoded: unknown = v8.deserialize(Buffer.from(bytes.subarray(1)));
  if (version === PLAIN_VERSION) return decoded;
  const [value, instances] = decoded as [unknown, Instances];
  for (const [instance, name] of instances)
    Object.setPrototypeOf(instance, name === null ? null : registeredPrototype(name));
  return value;
}

interface Fault {
  readonly what: string;
  /** Innermost field first. */
  readonly path: (string | number)[];
}

class Inspection {
  readonly instances: Instances = new Map();
  /** Only objects that hold others can be in a cycle, so flat records never come here. */
  readonly #containers = new Set<object>();

  faultIn(value: unknown, depth: number): Fault | undefined {
    if (typeof value === 'function' || typeof value === 'symbol')
      return { what: `a ${typeof value}`, path: [] };
    if (typeof value !== 'object' || value === null) return undefined;
    if (depth > MAX_DEPTH) return { what: `nested over ${MAX_DEPTH} levels deep`, path: [] };
    if (isFlatRecord(value)) return undefined;
    const children = this.#childrenOf(value);
    if (!children) return { what: `an instance of ${value.constructor?.name || 'a class'}`, path: [] };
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
    const name = prototype && registeredName(prototype);
    if (name === undefined) return undefined;
    this.instances.set(value, name);
    return Object.values(value) as unknown[];
  }
}

/** Most state is, and this finds out without making a list of the fields. */
function isFlatRecord(value: object): boolean {
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const name in value) {
    const type = typeof (value as Record<string, unknown>)[name];
    if (type !== 'number' && type !== 'string') return false;
  }
  return true;
}

function fieldName(parent: object, children: readonly unknown[], index: number): string | number {
  if (Array.isArray(parent) || parent instanceof Set) return index;
  if (!(parent instanceof Map)) return Object.keys(parent)[index]!;
  if (index % 2 === 0) return `key ${index / 2}`;
  const key = children[index - 1];
  return typeof key === 'string' ? key : `value ${(index - 1) / 2}`;
}
