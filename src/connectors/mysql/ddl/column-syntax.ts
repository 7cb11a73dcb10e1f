import type { ColumnDefinition } from '../catalog/definition.ts';
import { type DeclaredType, readType } from './column-type.ts';
import type { Tokens } from './tokens.ts';
import { readMentions } from './zone-dependence.ts';

/** A column as it was written. */
export interface DeclaredColumn {
  name: string;
  type: DeclaredType;
  collation?: string;
  nullable: boolean;
  /** It has a default other than NULL. */
  hasDefault: boolean;
  filledBy?: ColumnDefinition['filledBy'];
  /** The names and words in its expression, if it is a VIRTUAL column. */
  mentions?: string[];
  isKey: boolean;
  comment?: string;
}

export function readColumn(tokens: Tokens): DeclaredColumn {
  const name = tokens.name();
  const serial = tokens.at('SERIAL');
  const type = readType(tokens);
  const nullable = type.kind !== 'timestamp' || tokens.session.explicitDefaultsForTimestamp;
  const column: DeclaredColumn = { name, type, nullable, hasDefault: false, isKey: false };
  if (serial) makeCounter(column);
  while (!tokens.atItemEnd && !tokens.at('FIRST', 'AFTER')) {
    if (!readAttribute(tokens, column) && !skipAttribute(tokens))
      throw tokens.unexpected('a column attribute');
  }
  return column;
}

function makeCounter(column: DeclaredColumn): void {
  column.filledBy = 'counter';
  column.nullable = false;
}

/** Where attributes disagree, the last one wins. */
function readAttribute(tokens: Tokens, column: DeclaredColumn): boolean {
  if (tokens.take('NULL')) column.nullable = true;
  else if (tokens.take('NOT', 'NULL')) column.nullable = false;
  else if (tokens.take('AUTO_INCREMENT') || tokens.take('SERIAL', 'DEFAULT', 'VALUE')) makeCounter(column);
  else if (tokens.take('PRIMARY', 'KEY') || tokens.take('KEY')) column.isKey = true;
  else if (tokens.take('COLLATE')) column.collation = tokens.charsetOrCollation();
  else if (tokens.take('COMMENT')) column.comment = tokens.next().text;
  else if (tokens.take('DEFAULT')) {
    column.hasDefault = !tokens.at('NULL');
    skipValue(tokens);
  } else if (tokens.take('GENERATED', 'ALWAYS', 'AS') || tokens.take('AS')) {
    column.filledBy = 'expression';
    const mentions = readMentions(tokens);
    if (!tokens.take('STORED')) column.mentions = mentions;
  } else return false;
  return true;
}

const LONE_WORDS = ['VIRTUAL', 'VISIBLE', 'INVISIBLE', 'ENFORCED'];
const WORDS_WITH_VALUE = ['COLUMN_FORMAT', 'STORAGE', 'SRID'];

/** Moves past an attribute that has no bearing on the definition. */
function skipAttribute(tokens: Tokens): boolean {
  if (tokens.takeAny(...WORDS_WITH_VALUE)) tokens.next();
  else if (tokens.takeAny('ENGINE_ATTRIBUTE', 'SECONDARY_ENGINE_ATTRIBUTE')) {
    tokens.take('=');
    tokens.next();
  } else if (tokens.take('ON', 'UPDATE')) skipValue(tokens);
  else if (tokens.take('UNIQUE')) tokens.take('KEY');
  else if (tokens.take('CHECK')) tokens.skipBrackets();
  else if (tokens.take('REFERENCES')) skipReference(tokens);
  else if (tokens.take('CONSTRAINT')) {
    if (!tokens.at('CHECK')) tokens.name();
  } else {
    const negated = tokens.take('NOT', 'ENFORCED') || tokens.take('NOT', 'SECONDARY');
    return negated || tokens.takeAny(...LONE_WORDS) !== undefined;
  }
  return true;
}

/** A literal, a call such as NOW(6), or an expression in brackets. */
function skipValue(tokens: Tokens): void {
  if (tokens.at('(')) return tokens.skipBrackets();
  tokens.takeAny('+', '-');
  if (tokens.atItemEnd) throw tokens.unexpected('a value');
  // The first token may be an introducer or DATE, and a string may come in several parts.
  tokens.next();
  while (['string', 'hex', 'bits'].includes(tokens.peek().kind)) tokens.next();
  if (tokens.at('(')) tokens.skipBrackets();
}

function skipReference(tokens: Tokens): void {
  tokens.table();
  if (tokens.at('(')) tokens.skipBrackets();
  if (tokens.take('MATCH')) tokens.next();
  while (tokens.take('ON', 'UPDATE') || tokens.take('ON', 'DELETE')) {
    tokens.takeAny('SET', 'NO');
    tokens.next();
  }
}
