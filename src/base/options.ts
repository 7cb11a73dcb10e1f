import { refusal } from './errors.ts';
import { show } from './user-code.ts';

/** Refuses a misspelt option, which would otherwise do nothing. */
export function checkOptions(options: unknown, known: readonly string[], owner: string): void {
  if (typeof options !== 'object' || options === null) {
    throw refusal(`${owner} got ${show(options)}. Give an object with ${known.join(', ')}.`);
  }
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown) {
    throw refusal(`${owner} has no option ${unknown}. Its options are ${known.join(', ')}.`);
  }
}

export function checkFunction(value: unknown, name: string): void {
  if (typeof value !== 'function') throw refusal(`${name} is ${show(value)}. Give a function.`);
}

export function pemText(value: unknown, name: string): string {
  const text = value instanceof Uint8Array ? Buffer.from(value).toString() : value;
  if (typeof text === 'string' && text.includes('-----BEGIN ')) return text;
  throw refusal(`${name} is not PEM text. Give the file's contents, as fs.readFileSync(path) returns them.`);
}
