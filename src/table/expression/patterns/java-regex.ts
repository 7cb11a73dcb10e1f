import { rangeOf, readItem } from './java-characters.ts';
import { ANCHORS, ANY, LINE_END } from './java-symbols.ts';
import { RegexCursor } from './regex-cursor.ts';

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

/** Throws 'config' for what Java refuses too, and 'unsupported' for what JavaScript would match otherwise. */
export function javaRegex(text: string): Regex {
  return new Translator(text).translate();
}

class Translator {
  readonly #cursor: RegexCursor;
  #groupCount = 0;
  readonly #names = new Map<string, number>();
  /** Groups that have taken part in the match by this point, whichever way it went. */
  readonly #certain = new Set<number>();
  readonly #unstable = new Set<number>();
  readonly #emptyGroups = new Set<number>();

  constructor(text: string) {
    this.#cursor = new RegexCursor(text);
  }

  translate(): Regex {
    const { source } = this.#alternatives();
    if (!this.#cursor.isAtEnd) throw this.#cursor.invalid('a ) that closes nothing');
    try {
      return {
        pattern: new RegExp(source, 'gu'),
        groupCount: this.#groupCount,
        unstableGroups: this.#unstable,
      };
    } catch {
      throw this.#cursor.refused('The number of parts', 'Shorten it.');
    }
  }

  #alternatives(): Part {
    const before = this.#groupCount;
    const options = [this.#sequence()];
    while (this.#cursor.take(/\|/y)) {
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
    while (!'|)'.includes(this.#cursor.next ?? ')')) {
      const flags = this.#cursor.take(/\(\?([a-zA-Z]*)(?:-([a-zA-Z]*))?\)/y);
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
    const match = this.#cursor.take(QUANTIFIER);
    if (!match) return atom;
    const [text, , , mode] = match;
    const [min, max] = countsOf(match);
    if (max < min) throw this.#cursor.invalid('a count that runs backwards');
    if (mode === '+') throw this.#cursor.refused('A possessive quantifier', 'Remove its second +.');
    // JavaScript rejects a round that matches nothing and forgets the groups of earlier rounds. Java does neither.
    if (max > 1 && atom.mayBeEmpty)
      throw this.#cursor.refused('Repeating what can match nothing', 'Write (a+)* or a* for (a*)*.');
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
    if (this.#cursor.take(/\(/y)) return this.#cursor.nested(() => this.#group());
    const anchor = this.#cursor.take(/[$^]|\\[AzZbB]/y)?.[0];
    if (anchor)
      return {
        source: ANCHORS.get(anchor + (this.#cursor.flags.includes('m') ? 'm' : '')) ?? ANCHORS.get(anchor)!,
        mayBeEmpty: true,
      };
    const reference = this.#cursor.take(/\\(?:([1-9])|k<(\w+)>)/y);
    if (reference)
      return this.#backReference(reference[1] ? Number(reference[1]) : this.#names.get(reference[2]!));
    if (this.#cursor.take(/[*+?{]/y)) throw this.#cursor.invalid('a *, +, ? or { with nothing to repeat');
    if (this.#cursor.take(/\./y))
      return { source: this.#cursor.flags.includes('s') ? ANY : `[^${LINE_END}]`, mayBeEmpty: false };
    const item = readItem(this.#cursor);
    return {
      source: typeof item === 'number' ? `[${rangeOf(this.#cursor, item, item)}]` : item,
      mayBeEmpty: false,
    };
  }

  #group(): Part {
    const [outerFlags, before] = [this.#cursor.flags, this.#groupCount];
    const look = this.#cursor.take(/\?<?[=!]/y)?.[0];
    const flags = look ? null : this.#cursor.take(/\?([a-zA-Z]*)(?:-([a-zA-Z]*))?:/y);
    if (flags) this.#setFlags(flags);
    if (this.#cursor.take(/\?>/y)) throw this.#cursor.refused('An atomic group', 'Write (?: for (?>.');
    const number = look || flags ? undefined : ++this.#groupCount;
    const name = number && this.#cursor.take(/\?<([a-zA-Z][a-zA-Z\d]*)>/y)?.[1];
    if (name) this.#names.set(name, number);
    const { source, mayBeEmpty } = this.#alternatives();
    if (!this.#cursor.take(/\)/y)) throw this.#cursor.invalid('a ( that is never closed');
    this.#cursor.flags = outerFlags;
    if (number) this.#certain.add(number);
    if (number && mayBeEmpty) this.#emptyGroups.add(number);
    if (look) for (const group of this.#groupsAfter(before)) this.#unstable.add(group);
    return {
      source: `(${look ?? (flags ? '?:' : '')}${source})`,
      mayBeEmpty: mayBeEmpty || look !== undefined,
    };
  }

  #backReference(group: number | undefined): Part {
    const mayHaveTwoDigits = this.#groupCount > 9 && /\d/.test(this.#cursor.next ?? '');
    if (
      group &&
      this.#certain.has(group) &&
      !this.#unstable.has(group) &&
      !this.#cursor.flags.includes('i') &&
      !mayHaveTwoDigits
    )
      return { source: `(?:\\${group})`, mayBeEmpty: this.#emptyGroups.has(group) };
    throw this.#cursor.refused(
      'This back reference',
      'Refer to one of the first nine groups that always matches before it, and without (?i).',
    );
  }

  #setFlags([, on = '', off = '']: RegExpExecArray): void {
    if (/[^ims]/.test(on + off))
      throw this.#cursor.refused(
        'A flag other than i, m and s',
        'Remove it. For letters beyond ASCII, match the LOWER of the text.',
      );
    this.#cursor.flags = [...new Set(this.#cursor.flags + on)].filter((flag) => !off.includes(flag)).join('');
  }

  #groupsAfter(count: number): number[] {
    return Array.from({ length: this.#groupCount - count }, (_, index) => count + index + 1);
  }

  #doubtGroupsAfter(count: number): void {
    for (const group of this.#groupsAfter(count)) this.#certain.delete(group);
  }
}

/** The least and the most rounds of a match of `QUANTIFIER`. */
function countsOf([text, from, to]: RegExpExecArray): [min: number, max: number] {
  if (from === undefined) return [text[0] === '+' ? 1 : 0, text[0] === '?' ? 1 : Infinity];
  return [Number(from), to === undefined ? Number(from) : Number(to.slice(1) || Infinity)];
}
