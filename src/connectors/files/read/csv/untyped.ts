import { losesDigits } from '../../../../base/json.ts';
import { show } from '../../../../base/user-code.ts';
import type { ColumnFacts } from '../position.ts';
import { looksLikeCode, SAFE_DIGITS } from './numbers.ts';

// A column without a type is read as its cells suggest. These checks notice where that would change a value.

export const GIVE_TYPES = "Give files.read() columns or a schema with its type, or columns: 'string'.";

const KNOWN_FILLER =
  /^(?:n[./]?a\.?|k\.?a\.?|nan|nil|null|none|unknown|missing|tbd|-?inf|[-–—.?*]*|\\N|#[a-z\d/]+[!?]|#n\/a)$/i;
const MAX_FILLER_CHARS = 32;
const NAME_OF_VERSIONS = /(?:^| )(?:version|ver|release|revision|rev|build|section|chapter|clause)s?\d*$/;
const NAME_OF_CODES = /(?:^| )(?:code|id|sku|icd)s?\d*$/;

/** Notes a cell of text. Until a column has shown two different texts, the one may stand in for a missing number. */
export function noteText(facts: ColumnFacts, text: string): void {
  if (KNOWN_FILLER.test(text)) {
    facts.type = 'filler';
    facts.filler ??= text;
    return;
  }
  const { filler = '' } = facts;
  const isSecond = filler !== text && !KNOWN_FILLER.test(filler);
  const isText = isSecond || text.length > MAX_FILLER_CHARS || looksLikeCode(text);
  facts.type = isText ? 'string' : 'filler';
  facts.filler = isText ? undefined : text;
}

export function fillerAdvice(filler: string | undefined): string {
  return `If ${filler === undefined ? 'that text' : show(filler)} stands for null, give files.read() the option nullMarker${filler === undefined ? '' : `: ${show(filler)}`}.`;
}

export const isKnownFiller = (text: string): boolean => KNOWN_FILLER.test(text);

/** The numbers whose last zero counts in a column of this name. pandas writes the id 7 as 7.0 if another is missing. */
export function codePatternOf(column: string): RegExp | undefined {
  const words = column
    .replace(/(?<=[a-z])(?=[A-Z])|[\W_]+/g, ' ')
    .trim()
    .toLowerCase();
  return NAME_OF_VERSIONS.test(words) ? /0$/ : NAME_OF_CODES.test(words) ? /\d0$/ : undefined;
}

/**
 * Why a number would not keep the digits of its cell. Zeros at the end are padding, as in prices, unless the column
 * has shorter fractions too, as versions do. `plain` is the cell's `text` as JavaScript spells it.
 */
export function digitsFault(
  facts: ColumnFacts,
  text: string,
  plain: string,
  codePattern: RegExp | undefined,
): string | undefined {
  const hasExponent = plain.includes('e') || plain.includes('E');
  if ((hasExponent || plain.length > SAFE_DIGITS) && isRounded(plain))
    return `A number would round it to ${Number(plain)}. ${GIVE_TYPES}`;
  const point = plain.indexOf('.');
  if (point < 0 || hasExponent) return undefined;
  const count = plain.length - point - 1;
  const endsInZero = plain.endsWith('0');
  if (codePattern?.test(plain))
    return `As a number that is ${Number(plain)}, and the column's name suggests a code. ${GIVE_TYPES}`;
  const { shortest, padded } = facts;
  const rival =
    endsInZero && shortest && shortest.count < count ? shortest : padded && padded.count > count && padded;
  if (rival)
    return `The column also holds ${show(rival.text)}, so a zero at the end could count, as in a version, and a number would drop it. ${GIVE_TYPES}`;
  if (!shortest || count < shortest.count) facts.shortest = { count, text };
  if (endsInZero && (!padded || count > padded.count)) facts.padded = { count, text };
  return undefined;
}

/** A double that was printed with more digits than it needs, as by `%.17g`, is read back exactly. */
function isRounded(plain: string): boolean {
  if (!losesDigits(plain)) return false;
  const digitsOf = (text: string): string => text.replace(/e.*|\D/gi, '').replace(/^0+/, '');
  const digits = digitsOf(plain);
  return digits.length > 100 || digitsOf(Number(plain).toPrecision(digits.length)) !== digits;
}
