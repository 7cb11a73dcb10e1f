import { TailraceError } from '../../base/errors.ts';
import { checkName } from '../../base/names.ts';
import { checkFunction } from '../../base/options.ts';

const prototypes = new Map<string, object>();
const names = new WeakMap<object, string>();

/**
 * Lets state hold instances of a class. Their own fields are saved under `name`, and come back with the
 * class's methods; its constructor does not run again.
 */
export function registerClass(name: string, type: abstract new (...args: never[]) => object): void {
  checkName(name, 'registerClass()');
  checkFunction(type, 'The second argument of registerClass()');
  const prototype = type.prototype as object;
  const refusal = (why: string): TailraceError =>
    new TailraceError('config', `The class ${type.name} cannot be registered: ${why}.`);
  for (let at: unknown = type; at !== Function.prototype; at = Object.getPrototypeOf(at)) {
    const source = Function.prototype.toString.call(at);
    if (/\{\s*\[native code\]\s*\}$/.test(source))
      throw refusal('it is or extends a built-in class. Keep that in a field');
    if (/\bthis\.#/.test(source))
      throw refusal('its #private members cannot be saved. Make them ordinary ones');
  }
  // The same class again is a module that was loaded twice.
  const taken = prototypes.get(name)?.constructor;
  if (taken && String(taken) !== String(type)) throw refusal(`the name "${name}" is taken. Give it another`);
  prototypes.set(name, prototype);
  names.set(prototype, name);
}

export function registeredName(prototype: object): string | undefined {
  return names.get(prototype);
}

export function registeredPrototype(name: string): object {
  const prototype = prototypes.get(name);
  if (prototype) return prototype;
  throw new TailraceError(
    'state',
    `A saved value is of the class "${name}". Call registerClass("${name}", ...) before the job runs. Give tailrace state the job's file, so that it makes that call.`,
  );
}

export function isPlain(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
