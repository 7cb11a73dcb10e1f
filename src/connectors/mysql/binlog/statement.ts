import type { TableName } from '../../../cdc/schema.ts';
import type { Cursor } from '../cursor.ts';
import { charsetOfCollation, type Charsets } from '../values/charsets.ts';

/** What a query event means to a reader of rows. */
export type Statement =
  | { readonly kind: 'begin' | 'commit' | 'rollback' | 'other' }
  | { readonly kind: 'savepoint' | 'rollback-to'; readonly name: string }
  | { readonly kind: 'xa-start' | 'xa-commit' | 'xa-rollback'; readonly xid: string }
  | { readonly kind: 'dml'; readonly verb: string }
  | ({ readonly kind: 'ddl'; readonly sql: string } & DdlEffect);

export interface DdlEffect {
  /** Tables whose columns, key or rows it changes, or whose name it takes away. */
  readonly changed: readonly TableName[];
  /** Names that it gives to a new table, unless one is there. */
  readonly created: readonly TableName[];
  /** Names that it gives to a table that may have rows. */
  readonly renamedTo: readonly TableName[];
  readonly droppedDatabase?: string;
}

const BEGIN = Buffer.from('BEGIN');
const NO_BACKSLASH_ESCAPES = 1n << 20n;
const ANSI_QUOTES = 1n << 2n;

export function readStatement(body: Cursor, charsets: Charsets): Statement {
  body.skip(8);
  const databaseBytes = body.u8();
  body.skip(2);
  const status = body.section(body.u16());
  const database = body.section(databaseBytes + 1);
  if (body.remaining === BEGIN.length && BEGIN.compare(body.bytes, body.at, body.end) === 0)
    return { kind: 'begin' };
  const { sqlMode, charset } = readSession(status);
  return classify(
    charsets.decode(body.slice(body.remaining), charset),
    database.text(databaseBytes),
    sqlMode,
  );
}

/** The settings that change how a statement reads. They come first, in a fixed order. */
function readSession(status: Cursor): { sqlMode: bigint; charset: string } {
  let sqlMode = 0n;
  while (status.remaining > 0) {
    const code = status.u8();
    if (code === 0 || code === 3) status.skip(4);
    else if (code === 1) sqlMode = status.u64();
    else if (code === 6) status.skip(status.u8());
    else if (code === 4) return { sqlMode, charset: charsetOfCollation(status.u16()) };
    else break;
  }
  return { sqlMode, charset: 'utf8mb4' };
}

interface Token {
  /** Upper case, and empty if it was quoted. */
  readonly word: string;
  readonly text: string;
}

