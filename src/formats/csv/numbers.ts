export type DecimalMark = '.' | ',';

/** Sign, whole part, its group separator, fraction, exponent. With a point, groups may be India's: 12,34,567. */
const SPELLINGS: Record<DecimalMark, RegExp> = {
  '.': /^([-+−]?)(\d*|[1-9]\d{0,2}([,'’ \u00a0\u202f])(?:\d{2,3}\3)*\d{3})(?:\.(\d*))?(e[-+]?\d+)?$/i,
  ',': /^([-+−]?)(\d*|[1-9]\d{0,2}([.'’ \u00a0\u202f])(?:\d{3}\3)*\d{3})(?:,(\d+))?(e[-+]?\d+)?$/i,
};

const FULL_WIDTH = /[＋-９]/g;

/** The number as JavaScript writes it, or undefined if the text is none with this mark. */
export function plainNumber(text: string, mark: DecimalMark): string | undefined {
  const narrow = text.replace(FULL_WIDTH, (wide) => wide.normalize('NFKC'));
  const [, sign, whole, separator, fraction, exponent = ''] = SPELLINGS[mark].exec(narrow) ?? [];
  if (!whole && !fraction) return undefined;
  const digits = separator ? whole!.replaceAll(separator, '') : whole || '0';
  return `${sign && sign !== '+' ? '-' : ''}${digits}${fraction ? `.${fraction}` : ''}${exponent}`;
}

const [ZERO, MINUS] = [0x30, 0x2d];
/** A double keeps any number of this many digits. */
export const SAFE_DIGITS = 15;

/** The commonest cell, read without a regular expression: a few digits, with no zero before them. */
export function smallInteger(text: string): number | undefined {
  const start = text.charCodeAt(0) === MINUS ? 1 : 0;
  const digits = text.length - start;
  if (digits === 0 || digits > SAFE_DIGITS || (digits > 1 && text.charCodeAt(start) === ZERO))
    return undefined;
  let value = 0;
  for (let at = start; at < text.length; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit < 0 || digit > 9) return undefined;
    value = value * 10 + digit;
  }
  return start === 0 ? value : -value;
}

/** Postcodes, phone numbers, short hashes and IP addresses, which would not survive as numbers. */
const CODE = /^(?:-?0\d|０[０-９]|\+|\d+e\d+$|\d+(?:\.\d+){3}$)/i;

export const looksLikeCode = (text: string): boolean => CODE.test(text);

export function looksLikeNumber(text: string): boolean {
  return !CODE.test(text) && (plainNumber(text, '.') ?? plainNumber(text, ',')) !== undefined;
}
