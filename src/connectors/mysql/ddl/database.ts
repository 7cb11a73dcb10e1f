import { unlessUnsure } from './errors.ts';
import { chosenCollation, type Options, readOption } from './options.ts';
import type { DdlOutcome, Knowledge } from './outcome.ts';
import type { Tokens } from './tokens.ts';

// Each exported function reads its statement from after DATABASE or SCHEMA.

export function createDatabase(tokens: Tokens, known: Knowledge): DdlOutcome {
  const mayExist = tokens.take('IF', 'NOT', 'EXISTS');
  const name = tokens.stored(tokens.name());
  // The event looks the same whether or not the database was there.
  const collation = mayExist
    ? known.defaultCollation(name)
    : readCollation(tokens, tokens.session.serverCollation);
  return { tables: [], database: { name, collation } };
}

export function alterDatabase(tokens: Tokens, known: Knowledge): DdlOutcome {
  const name = tokens.stored(startsWithOption(tokens) ? tokens.session.database : tokens.name());
  return { tables: [], database: { name, collation: readCollation(tokens, known.defaultCollation(name)) } };
}

export function dropDatabase(tokens: Tokens, known: Knowledge): DdlOutcome {
  tokens.take('IF', 'EXISTS');
  const name = tokens.stored(tokens.name());
  return {
    tables: known.tablesIn(name).map((table) => ({ name: table, after: undefined, rows: 'none' })),
    database: { name, collation: undefined },
  };
}

function startsWithOption(tokens: Tokens): boolean {
  const reserved = ['DEFAULT', 'CHARACTER', 'CHAR', 'COLLATE', 'READ'];
  // These two can also be the name of a database, which an option then follows.
  if (tokens.at('CHARSET', 'ENCRYPTION'))
    return ![...reserved, 'CHARSET', 'ENCRYPTION'].includes(tokens.peek(1).keyword);
  return tokens.at(...reserved);
}

/** An option that is not understood changes no table, so it only makes the collation unknown. */
function readCollation(tokens: Tokens, otherwise: string | undefined): string | undefined {
  const options: Options = {};
  while (readOption(tokens, options));
  if (!tokens.atEnd) return undefined;
  return unlessUnsure(() => chosenCollation(options, tokens.session) ?? otherwise);
}
