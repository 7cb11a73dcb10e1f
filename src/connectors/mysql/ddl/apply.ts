import type { TableName } from '../../../table/schema.ts';
import type { Derivation } from '../../../replication/contracts/table-event.ts';
import { namesPrimaryKey, noAlteration, readAlteration, type RowEffect } from './alter-syntax.ts';
import { alterTable } from './alter-table.ts';
import { createTable } from './create-table.ts';
import { alterDatabase, createDatabase, dropDatabase } from './database.ts';
import { Draft, unchanged } from './draft.ts';
import { type DdlOutcome, type Knowledge, type TableOutcome, UNKNOWN } from './outcome.ts';
import { whyRewritten } from './rewritten.ts';
import { type Session, SQL_MODE } from './session.ts';
import { Tokens } from './tokens.ts';

/** The first words of the statements that `applyDdl` has to see. */
export const DDL_VERBS = ['CREATE', 'ALTER', 'DROP', 'RENAME', 'TRUNCATE'];

/** Works out what a statement that the server has run did to the tracked tables. It changes nothing. */
export function applyDdl(sql: string, session: Session, known: Knowledge): DdlOutcome {
  const tokens = new Tokens(sql, whyRewritten(sql) ? asServerWrites(session) : session, known.ignoresCase);
  const verb = tokens.next().keyword;
  if (tokens.takeAny('DATABASE', 'SCHEMA')) {
    if (verb === 'CREATE') return createDatabase(tokens, known);
    if (verb === 'ALTER') return alterDatabase(tokens, known);
    if (verb === 'DROP') return dropDatabase(tokens, known);
  }

  const tables = applyToTables(verb, tokens, known);
  const derivations = derivationsOf(tokens.again());
  return { tables, ...(derivations.length > 0 && { derivations }) };
}

function asServerWrites(session: Session): Session {
  const sqlMode = session.sqlMode & ~SQL_MODE.noBackslashEscapes;
  return { ...session, sqlMode, clientCharset: 'utf8mb4', connectionCharset: 'utf8mb4' };
}

function applyToTables(verb: string, tokens: Tokens, known: Knowledge): TableOutcome[] {
  const affect = (name: TableName, rows: RowEffect): TableOutcome[] =>
    known.tracks(name) ? [{ name, ...unchanged(known.table(name), rows) }] : [];
  tokens.takeAny('UNIQUE', 'FULLTEXT', 'SPATIAL');
  const subject = tokens.takeAny('TABLE', 'TABLES', 'INDEX')?.replace('TABLES', 'TABLE');
  if (verb === 'TRUNCATE') return affect(tokens.table(), 'none');
  switch (`${verb} ${subject}`) {
    case 'CREATE TABLE':
      return create(tokens, known);
    case 'ALTER TABLE':
      return alter(tokens, known);
    case 'DROP TABLE':
      return drop(tokens, known);
    case 'RENAME TABLE':
      return rename(tokens, known);
    case 'CREATE INDEX':
      while (!tokens.atEnd && !tokens.take('ON')) tokens.next();
      return affect(tokens.table(), 'kept');
    case 'DROP INDEX':
      return dropIndex(tokens, known);
    default:
      return [];
  }
}

function create(tokens: Tokens, known: Knowledge): TableOutcome[] {
  const mayExist = tokens.take('IF', 'NOT', 'EXISTS');
  const name = tokens.table();
  if (!known.tracks(name)) return [];
  const before = known.table(name);
  // The statement is logged even when it does nothing.
  if (mayExist && before) return [{ name, ...unchanged(before, 'kept') }];
  const outcome = createTable(tokens, name, known);
  return [{ ...outcome, after: before === UNKNOWN ? UNKNOWN : outcome.after, isNew: true }];
}

function alter(tokens: Tokens, known: Knowledge): TableOutcome[] {
  const name = tokens.table();
  const draft = new Draft(known);
  if (known.tracks(name))
    draft.change(name, alterTable(known.table(name), readAlteration(tokens), tokens.session));
  const { newName, exchanged } = findOtherTables(tokens.again());
  if (exchanged && known.tracks(exchanged))
    draft.change(exchanged, unchanged(known.table(exchanged), 'changed'));
  if (newName) draft.rename(name, newName);
  return draft.outcomes();
}

function derivationsOf(tokens: Tokens): Derivation[] {
  const verb = tokens.next().keyword;
  if (!['CREATE', 'ALTER', 'RENAME'].includes(verb) || !tokens.takeAny('TABLE', 'TABLES')) return [];
  if (verb === 'RENAME') return readRenames(tokens);
  tokens.take('IF', 'NOT', 'EXISTS');
  const name = tokens.table();
  if (verb === 'CREATE')
    return tokens.take('LIKE') || tokens.take('(', 'LIKE') ? [{ from: tokens.table(), to: name }] : [];
  const { newName, exchanged } = findOtherTables(tokens);
  const exchanges = exchanged
    ? [
        { from: name, to: exchanged },
        { from: exchanged, to: name },
      ]
    : [];
  return newName ? [...exchanges, { from: name, to: newName }] : exchanges;
}

/** RENAME and WITH are reserved words, so this needs no grammar, and works on clauses that are not understood. */
function findOtherTables(tokens: Tokens): { newName?: TableName; exchanged?: TableName } {
  let newName, exchanged;
  while (!tokens.atEnd) {
    if (tokens.take('WITH', 'TABLE'))
      exchanged = tokens.atName || tokens.at('.') ? tokens.table() : undefined;
    else if (tokens.next().keyword === 'RENAME' && !tokens.at('COLUMN', 'INDEX', 'KEY')) {
      tokens.takeAny('TO', 'AS', '=');
      if (tokens.atName || tokens.at('.')) newName = tokens.table();
    }
  }
  return { newName, exchanged };
}

function drop(tokens: Tokens, known: Knowledge): TableOutcome[] {
  const draft = new Draft(known);
  tokens.take('IF', 'EXISTS');
  tokens.list(() => draft.drop(tokens.table()));
  tokens.takeAny('RESTRICT', 'CASCADE');
  tokens.expectEnd();
  return draft.outcomes();
}

function rename(tokens: Tokens, known: Knowledge): TableOutcome[] {
  const draft = new Draft(known);
  for (const { from, to } of readRenames(tokens)) draft.rename(from, to);
  tokens.expectEnd();
  return draft.outcomes();
}

function readRenames(tokens: Tokens): Derivation[] {
  return tokens.list(() => {
    const from = tokens.table();
    tokens.expect('TO');
    return { from, to: tokens.table() };
  });
}

function dropIndex(tokens: Tokens, known: Knowledge): TableOutcome[] {
  const alteration = { ...noAlteration(), dropsKey: namesPrimaryKey(tokens.name()) };
  tokens.expect('ON');
  const name = tokens.table();
  return known.tracks(name) ? [{ name, ...alterTable(known.table(name), alteration, tokens.session) }] : [];
}