function* tokenize(sql: string, sqlMode: bigint): Generator<Token> {
  // The server has blanked the version comments that it skipped, so the inside of the others was run.
  const lexeme = /(\s+|(?:--\s|#)[^\n]*|\/\*!\d*|\*\/|\/\*[^]*?\*\/)|[\w$\u0080-\uffff]+|[^]/y;
  for (let match; (match = lexeme.exec(sql));) {
    const [text, skipped] = match;
    if (skipped) continue;
    if (!'\'"`'.includes(text)) {
      yield { word: text.toUpperCase(), text };
      continue;
    }
    const isName = text === '`' || (text === '"' && (sqlMode & ANSI_QUOTES) !== 0n);
    const escapes = !isName && (sqlMode & NO_BACKSLASH_ESCAPES) === 0n;
    let end = lexeme.lastIndex;
    while (end < sql.length && (sql[end] !== text || sql[end + 1] === text)) {
      end += sql[end] === text || (escapes && sql[end] === '\\') ? 2 : 1;
    }
    yield { word: '', text: sql.slice(lexeme.lastIndex, end).replaceAll(text + text, text) };
    lexeme.lastIndex = end + 1;
  }
}

class Tokens {
  #at = 0;

  constructor(
    readonly all: readonly Token[],
    private readonly database: string,
  ) {}

  /** Moves past the next token if it is one of these words. */
  take(...words: string[]): boolean {
    const found = this.#at < this.all.length && words.includes(this.all[this.#at]!.word);
    if (found) this.#at++;
    return found;
  }

  skip(...words: string[]): this {
    while (this.take(...words));
    return this;
  }

  name(): string {
    return this.all[this.#at++]?.text ?? '';
  }

  table(): TableName {
    this.take('.');
    const first = this.name();
    return this.take('.')
      ? { database: first, table: this.name() }
      : { database: this.database, table: first };
  }

  /** The rest, cut at the commas outside brackets. */
  clauses(): Tokens[] {
    const clauses: Token[][] = [[]];
    let depth = 0;
    for (const token of this.all.slice(this.#at)) {
      depth += token.word === '(' ? 1 : token.word === ')' ? -1 : 0;
      // A clause on partitions comes last, and lists them with commas.
      if (depth === 0 && token.word === ',' && clauses.at(-1)![1]?.word !== 'PARTITION') clauses.push([]);
      else clauses.at(-1)!.push(token);
    }
    return clauses.map((clause) => new Tokens(clause, this.database));
  }
}

const DML_VERBS = ['INSERT', 'UPDATE', 'DELETE', 'REPLACE', 'LOAD', 'WITH', 'SELECT', 'DO', 'CALL', '('];
const OTHER: Statement = { kind: 'other' };

/** Tells which tables a statement touches. It does not work out their new definitions. */
export function classify(sql: string, database: string, sqlMode = 0n): Statement {
  const [first] = tokenize(sql, sqlMode);
  const verb = first?.word ?? '';
  if (DML_VERBS.includes(verb)) return { kind: 'dml', verb };
  const tokens = new Tokens([...tokenize(sql, sqlMode)], database).skip(verb);
  switch (verb) {
    case 'BEGIN':
      return { kind: 'begin' };
    case 'COMMIT':
      return { kind: 'commit' };
    case 'SAVEPOINT':
      return { kind: 'savepoint', name: tokens.name().toLowerCase() };
    case 'ROLLBACK':
      return tokens.take('TO')
        ? { kind: 'rollback-to', name: tokens.name().toLowerCase() }
        : { kind: 'rollback' };
    case 'XA': {
      // The server writes these itself, and always spells an id in the same way.
      const [, step, xid = ''] = /^XA (START|COMMIT|ROLLBACK) (.*)$/.exec(sql) ?? [];
      return step ? { kind: `xa-${step.toLowerCase() as 'start' | 'commit' | 'rollback'}`, xid } : OTHER;
    }
    default: {
      const effect = ddlEffect(verb, tokens);
      return effect ? { kind: 'ddl', sql, changed: [], created: [], renamedTo: [], ...effect } : OTHER;
    }
  }
}

function ddlEffect(verb: string, tokens: Tokens): Partial<DdlEffect> | undefined {
  const onTable = tokens.take('TABLE', 'TABLES');
  if (verb === 'TRUNCATE') return { changed: [tokens.table()] };
  if (verb === 'DROP' && !onTable) {
    if (tokens.take('DATABASE', 'SCHEMA')) return { droppedDatabase: tokens.skip('IF', 'EXISTS').name() };
    const dropsKey = tokens.take('INDEX') && tokens.name().toUpperCase() === 'PRIMARY' && tokens.take('ON');
    return dropsKey ? { changed: [tokens.table()] } : undefined;
  }
  if (!onTable) return undefined;
  tokens.skip('IF', 'NOT', 'EXISTS');
  switch (verb) {
    case 'CREATE':
      return { created: [tokens.table()] };
    case 'DROP':
      return { changed: tokens.clauses().map((clause) => clause.table()) };
    case 'RENAME': {
      const pairs = tokens.clauses().map((pair) => [pair.table(), pair.take('TO') && pair.table()] as const);
      return { changed: pairs.map(([from]) => from), renamedTo: pairs.map(([from, to]) => to || from) };
    }
    case 'ALTER':
      return alterEffect(tokens.table(), tokens.clauses());
    default:
      return undefined;
  }
}

/** Clauses that leave columns, key and rows as they are, unless they are also risky. */
const HARMLESS_CLAUSE = new RegExp(
  '^(?:(?:ADD|DROP|RENAME) (?:INDEX|KEY|UNIQUE|FULLTEXT|SPATIAL|FOREIGN|CHECK|CONSTRAINT)' +
    '|(?:ADD|ANALYZE|OPTIMIZE|REBUILD|REORGANIZE|COALESCE) PARTITION|ENGINE (?:= )?INNODB|STATS_\\w+' +
    '|ALTER|ALGORITHM|LOCK|COMMENT|AUTO_INCREMENT|DISABLE|ENABLE|FORCE|ROW_FORMAT|KEY_BLOCK_SIZE)(?: |$)|^;?$',
);
/** It touches the key, or redefines list partitions, which drops the rows of any value that it leaves out. */
const RISKY_CLAUSE = / PRIMARY(?: |$)|^REORGANIZE .* VALUES IN /;

function alterEffect(table: TableName, clauses: Tokens[]): Partial<DdlEffect> {
  const changed: TableName[] = [];
  const renamedTo: TableName[] = [];
  for (const clause of clauses) {
    // Quoted text counts for nothing, except as the name of the primary key's index.
    const words = clause.all
      .map(({ word, text }) => word || (text.toUpperCase() === 'PRIMARY' ? 'PRIMARY' : '?'))
      .join(' ');
    if (HARMLESS_CLAUSE.test(words) && !RISKY_CLAUSE.test(words)) continue;
    changed.push(table);
    if (clause.take('RENAME') && !clause.take('COLUMN')) renamedTo.push(clause.skip('TO', 'AS', '=').table());
    if (clause.take('EXCHANGE') && clause.take('PARTITION')) {
      clause.name();
      changed.push(clause.skip('WITH', 'TABLE').table());
    }
  }
  return { changed, renamedTo };
}
