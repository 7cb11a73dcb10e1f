import type { TableName } from '../../../table/schema.ts';
import type { ColumnDefinition, TableDefinition } from '../catalog/definition.ts';
import { unloggedEngine } from '../catalog/engines.ts';
import { limitColumns, withKey } from './column-names.ts';
import { type DeclaredColumn, readColumn } from './column-syntax.ts';
import { storedComment } from './comment.ts';
import { defineColumn } from './define-column.ts';
import { sure, unlessUnsure, Unsure } from './errors.ts';
import { atConstraint, type DeclaredKeyPart, readConstraint } from './key-syntax.ts';
import { chosenCollation, type Options, readOption } from './options.ts';
import { type Knowledge, type TableOutcome, UNKNOWN } from './outcome.ts';
import { whyRewritten } from './rewritten.ts';
import { hasMode } from './session.ts';
import type { Tokens } from './tokens.ts';
import { dependsOnZone } from './zone-dependence.ts';

interface DeclaredTable {
  readonly columns: DeclaredColumn[];
  key: DeclaredKeyPart[];
  readonly options: Options;
  /** A query adds columns and rows. Only statement logging leaves one in the binlog. */
  hasQuery: boolean;
}

const QUERY_WORDS = ['SELECT', 'WITH', 'TABLE', 'VALUES'];

/** Reads a CREATE TABLE from after the name of a table that it does create. */
export function createTable(tokens: Tokens, name: TableName, known: Knowledge): TableOutcome {
  if (tokens.take('LIKE') || tokens.take('(', 'LIKE')) {
    const source = tokens.table();
    const model = known.tracks(source) ? known.table(source) : undefined;
    return { name, after: typeof model === 'object' ? { ...model, ...name } : UNKNOWN, rows: 'none' };
  }
  const table = readTable(tokens);
  if (table.hasQuery) return { name, after: UNKNOWN, rows: 'changed' };
  return {
    name,
    after: unlessUnsure(() => defineTable(name, table, tokens, known)) ?? UNKNOWN,
    rows: unloggedEngine(table.options.engine) ? 'changed' : 'none',
  };
}

function readTable(tokens: Tokens): DeclaredTable {
  const table: DeclaredTable = { columns: [], key: [], options: {}, hasQuery: false };
  if (tokens.at('(') && !['(', ...QUERY_WORDS].includes(tokens.peek(1).keyword))
    tokens.bracketedList(() => readElement(tokens, table));
  while (readOption(tokens, table.options) || tokens.take('START', 'TRANSACTION')) tokens.take(',');
  if (!tokens.at('PARTITION', 'IGNORE', 'REPLACE', 'AS', '(', ...QUERY_WORDS)) tokens.expectEnd();
  // VALUES also occurs in the brackets of a partitioning, where it starts no query.
  while (!tokens.atEnd && !table.hasQuery) {
    while (tokens.at('(') && tokens.peek(1).keyword === '(') tokens.next();
    table.hasQuery = QUERY_WORDS.includes(tokens.peek(tokens.at('(') ? 1 : 0).keyword);
    tokens.skip();
  }
  return table;
}

function readElement(tokens: Tokens, table: DeclaredTable): void {
  if (atConstraint(tokens)) {
    table.key = readConstraint(tokens) ?? table.key;
    return;
  }
  const column = readColumn(tokens);
  limitColumns(table.columns.push(column));
  if (column.isKey) table.key = [{ name: column.name, descending: false }];
}

function defineTable(
  name: TableName,
  table: DeclaredTable,
  { sql, session }: Tokens,
  known: Knowledge,
): TableDefinition {
  const rewritten = whyRewritten(sql);
  // In both cases the server leaves out the table's character set.
  if (rewritten === 'like-temporary' || (rewritten && hasMode(session, 'ansi'))) throw new Unsure();
  const collation = chosenCollation(table.options, session) ?? sure(known.defaultCollation(name.database));
  const context = { session, tableCollation: collation, converting: false };
  const columns = table.columns.map((column) => defineColumn(column, context));
  if (rewritten && columns.some(mayHaveLostLabel)) throw new Unsure();
  // Only the server can tell whether it has put another engine in its place, or how it spells an expression.
  const needsExpression = ({ mentions }: DeclaredColumn, index: number): boolean =>
    mentions !== undefined && dependsOnZone(columns[index]!, mentions, columns);
  if (unloggedEngine(table.options.engine) || table.columns.some(needsExpression)) throw new Unsure();
  const comment = storedComment(table.options.comment ?? '', 'table', session);
  return { ...name, ...withKey(columns, table.key), collation, comment };
}

/** The server writes labels in utf8mb3, so an emoji comes out as a question mark. */
function mayHaveLostLabel({ members }: ColumnDefinition): boolean {
  return members.some((label) => label?.includes('?'));
}
