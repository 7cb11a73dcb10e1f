import { TailraceError } from '../base/errors.ts';
import { parseInteger } from '../base/units.ts';

/** Reads one key's text. `name` is for its errors. */
export type Parse<T> = (text: string, name: string) => T;

export const anyText = (text: string): string => text;

export function someText(text: string, name: string): string {
  if (text.trim() === '') throw new TailraceError('config', `${name} is empty. Give it a value.`);
  return text;
}

/** Accepts these words, in any letter case. */
export function oneOf<Word extends string>(...words: Word[]): Parse<Word> {
  return (text, name) => {
    const word = words.find((candidate) => candidate.toLowerCase() === text.trim().toLowerCase());
    if (word) return word;
    throw new TailraceError(
      'unsupported',
      `${name}: "${text}" is not supported. Give ${words.join(' or ')}.`,
    );
  };
}

export function boolean(text: string, name: string): boolean {
  return oneOf('true', 'false')(text, name) === 'true';
}

export function integer(min: number, max: number): Parse<number> {
  return (text, name) => parseInteger(text, name, min, max);
}
