import { TailraceError, unsupported } from '../../../base/errors.ts';
import { show } from '../../../base/user-code.ts';
import { MAX_DEPTH } from '../limits.ts';
import {
  ANCHORS,
  ANY,
  caseless,
  CLASS_ESCAPES,
  CONTROL_ESCAPES,
  LINE_END,
  literal,
  propertyOf,
} from './java-symbols.ts';

export interface Regex {
  /** Has the global flag. */
  readonly pattern: RegExp;
  readonly groupCount: number;
  /** Groups that JavaScript may fill otherwise than Java, though the match is the same. */
  readonly unstableGroups: ReadonlySet<number>;
}

/** A translated part of a pattern. */
interface Part {
  readonly source: string;
  readonly mayBeEmpty: boolean;
}

const QUANTIFIER = /(?:[*+?]|\{(\d{1,9})(,\d{0,9})?\})([?+]?)/y;
const CODE_ESCAPE =
  /0([0-3][0-7]{2}|[0-7]{1,2})|x([\da-fA-F]{2})|x\{([\da-fA-F]{1,6})\}|u([\da-fA-F]{4})|c([^])/y;

/** Throws 'config' for what Java refuses too, and 'unsupported' for what JavaScript would match otherwise. */
export function javaRegex(text: string): Regex {
  return new Translator(text).translate();
}

class Translator {
  readonly #original: string;
  readonly #text: string;
  #at = 0;
  #depth = 0;
  /** Those of `i`, `m` and `s` that are on. They are spelt out, since JavaScript's hold for a whole pattern. */
  #flags = '';
  #groupCount = 0;
  readonly #names = new Map<string, number>();
  /** Groups that have taken part in the match by this point, whichever way it went. */
  readonly #certain = new Set<number>();
  readonly #unstable = new Set<number>();
  readonly #emptyGroups = new Set<number>();

