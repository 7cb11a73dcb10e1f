import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseDocument,
  type YAMLMap,
} from 'yaml';
import { messageOf, TailraceError } from '../base/errors.ts';
import { isNear, nearest } from '../base/nearest.ts';
import type { Parse } from './values.ts';
import { expand, lacksBraces } from './variables.ts';

/** What comes along when a file is pasted from a page. YAML's own errors would not name it. */
const PASTED = [
  [/^```/, 'this line is Markdown. Remove the lines with ```.'],
  [
    /^[ \t-]*([\w.-]+:?)?[\u00a0\u200b\u3000\uff1a]/,
    'this line has a no-break or full-width space or colon at its key. Type that part again.',
  ],
] as const;

const MERGE_KEY = '<<';
const MAX_SHOWN_CHARS = 100;

/** What becomes of keys that nothing reads: they have no effect and the user is told so, or they are refused. */
export type KeyVerdict = { readonly keys: readonly (string | RegExp)[] } & (
  { readonly notice: string } | { readonly remedy: string }
);

interface Origin {
  readonly notices: string[];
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
    if (isMap(node)) this.#collect(node, new Set());
  }

  static parse(saved: string, file: string): YamlSection {
    const text = saved.replace(/\r(?!\n)/g, '\n');
    for (const [pattern, fault] of PASTED) {
      const line = text.split('\n').findIndex((it) => pattern.test(it));
      if (line >= 0) throw new TailraceError('config', `${file}:${line + 1}: ${fault}`);
    }
    const lines = new LineCounter();
    const document = parseDocument(text, { schema: 'failsafe', lineCounter: lines, prettyErrors: false });
    const fault = [...document.errors, ...document.warnings][0];
    if (fault) {
      const { line, col } = lines.linePos(fault.pos[0]);
      const remedy =
        fault.code === 'BAD_DQ_ESCAPE'
          ? 'In double quotes a backslash begins an escape. Use single quotes.'
          : 'Indent with spaces, give each key once, and put quotes around a value that has ": " or starts with a sign.';
      throw new TailraceError(
        'config',
        `${file}:${line}:${col}: this is not valid YAML (${fault.code.toLowerCase().replaceAll('_', ' ')}). ${remedy}`,
      );
    }
    return new YamlSection({ file, document, lines, notices: [] }, '', document.contents ?? undefined);
  }

  /** Of the whole file. */
  get notices(): readonly string[] {
    return this.origin.notices;
  }

  has(key: string): boolean {
    return this.#entries.has(key);
  }

  section(key: string): YamlSection {
    const value = this.#valueOf(key);
    const empty = value === undefined || (isScalar(value) && value.value === '');
    if (!empty && !isMap(value))
      throw this.error(key, `${this.#pathOf(key)} must be a block of "key: value" lines.`);
    return new YamlSection(this.origin, this.#pathOf(key), isMap(value) ? value : undefined);
  }

  /** A list of blocks. */
  sections(key: string): YamlSection[] {
    const value = this.#valueOf(key);
    if (value === undefined || (isScalar(value) && value.value === '')) return [];
    const items = isSeq(value) ? value.items.map((item) => this.#resolve(item)) : undefined;
    if (items?.every(isMap))
      return items.map((item) => new YamlSection(this.origin, this.#pathOf(key), item));
    throw this.error(
      key,
      `${this.#pathOf(key)} must be a list. Begin each entry with "- ", and put its "key: value" lines under that.`,
    );
  }

  /** The key's text, with each `${NAME}` replaced from the environment, as `parse` reads it. */
  optional<T>(key: string, parse: Parse<T>): T | undefined {
    const value = this.#valueOf(key);
    return value === undefined ? undefined : this.#read(key, value, parse);
  }

  /** The entries of a list, which may also be written as one text with commas. A key without a value gives no list. */
  list<T>(key: string, parse: Parse<T>): T[] | undefined {
    const value = this.#valueOf(key);
    if (isSeq(value)) return value.items.map((item) => this.#read(key, this.#resolve(item), parse));
    return this.optional(key, (text, name) =>
      text.trim() === '' ? undefined : text.split(',').map((entry) => parse(entry, name)),
    );
  }

  required<T>(key: string, parse: Parse<T>): T {
    const value = this.optional(key, parse);
    if (value !== undefined) return value;
    const other = [...this.#entries.keys()].find((it) => !this.#asked.has(it) && isNear(it, key));
    if (other)
      throw this.error(
        other,
        `${this.#pathOf(other)} is not supported. The nearest valid key is ${key}, which is missing.`,
      );
    throw this.error(key, `${this.#pathOf(key)} is missing. Add it.`);
  }

  /** The keys that start with a prefix, without it. */
  keysUnder(prefix: string): string[] {
    return [...this.#entries.keys()]
      .filter((key) => key.startsWith(prefix))
      .map((key) => key.slice(prefix.length));
  }

  /** Takes the keys whose values are only there for others to refer to, as Docker Compose's `x-` keys are. */
  allowAnchors(): void {
    for (const [key, { value }] of this.#entries)
      if (key.startsWith('x-') || (isNode(value) && value.anchor)) this.#asked.add(key);
  }

  /** Deals with the keys that nothing has asked for. One without a verdict is refused. */
  settleOthers(verdicts: readonly KeyVerdict[] = []): void {
    for (const key of this.#entries.keys()) {
      if (this.#asked.has(key)) continue;
      const verdict = verdicts.find(({ keys }) =>
        keys.some((it) => (typeof it === 'string' ? it === key : it.test(key))),
      );
      // "password:secret", without its space, is read as one key.
      const path = this.#pathOf(key.replace(/[:=\s][^]*/, '...').slice(0, MAX_SHOWN_CHARS));
      if (verdict && 'notice' in verdict) this.notice(key, `${path} has no effect. ${verdict.notice}`);
      else
        throw this.error(
          key,
          `${path} is not supported. ${verdict?.remedy ?? this.#guess(key, verdicts)}`,
          'unsupported',
        );
    }
  }

  notice(key: string, message: string): void {
    this.origin.notices.push(`${this.placeOf(key)}: ${message}`);
  }

  error(key: string, message: string, kind: TailraceError['kind'] = 'config'): TailraceError {
    return new TailraceError(kind, `${this.placeOf(key)}: ${message}`);
  }

  /** The file and line of a key, or else of the block. */
  placeOf(key = ''): string {
    const offset = (this.#entries.get(key)?.key ?? this.node)?.range?.[0] ?? 0;
    return `${this.origin.file}:${this.origin.lines.linePos(offset).line}`;
  }

  #guess(key: string, verdicts: readonly KeyVerdict[]): string {
    const accepted = verdicts.flatMap((verdict) => ('notice' in verdict ? verdict.keys : []));
    const meant = nearest(key, [...this.#asked, ...accepted.filter((it) => typeof it === 'string')]);
    return `The nearest valid key is ${meant}. Check its spelling and its indentation, or remove it.`;
  }

  #read<T>(key: string, value: unknown, parse: Parse<T>): T {
    // Text that starts with & is read as an anchor on nothing.
    if (!isScalar(value) || (value.anchor && value.value === ''))
      throw this.error(
        key,
        `${this.#pathOf(key)} must be a single value. If it is one, put it in quotes.` +
          (isSeq(value) ? ' Where it takes several, part them with commas, without brackets or dashes.' : ''),
      );
    const text = String(value.value ?? '');
    if (lacksBraces(text))
      this.notice(
        key,
        `${this.#pathOf(key)} is taken as text. For a variable's value, write \${NAME}, with braces.`,
      );
    try {
      return parse(expand(text), this.#pathOf(key));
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

  /** A block's own keys win over those that it merges in, and earlier ones of those over later ones. */
  #collect(map: YAMLMap, seen: Set<YAMLMap>): void {
    if (seen.has(map)) return;
    seen.add(map);
    const nameOf = (key: unknown): string => (isScalar(key) ? String(key.value) : '?');
    for (const { key, value } of map.items)
      if (nameOf(key) !== MERGE_KEY && !this.#entries.has(nameOf(key)))
        this.#entries.set(nameOf(key), { key: key as Node, value });
    const merge = map.items.find(({ key }) => nameOf(key) === MERGE_KEY);
    if (!merge) return;
    const merged = this.#resolve(merge.value);
    for (const block of isSeq(merged) ? merged.items.map((item) => this.#resolve(item)) : [merged]) {
      if (isMap(block)) this.#collect(block, seen);
      else
        throw this.error(
          MERGE_KEY,
          `${MERGE_KEY} must be followed by *name, where &name marks an earlier block.`,
        );
    }
  }
}
