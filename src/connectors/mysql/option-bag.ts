import { refusal } from '../../base/errors.ts';
import { parseInteger, parseInterval } from '../../base/units.ts';

/** Checks one option's value. `name` is for its errors. */
export type Parse<T> = (value: unknown, name: string) => T;

/** An object of options, from code that no compiler may have checked. None of them is ignored silently. */
export class OptionBag {
  readonly #values: Record<string, unknown>;
  readonly #asked = new Set<string>();

  /** `name` is that of the option which holds these, or empty. */
  constructor(
    given: unknown,
    private readonly name: string,
  ) {
    if (typeof given !== 'object' || given === null || Array.isArray(given))
      throw refusal(`${name || 'its argument'} is not an object of options. Give one.`);
    this.#values = given as Record<string, unknown>;
  }

  optional<T>(key: string, parse: Parse<T>): T | undefined {
    this.#asked.add(key);
    const value = this.#values[key];
    return value === undefined ? undefined : parse(value, this.#pathOf(key));
  }

  required<T>(key: string, parse: Parse<T>): T {
    const value = this.optional(key, parse);
    if (value !== undefined) return value;
    const remedy =
      key in this.#values
        ? 'is undefined. If it comes from the environment, set that variable'
        : 'is missing. Add it';
    throw refusal(`${this.#pathOf(key)} ${remedy}.`);
  }

  /** Refuses the first option that nothing has asked for. */
  refuseOthers(remedy = `Remove it, or check its spelling against: ${[...this.#asked].join(', ')}.`): void {
    const key = Object.keys(this.#values).find(
      (key) => !this.#asked.has(key) && this.#values[key] !== undefined,
    );
    if (key !== undefined) throw refusal(`${this.#pathOf(key)} is not an option here. ${remedy}`);
  }

  #pathOf(key: string): string {
    return this.name ? `${this.name}.${key}` : key;
  }
}

export function anyText(value: unknown, name: string): string {
  if (typeof value === 'string') return value;
  throw refusal(`${name} is not a string. Give it as one.`);
}

export function someText(value: unknown, name: string): string {
  const text = anyText(value, name);
  if (text.trim() !== '') return text;
  throw refusal(`${name} is empty. Give it a value.`);
}

export function boolean(value: unknown, name: string): boolean {
  if (typeof value === 'boolean') return value;
  throw refusal(`${name} is not a boolean. Give true or false.`);
}

export function integer(min: number, max: number): Parse<number> {
  return (value, name) => {
    if (typeof value === 'number') return parseInteger(value, name, min, max);
    throw refusal(`${name} is not a number. Give a whole number from ${min} to ${max}.`);
  };
}

export function interval(value: unknown, name: string): number {
  if (typeof value === 'string' || typeof value === 'number') return parseInterval(value, name);
  throw refusal(`${name} is not a duration. Give one such as '5s', or a number of milliseconds.`);
}
