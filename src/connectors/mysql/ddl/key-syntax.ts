import type { Tokens } from './tokens.ts';

export interface DeclaredKeyPart {
  readonly name: string;
  readonly descending: boolean;
}

/** All are reserved, so none can be the bare name of a column. */
const CONSTRAINT_KINDS = ['PRIMARY', 'UNIQUE', 'FOREIGN', 'CHECK'];
const INDEX_KINDS = ['INDEX', 'KEY', 'FULLTEXT', 'SPATIAL'];

export function atConstraint(tokens: Tokens): boolean {
  return tokens.at('CONSTRAINT', ...CONSTRAINT_KINDS, ...INDEX_KINDS);
}

/** Reads an index or a constraint, and gives its parts if it is the primary key. */
export function readConstraint(tokens: Tokens): DeclaredKeyPart[] | undefined {
  if (tokens.take('CONSTRAINT') && !tokens.at(...CONSTRAINT_KINDS)) tokens.name();
  const isPrimary = tokens.take('PRIMARY', 'KEY');
  while (!tokens.at('(') && !tokens.atItemEnd) tokens.next();
  const parts = isPrimary ? tokens.bracketedList(() => readKeyPart(tokens)) : undefined;
  tokens.skipItem();
  return parts;
}

function readKeyPart(tokens: Tokens): DeclaredKeyPart {
  const name = tokens.name();
  if (tokens.at('(')) tokens.skipBrackets();
  return { name, descending: tokens.takeAny('ASC', 'DESC') === 'DESC' };
}