  constructor(text: string) {
    this.#original = text;
    const quote = (plain: string): string =>
      [...plain].map((point) => `\\x{${point.codePointAt(0)!.toString(16)}}`).join('');
    this.#text = text.replace(/\\Q([^]*?)(?:\\E|$)|\\[^]/g, (all, plain?: string) =>
      plain === undefined ? all : quote(plain),
    );
  }

  translate(): Regex {
    const { source } = this.#alternatives();
    if (this.#at < this.#text.length) throw this.#invalid('a ) that closes nothing');
    try {
      const pattern = new RegExp(source, 'gu');
      // V8 finds that a pattern is too large only when it first runs.
      pattern.test('');
      return { pattern, groupCount: this.#groupCount, unstableGroups: this.#unstable };
    } catch {
      throw this.#refused('The size, or a property,', 'Shorten it, or name a category such as \\p{L}.');
    }
  }

  #alternatives(): Part {
    const before = this.#groupCount;
    const options = [this.#sequence()];
    while (this.#take(/\|/y)) {
      this.#doubtGroupsAfter(before);
      options.push(this.#sequence());
    }
    if (options.length > 1) this.#doubtGroupsAfter(before);
    return {
      source: options.map(({ source }) => source).join('|'),
      mayBeEmpty: options.some(({ mayBeEmpty }) => mayBeEmpty),
    };
  }

  #sequence(): Part {
    const parts: Part[] = [];
    while (!'|)'.includes(this.#text[this.#at] ?? ')')) {
      const flags = this.#take(/\(\?([a-zA-Z]*)(?:-([a-zA-Z]*))?\)/y);
      if (flags) this.#setFlags(flags);
      else parts.push(this.#quantified());
    }
    return {
      source: parts.map(({ source }) => source).join(''),
      mayBeEmpty: parts.every(({ mayBeEmpty }) => mayBeEmpty),
    };
  }

  #quantified(): Part {
    const before = this.#groupCount;
    const atom = this.#atom();
    const match = this.#take(QUANTIFIER);
    if (!match) return atom;
    const [text, from, to, mode] = match;
    const min = Number(from ?? text[0] === '+');
    const max =
      from === undefined
        ? text[0] === '?'
          ? 1
          : Infinity
        : to === undefined
          ? min
          : Number(to.slice(1) || Infinity);
    if (max < min) throw this.#invalid('a count that runs backwards');
    if (mode === '+') throw this.#refused('A possessive quantifier', 'Remove its second +.');
    // JavaScript rejects a round that matches nothing and forgets the groups of earlier rounds. Java does neither.
    if (max > 1 && atom.mayBeEmpty)
      throw this.#refused('Repeating what can match nothing', 'Write (a+)* or a* for (a*)*.');
    if (max > 1)
      for (const group of this.#groupsAfter(before)) if (!this.#certain.has(group)) this.#unstable.add(group);
    if (min === 0) this.#doubtGroupsAfter(before);
    const optional = mode ? `(?:|${atom.source})` : `(?:${atom.source}|)`;
    return {
      source: min === 0 && max === 1 ? optional : `(?:${atom.source})${text}`,
      mayBeEmpty: min === 0 || atom.mayBeEmpty,
    };
  }

  #atom(): Part {
    if (this.#take(/\(/y)) return this.#nested(() => this.#group());
    const anchor = this.#take(/[$^]|\\[AzZbB]/y)?.[0];
    if (anchor)
      return {
        source: ANCHORS.get(anchor + (this.#flags.includes('m') ? 'm' : '')) ?? ANCHORS.get(anchor)!,
        mayBeEmpty: true,
      };
    const reference = this.#take(/\\(?:([1-9])|k<(\w+)>)/y);
    if (reference)
      return this.#backReference(reference[1] ? Number(reference[1]) : this.#names.get(reference[2]!));
    if (this.#take(/[*+?{]/y)) throw this.#invalid('a *, +, ? or { with nothing to repeat');
    if (this.#take(/\./y))
      return { source: this.#flags.includes('s') ? ANY : `[^${LINE_END}]`, mayBeEmpty: false };
    const item = this.#item();
    return { source: typeof item === 'number' ? `[${this.#range(item, item)}]` : item, mayBeEmpty: false };
  }

  #group(): Part {
    const [outerFlags, before] = [this.#flags, this.#groupCount];
    const look = this.#take(/\?<?[=!]/y)?.[0];
    const flags = look ? null : this.#take(/\?([a-zA-Z]*)(?:-([a-zA-Z]*))?:/y);
    if (flags) this.#setFlags(flags);
    if (this.#take(/\?>/y)) throw this.#refused('An atomic group', 'Write (?: for (?>.');
    const number = look || flags ? undefined : ++this.#groupCount;
    const name = number && this.#take(/\?<([a-zA-Z][a-zA-Z\d]*)>/y)?.[1];
    if (name) this.#names.set(name, number);
    const { source, mayBeEmpty } = this.#alternatives();
    if (!this.#take(/\)/y)) throw this.#invalid('a ( that is never closed');
    this.#flags = outerFlags;
    if (number) this.#certain.add(number);
    if (number && mayBeEmpty) this.#emptyGroups.add(number);
    if (look) for (const group of this.#groupsAfter(before)) this.#unstable.add(group);
    return {
      source: `(${look ?? (flags ? '?:' : '')}${source})`,
      mayBeEmpty: mayBeEmpty || look !== undefined,
    };
  }

  #backReference(group: number | undefined): Part {
    const mayHaveTwoDigits = this.#groupCount > 9 && /\d/.test(this.#text[this.#at] ?? '');
    if (
      group &&
      this.#certain.has(group) &&
      !this.#unstable.has(group) &&
      !this.#flags.includes('i') &&
      !mayHaveTwoDigits
    )
      return { source: `(?:\\${group})`, mayBeEmpty: this.#emptyGroups.has(group) };
    throw this.#refused(
      'This back reference',
      'Refer to one of the first nine groups that always matches before it, and without (?i).',
    );
  }

  /** One character's code, or the source of a set of characters. */
  #item(): number | string {
    if (this.#take(/\[/y)) return this.#nested(() => this.#class());
    if (!this.#take(/\\/y)) return this.#take(/[^]/uy)![0].codePointAt(0)!;
    const pair = this.#take(/u(d[89ab][\da-f]{2})\\u(d[c-f][\da-f]{2})/iy);
    if (pair) return String.fromCharCode(parseInt(pair[1]!, 16), parseInt(pair[2]!, 16)).codePointAt(0)!;
    const [, octal, short, long, unit, control] = this.#take(CODE_ESCAPE) ?? [];
    const hex = short ?? long ?? unit;
    if (octal ?? hex) return octal ? parseInt(octal, 8) : parseInt(hex!, 16);
    if (control) return control.charCodeAt(0) ^ 64;
    const property = this.#take(/([pP])(?:\{([^}]*)\}|([A-Z]))/y);
    if (property) {
      const source = propertyOf(property[2] ?? property[3]!, this.#flags.includes('i'));
      if (!source)
        throw this.#refused(
          `\\${property[0]}`,
          'Name a category such as \\p{L}, a script such as \\p{IsHan}, or a range.',
        );
      return property[1] === 'p' ? `[${source}]` : `[^${source}]`;
    }
    const letter = this.#take(/[^]/uy)?.[0];
    if (!letter) throw this.#invalid('a \\ at its end');
    const set = CLASS_ESCAPES.get(letter.toLowerCase());
    if (set) return letter === letter.toLowerCase() ? `[${set}]` : `[^${set}]`;
    if (!/[a-z\d]/i.test(letter) || CONTROL_ESCAPES.has(letter))
      return CONTROL_ESCAPES.get(letter) ?? letter.codePointAt(0)!;
    throw 'GNRX'.includes(letter)
      ? this.#refused(`\\${letter}`, 'Spell out what it stands for.')
      : this.#invalid(`the unknown escape \\${letter}`);
  }

  /** JavaScript's classes neither nest nor intersect, so lookaheads do that. */
  #class(): string {
    const isNegated = this.#take(/\^/y) !== null;
    const unions = [this.#union(true)];
    while (this.#take(/&&/y)) unions.push(this.#union(false));
    this.#at++;
    const [only] = unions;
    if (unions.length === 1 && only!.length === 1 && /^\[(?!\^)/.test(only![0]!))
      return only![0]!.replace('[', isNegated ? '[^' : '[');
    const tests = unions.map((sets) => `(?=${sets.join('|')})`).join('');
    return `(?:${isNegated ? `(?!${tests})` : tests}${ANY})`;
  }

  #union(isFirst: boolean): string[] {
    let ranges = '';
    const sets: string[] = [];
    // A ] that comes first is a plain character.
    for (; isFirst || !this.#take(/(?=\]|&&)/y); isFirst = false) {
      if (this.#at === this.#text.length) throw this.#invalid('a [ that is never closed');
      if (this.#take(/&&/y)) break;
      const from = this.#item();
      if (typeof from === 'string') {
        if (/^\[(?!\^)/.test(from)) ranges += from.slice(1, -1);
        else sets.push(from);
        continue;
      }
      const to = this.#take(/-(?=[^[\]])/y) ? this.#item() : from;
      if (typeof to === 'string' || to < from)
        throw this.#invalid('a range that runs backwards or ends in a set');
      ranges += this.#range(from, to);
    }
    if (!ranges && sets.length === 0)
      throw this.#refused('&& with an empty side', 'Write \\& for a plain &.');
    return ranges ? [`[${ranges}]`, ...sets] : sets;
  }

  #range(from: number, to: number): string {
    if (to > 0x10ffff) throw this.#invalid('a code beyond Unicode');
    return `${literal(from)}-${literal(to)}${this.#flags.includes('i') ? caseless(from, to) : ''}`;
  }

  #setFlags([, on = '', off = '']: RegExpExecArray): void {
    if (/[^ims]/.test(on + off))
      throw this.#refused(
        'A flag other than i, m and s',
        'Remove it. For letters beyond ASCII, match the LOWER of the text.',
      );
    this.#flags = [...new Set(this.#flags + on)].filter((flag) => !off.includes(flag)).join('');
  }

  #groupsAfter(count: number): number[] {
    return Array.from({ length: this.#groupCount - count }, (_, index) => count + index + 1);
  }

  #doubtGroupsAfter(count: number): void {
    for (const group of this.#groupsAfter(count)) this.#certain.delete(group);
  }

  #nested<T>(read: () => T): T {
    if (++this.#depth > MAX_DEPTH) throw this.#refused(`Nesting more than ${MAX_DEPTH} deep`, 'Flatten it.');
    const result = read();
    this.#depth--;
    return result;
  }

  #take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#at;
    const match = pattern.exec(this.#text);
    if (match) this.#at = pattern.lastIndex;
    return match;
  }

  #invalid(problem: string): TailraceError {
    return new TailraceError(
      'config',
      `The regular expression ${show(this.#original)} has ${problem}. Mend it, or put \\ before a sign that is meant as text.`,
    );
  }

  #refused(what: string, remedy: string): TailraceError {
    return unsupported(`${what} in the regular expression ${show(this.#original)}`, remedy);
  }
}
