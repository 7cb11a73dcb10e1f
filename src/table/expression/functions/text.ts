import { TailraceError } from '../../../base/errors.ts';
import type { Row } from '../compiled.ts';
import { checkLength } from '../limits.ts';
import { type Operand, partial, strict } from '../typing/operand.ts';
import { BOOLEAN, INT, STRING } from '../typing/type-rules.ts';
import { javaTrim, pointsOf } from '../values/java-text.ts';
import { type Build, type Builtin, type Call, define, giving } from './builtin.ts';

const LONE_SURROGATES = /\p{Cs}/gu;

export const TEXT_OPERATORS: Builtin[] = [define('||', 'text...', concatenated)];

export const TEXT: Builtin[] = [
  define('CONCAT', 'text...', concatenated),
  define('CONCAT_WS', 'text, text...', ([separator, ...parts], { name }) => ({
    type: STRING,
    nullable: separator!.nullable,
    evaluate: (row) => {
      const between = separator!.evaluate(row) as string | null;
      const texts = parts.map((part) => part.evaluate(row) as string | null).filter((text) => text !== null);
      return between === null ? null : joined(texts, between, name);
    },
  })),
  define(['CHAR_LENGTH', 'CHARACTER_LENGTH'], 'text', byUnits(giving(INT, (text: string) => text.length))),
  define(
    'UPPER',
    'text',
    giving(STRING, (text: string) => text.toUpperCase()),
  ),
  define(
    'LOWER',
    'text',
    giving(STRING, (text: string) => text.toLowerCase()),
  ),
  define('TRIM', 'text', giving(STRING, javaTrim)),
  define('TRIM', 'text, text, text', ([side, characters, text], { context }) => {
    if (side!.constant !== 'BOTH' || characters!.constant !== ' ')
      context.scope.departure(
        'As in Flink CDC, TRIM ignores LEADING, TRAILING and the characters, and removes white space from both ends. Use LTRIM, RTRIM or BTRIM.',
      );
    return strict(STRING, [text!], javaTrim);
  }),
  define(['LTRIM', 'RTRIM', 'BTRIM'], 'text, text?', (operands, { name }) =>
    strict(STRING, operands, (text: string, characters: string = ' ') => trimmed(text, characters, name)),
  ),
  define(['SUBSTR', 'SUBSTRING'], 'text, integer, integer?', byUnits(giving(STRING, substring))),
  define('OVERLAY', 'text, text, integer, integer?', byUnits(overlayText)),
  define(['POSITION', 'LOCATE'], 'text, text, integer?', giving(INT, position)),
  define(
    'INSTR',
    'text, text',
    giving(INT, (text: string, sought: string) => position(sought, text)),
  ),
  define(['LPAD', 'RPAD'], 'text, integer, text', byUnits(padded)),
  define(
    'REPLACE',
    'text, text, text',
    giving(STRING, (text: string, old: string, replacement: string) =>
      joined(old ? text.split(old) : ['', ...text, ''], replacement, 'REPLACE'),
    ),
  ),
  define(
    'REPEAT',
    'text, integer',
    giving(STRING, (text: string, count: number) => {
      checkLength(text.length * count, 'REPEAT');
      return text && text.repeat(Math.max(count, 0));
    }),
  ),
  define(
    'LEFT',
    'text, integer',
    giving(STRING, (text: string, count: number) => (count > 0 ? slicePoints(text, 0, count) : '')),
  ),
  define(
    'RIGHT',
    'text, integer',
    giving(STRING, (text: string, count: number) => (count > 0 ? slicePoints(text, -count) : '')),
  ),
  define(
    'STARTSWITH',
    'text, text',
    giving(BOOLEAN, (text: string, start: string) => text.startsWith(start)),
  ),
  define(
    'ENDSWITH',
    'text, text',
    giving(BOOLEAN, (text: string, end: string) => text.endsWith(end)),
  ),
];

