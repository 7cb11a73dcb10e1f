import { refusal, type TailraceError } from './errors.ts';
import { show } from './user-code.ts';

/** Refuses a misspelt option, which would otherwise do nothing. */
export function checkOptions(options: unknown, known: readonly string[], owner: string): void {
  if (typeof options !== 'object' || options === null) {
    throw refusal(`${owner} got ${show(options)}. Give an object with ${known.join(', ')}.`);
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) throw unknownOption(owner, unknown, known);
}

export function unknownOption(
  owner: string,
  name: string,
  known: readonly string[],
  remedy = `Its options are ${known.join(', ')}.`,
): TailraceError {
  return refusal(`${owner} has no option ${name}. ${remedy}`);
}

export function checkFunction(value: unknown, name: string): void {
  if (typeof value !== 'function') throw refusal(`${name} is ${show(value)}. Give a function.`);
}
