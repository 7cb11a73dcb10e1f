import type { Expression } from './syntax.ts';
import type { Tokens } from './tokens.ts';

/** The part of the parser that is needed here. */
interface Reader {
  expression(): Expression;
  term(): Expression;
}

/** The words that may stand in place of each comma. */
const SEPARATORS = new Map([
  ['SUBSTRING', ['FROM', 'FOR']],
  ['SUBSTR', ['FROM', 'FOR']],
  ['OVERLAY', ['PLACING', 'FROM', 'FOR']],
  ['POSITION', ['IN', 'FROM']],
  ['EXTRACT', ['FROM']],
]);
const UNIT_COMES_FIRST = ['EXTRACT', 'TIMESTAMPADD', 'TIMESTAMPDIFF', 'TIMESTAMP_DIFF'];

/** What stands between the brackets of a call. A word such as DAY or LEADING becomes text. */
export function readOperands(name: string, reader: Reader, tokens: Tokens): Expression[] {
  if (name === 'TRIM') return readTrim(reader, tokens);
  const separators = SEPARATORS.get(name) ?? [];
  const startsWithUnit = UNIT_COMES_FIRST.includes(name) && tokens.peek().kind === 'word';
  const operands = [
    startsWithUnit ? readWord(tokens) : name === 'POSITION' ? reader.term() : reader.expression(),
  ];
  while (tokens.take(',') || tokens.take(separators[operands.length - 1] ?? ','))
    operands.push(reader.expression());
  return operands;
}

/** Gives the text alone, or the side, the characters and the text. */
function readTrim(reader: Reader, tokens: Tokens): Expression[] {
  const { place } = tokens;
  const side = ['BOTH', 'LEADING', 'TRAILING'].includes(tokens.peek().key) ? readWord(tokens) : undefined;
  const first: Expression =
    tokens.peek().key === 'FROM' ? { kind: 'text', text: ' ', place } : reader.expression();
  if (!side && tokens.peek().key !== 'FROM') return [first];
  tokens.expect('FROM');
  return [side ?? { kind: 'text', text: 'BOTH', place }, first, reader.expression()];
}

function readWord(tokens: Tokens): Expression {
  const { place } = tokens;
  return { kind: 'text', place, text: tokens.next().key };
}
