import {
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  type YAMLMap,
} from 'yaml';
import { messageOf, TailraceError } from '../base/errors.ts';

/** With a second dollar sign, it stands for its own text. */
const VARIABLE = /\$(\$?)\{([A-Za-z_]\w*)\}/g;

interface Origin {
  readonly file: string;
  readonly document: Document;
  readonly lines: LineCounter;
}

/**
 * A block of a YAML file. It remembers which keys were asked for, so that none is ignored silently.
 * Every value is text as it was typed, which keeps a password such as 007 whole. No error quotes a line of the file.
 */
export class YamlSection {
  readonly #entries = new Map<string, { key: Node; value: unknown }>();
  readonly #asked = new Set<string>();

  private constructor(
    private readonly origin: Origin,
    private readonly name: string,
    private readonly node: Node | undefined,
  ) {
    if (isMap(node)) this.#collect(node);
  }

  static parse(text: string, file: string): YamlSection {
    const lines = new LineCounter();
    const document = parseDocument(text, { schema: 'failsafe', lineCounter: lines, prettyErrors: false });
    const fault = [...document.errors, ...document.warnings][0];
    if (fault) {
      const { line, col } = lines.linePos(fault.pos[0]);
      throw new TailraceError(
        'config',
        `${file}:${line}:${col}: this is not valid YAML (${fault.code.toLowerCase().replaceAll('_', ' ')}). Indent with ` +
          'spaces, give each key once, and put quotes around a value that has ": " or starts with a sign.',
      );
    }
    return new YamlSection({ file, document, lines }, '', document.contents ?? undefined);
  }

  has(key: string): boolean {
    return this.#entries.has(key);
  }

  section(key: string): YamlSection {
    const value = this.#valueOf(key);
    const empty = value === undefined || (isScalar(value) && value.value === '');
    if (!empty && !isMap(value)) throw this.error(key, `${key} must be a block of "key: value" lines.`);
    return new YamlSection(this.origin, key, isMap(value) ? value : undefined);
  }

  /** The key's text, with each `${NAME}` replaced from the environment, as `parse` reads it. */
  optional<T>(key: string, parse: (text: string, name: string) => T): T | undefined {
    const value = this.#valueOf(key);
    return value === undefined ? undefined : this.#read(key, value, parse);
  }

  /** The entries of a list, which may also be written as one text with commas. A key without a value gives no list. */
  list<T>(key: string, parse: (text: string, name: string) => T): T[] | undefined {
    const value = this.#valueOf(key);
    if (isSeq(value)) return value.items.map((item) => this.#read(key, this.#resolve(item), parse));
    return this.optional(key, (text, name) =>
      text.trim() === '' ? undefined : text.split(',').map((entry) => parse(entry, name)),
    );
  }

  required<T>(key: string, parse: (text: string, name: string) => T): T {
    const value = this.optional(key, parse);
    if (value === undefined) throw this.error(key, `${this.#pathOf(key)} is missing. Add it.`);
    return value;
  }

  /** The keys that start with a prefix, without it. */
  keysUnder(prefix: string): string[] {
    return [...this.#entries.keys()]
      .filter((key) => key.startsWith(prefix))
      .map((key) => key.slice(prefix.length));
  }

  /** Refuses the first key that nothing has asked for. */
  refuseOthers(remedyFor: (key: string) => string | undefined = () => undefined): void {
    const key = [...this.#entries.keys()].find((candidate) => !this.#asked.has(candidate));
    if (key === undefined) return;
    const known = [...this.#asked].filter((name) => !name.startsWith('table.properties.'));
    const remedy = remedyFor(key) ?? `Remove it, or check its spelling against: ${known.join(', ')}.`;
    // "password:secret", without its space, is read as one key.
    throw this.error(
      key,
      `${this.#pathOf(key.replace(/[:=\s][^]*/, '...'))} is not supported. ${remedy}`,
      'unsupported',
    );
  }

  error(key: string, message: string, kind: TailraceError['kind'] = 'config'): TailraceError {
    const offset = (this.#entries.get(key)?.key ?? this.node)?.range?.[0] ?? 0;
    return new TailraceError(
      kind,
      `${this.origin.file}:${this.origin.lines.linePos(offset).line}: ${message}`,
    );
  }

  #read<T>(key: string, value: unknown, parse: (text: string, name: string) => T): T {
    // Text that starts with & is read as an anchor on nothing.
    if (!isScalar(value) || (value.anchor && value.value === ''))
      throw this.error(key, `${this.#pathOf(key)} must be a single value. If it is one, put it in quotes.`);
    try {
      return parse(expand(String(value.value ?? '')), this.#pathOf(key));
    } catch (error) {
      throw this.error(key, messageOf(error), error instanceof TailraceError ? error.kind : 'config');
    }
  }

  #pathOf(key: string): string {
    return this.name ? `${this.name}.${key}` : key;
  }

  #valueOf(key: string): unknown {
    this.#asked.add(key);
    return this.#resolve(this.#entries.get(key)?.value);
  }

  #resolve(value: unknown): unknown {
    return isAlias(value) ? (value.resolve(this.origin.document) ?? value) : value;
  }

  #collect(map: YAMLMap): void {
    for (const { key, value } of map.items)
      this.#entries.set(isScalar(key) ? String(key.value) : '?', { key: key as Node, value });
  }
}

function expand(text: string): string {
  return text.replace(VARIABLE, (whole, escaped: string, name: string) => {
    const value = escaped ? whole.slice(1) : process.env[name];
    if (value === undefined)
      throw new Error(
        `The environment variable ${name} is not set. Set it, or write $\${...} for the text itself.`,
      );
    return value;
  });
}

export const anyText = (text: string): string => text;

export function someText(text: string, name: string): string {
  if (text.trim() === '') throw new TailraceError('config', `${name} is empty. Give it a value.`);
  return text;
}

/** Accepts these words, in any letter case. */
export function oneOf<Word extends string>(...words: Word[]): (text: string, name: string) => Word {
  return (text, name) => {
    const word = words.find((candidate) => candidate.toLowerCase() === text.toLowerCase());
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

/** The environment variables that a file takes values from. In one that has been read, any that is not set is in a comment. */
export function variablesIn(yaml: string): string[] {
  const names = [...yaml.matchAll(VARIABLE)].flatMap(([, escaped, name]) => (escaped ? [] : [name!]));
  return names.filter((name) => Object.hasOwn(process.env, name));
}
