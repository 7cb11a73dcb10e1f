import { TailraceError } from '../../../base/errors.ts';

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
      throw new TailraceError('config', `${name || 'its argument'} is not an object of options. Give one.`);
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
    throw new TailraceError('config', `${this.#pathOf(key)} ${remedy}.`);
  }

  /** Refuses the first option that nothing has asked for. */
  refuseOthers(remedy = `Remove it, or check its spelling against: ${[...this.#asked].join(', ')}.`): void {
    const key = Object.keys(this.#values).find(
      (key) => !this.#asked.has(key) && this.#values[key] !== undefined,
    );
    if (key !== undefined)
      throw new TailraceError('config', `${this.#pathOf(key)} is not an option here. ${remedy}`);
  }

  #pathOf(key: string): string {
    return this.name ? `${this.name}.${key}` : key;
  }
}
