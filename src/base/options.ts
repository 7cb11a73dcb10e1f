import { TailraceError } from './errors.ts';
import { show } from './user-code.ts';

/** Refuses a misspelt option, which would otherwise do nothing. */
export function checkOptions(options: unknown, known: readonly string[], owner: string): void {
  if (typeof options !== 'object' || options === null) {
    throw new TailraceError(
      'config',
      `${owner} got ${show(options)}. Give an object with ${known.join(', ')}.`,
    );
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) {
    throw new TailraceError(
      'config',
      `${owner} has no option ${unknown}. Its options are ${known.join(', ')}.`,
    );
  }
}

export function checkFunction(value: unknown, name: string): void {
  if (typeof value !== 'function')
    throw new TailraceError('config', `${name} is ${show(value)}. Give a function.`);
}