/** What OVERLAY keeps on each side. Undefined if it starts outside the value. Flink CDC drops the rest for a length below 1. */
export function overlaid(
  size: number,
  start: number,
  length: number,
): { before: number; after: number } | undefined {
  return start < 1 || start > size
    ? undefined
    : { before: start - 1, after: length > 0 ? start - 1 + length : size };
}

/** For a function that Flink CDC lets count UTF-16 units. */
export function byUnits(build: Build): Build {
  return (operands, call) => {
    const { constant } = operands[0]!;
    if (constant === undefined || typeof pointsOf(String(constant)) !== 'string')
      call.context.scope.departure(
        `As in Flink CDC, ${call.name} counts an emoji, or another character above U+FFFF, as two. LEFT, RIGHT and POSITION count it as one.`,
      );
    return build(operands, call);
  };
}

function concatenated(operands: Operand[], { name, context }: Call): Operand {
  if (operands.some(({ nullable }) => nullable))
    context.scope.departure(
      `As in Flink CDC, ${name} puts the text "null" in place of a NULL, where SQL gives NULL. Use COALESCE(value, ''), or CONCAT_WS, which skips NULLs.`,
    );
  const evaluate = (row: Row): string =>
    joined(
      operands.map((part) => String(part.evaluate(row))),
      '',
      name,
    );
  return { type: STRING, nullable: false, evaluate };
}

function joined(parts: readonly string[], separator: string, name: string): string {
  checkLength(
    parts.reduce((sum, { length }) => sum + length, (parts.length - 1) * separator.length),
    name,
  );
  return parts.join(separator);
}

/** Java writes half of a character as a question mark. */
function mended(text: string): string {
  return text.replace(LONE_SURROGATES, '?');
}

function trimmed(text: string, characters: string, name: string): string {
  const points = pointsOf(text);
  let [start, end] = [0, points.length];
  if (name !== 'RTRIM') while (start < end && characters.includes(points[start]!)) start++;
  if (name !== 'LTRIM') while (start < end && characters.includes(points[end - 1]!)) end--;
  return slicePoints(text, start, end);
}

function substring(text: string, start: number, length: number = Infinity): string {
  if (length < 0)
    throw new TailraceError(
      'data',
      `SUBSTRING has the length ${length}. Give 0 or more, as with IF(length < 0, 0, length).`,
    );
  const from = start < 0 ? text.length + start : Math.max(start - 1, 0);
  return from < 0 ? '' : mended(text.slice(from, from + length));
}

function slicePoints(text: string, start: number, end?: number): string {
  const part = pointsOf(text).slice(start, end);
  return typeof part === 'string' ? part : part.join('');
}

function position(sought: string, text: string, from: number = 1): number {
  if (sought === '') return 1;
  const index = text.indexOf(sought, slicePoints(text, 0, Math.max(from - 1, 0)).length);
  return index < 0 ? 0 : pointsOf(text.slice(0, index)).length + 1;
}

function padded(operands: Operand[], { name }: Call): Operand {
  return partial(STRING, operands, (text: string, length: number, pad: string) => {
    if (length < 0 || pad === '') return null;
    checkLength(length, name);
    return mended((name === 'LPAD' ? text.padStart(length, pad) : text.padEnd(length, pad)).slice(0, length));
  });
}

function overlayText(operands: Operand[], { name, context }: Call): Operand {
  if (operands[3]?.constant === 0 || (operands[1]!.constant === '' && !operands[3]))
    context.scope.departure(
      'As in Flink CDC, OVERLAY of length 0 drops the rest of the text. Use LEFT, || and SUBSTR to insert text.',
    );
  return strict(
    STRING,
    operands,
    (text: string, part: string, start: number, length: number = part.length) => {
      const kept = overlaid(text.length, start, length);
      checkLength(text.length + part.length, name);
      return kept ? mended(text.slice(0, kept.before) + part + text.slice(kept.after)) : text;
    },
  );
}
