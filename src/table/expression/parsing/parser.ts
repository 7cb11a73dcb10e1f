import { MAX_DEPTH } from '../limits.ts';
import { readInterval } from './parse-interval.ts';
import { readOperands } from './parse-operands.ts';
import { readType } from './parse-type.ts';
import {
  type ArithmeticOperator,
  type Branch,
  childrenOf,
  errorAt,
  type Expression,
  type Place,
  type Syntax,
} from './syntax.ts';
import type { Tokens } from './tokens.ts';

/** Far fewer than SQL reserves, so that a column called `year` or `value` needs no backticks. */
const RESERVED = new Set(
  'AND AS BETWEEN CASE DISTINCT ELSE ESCAPE FALSE FOR FROM IN IS LIKE NOT NULL OR SELECT THEN TRUE WHEN WHERE'.split(
    ' ',
  ),
);
const CALLS_WITHOUT_BRACKETS = [
  'LOCALTIME',
  'LOCALTIMESTAMP',
  'CURRENT_TIME',
  'CURRENT_DATE',
  'CURRENT_TIMESTAMP',
];
const TOO_DEEP = `the expression is nested more than ${MAX_DEPTH} deep. Flatten it, as with one CASE of many WHENs.`;

/** Recursive descent, with one method for each level of precedence, loosest first. */
export class Parser {
  readonly #tokens: Tokens;
  #depth = 0;

  constructor(tokens: Tokens) {
    this.#tokens = tokens;
  }

  /** An expression that is part of no other. */
  whole(): Expression {
    const expression = this.expression();
    // Postfix operators deepen the tree without deepening the parser.
    let level: readonly Expression[] = [expression];
    for (let depth = 0; level.length > 0; depth++, level = level.flatMap(childrenOf))
      if (depth > MAX_DEPTH) throw errorAt(level[0]!.place, TOO_DEEP);
    return expression;
  }

  alias(): string | undefined {
    const tokens = this.#tokens;
    const isAnnounced = tokens.take('AS');
    const { kind, text } = tokens.peek();
    if (this.#isAtName() || (isAnnounced && kind === 'text' && text)) return tokens.next().text;
    if (isAnnounced) throw tokens.expected('a name. Put it in `backticks` if it is a word of SQL');
    return undefined;
  }

  expression(): Expression {
    return this.#joined('OR', () => this.#joined('AND', () => this.#negation()));
  }

  /** An expression without comparisons or logic, unless they are in brackets. */
  term(): Expression {
    const product = (): Expression =>
      this.#arithmetic(['*', '/', '%'], () => this.#nested(() => this.#signed()));
    return this.#joined('||', () => this.#arithmetic(['+', '-'], product));
  }

  /** One or more expressions with commas between them. */
  #list(): Expression[] {
    const items = [this.expression()];
    while (this.#tokens.take(',')) items.push(this.expression());
    return items;
  }

  #nested<T>(read: () => T): T {
    if (this.#depth++ > MAX_DEPTH) throw errorAt(this.#tokens.place, TOO_DEEP);
    const result = read();
    this.#depth--;
    return result;
  }

  #joined(name: string, read: () => Expression): Expression {
    const operands = [read()];
    while (this.#tokens.take(name)) operands.push(read());
    return operands.length === 1 ? operands[0]! : operator(name, operands);
  }

  #negation(): Expression {
    const { place } = this.#tokens;
    if (this.#tokens.take('NOT')) return operator('NOT', [this.#nested(() => this.#negation())], place);
    let left = this.#predicate();
    for (let wider; (wider = this.#comparison(left));) left = wider;
    return left;
  }

  #comparison(left: Expression): Expression | undefined {
    const tokens = this.#tokens;
    const symbol = tokens.takeOneOf(['=', '<>', '!=', '<', '<=', '>', '>=']);
    if (symbol) return operator(symbol === '!=' ? '<>' : symbol, [left, this.#predicate()]);
    if (!tokens.take('IS')) return undefined;
    const is = tokens.take('NOT') ? 'IS NOT' : 'IS';
    if (tokens.take('DISTINCT', 'FROM')) return operator(`${is} DISTINCT FROM`, [left, this.#predicate()]);
    const state = tokens.takeOneOf(['NULL', 'TRUE', 'FALSE', 'UNKNOWN']);
    if (!state) throw tokens.expected('NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM');
    return operator(`${is} ${state}`, [left]);
  }

  #predicate(): Expression {
    const tokens = this.#tokens;
    const left = this.term();
    const not = tokens.take('NOT') ? 'NOT ' : '';
    if (tokens.take('IN')) {
      tokens.expect('(');
      return operator(`${not}IN`, [left, ...this.#closed(this.#list(), ')')]);
    }
    if (tokens.take('BETWEEN')) {
      tokens.take('ASYMMETRIC');
      const low = this.term();
      tokens.expect('AND');
      return operator(`${not}BETWEEN`, [left, low, this.term()]);
    }
    const match = tokens.take('SIMILAR', 'TO') ? 'SIMILAR TO' : tokens.takeOneOf(['LIKE']);
    if (match)
      return operator(not + match, [left, this.term(), ...(tokens.take('ESCAPE') ? [this.term()] : [])]);
    if (not) throw tokens.expected('IN, BETWEEN, LIKE or SIMILAR TO');
    return left;
  }

  #arithmetic(operators: readonly ArithmeticOperator[], read: () => Expression): Expression {
    const first = read();
    const steps = [];
    for (let operator; (operator = this.#tokens.takeOneOf(operators));)
      steps.push({ operator, operand: read() });
    return steps.length === 0 ? first : { kind: 'arithmetic', first, steps, place: first.place };
  }

  #signed(): Expression {
    const tokens = this.#tokens;
    const { place } = tokens;
    const sign = tokens.takeOneOf(['-', '+']);
    // The sign is part of a number, or the least BIGINT could not be written.
    if (sign === '-' && tokens.peek().kind === 'number')
      return { kind: 'number', text: `-${tokens.next().text}`, place };
    if (sign) return operator(sign, [this.#nested(() => this.#signed())], place);
    let value: Expression = tokens.take('(') ? this.#bracketed(place) : { ...this.#atom(), place };
    while (tokens.take('[')) value = operator('[]', [value, this.#closed(this.expression(), ']')]);
    return value;
  }

  #bracketed(place: Place): Expression {
    const operands = this.#closed(this.#list(), ')');
    return operands.length === 1 ? operands[0]! : { kind: 'call', name: 'ROW', operands, place };
  }

  #atom(): Syntax {
    const tokens = this.#tokens;
    const { kind, key } = tokens.peek();
    if (kind === 'number' || kind === 'text' || kind === 'hex') return { kind, text: tokens.next().text };
    if (tokens.take('NULL')) return { kind: 'null' };
    if (tokens.takeOneOf(['TRUE', 'FALSE'])) return { kind: 'boolean', value: key === 'TRUE' };
    if (tokens.take('CASE')) return this.#case();
    if (tokens.take('CAST', '(') || tokens.take('TRY_CAST', '(')) {
      const operand = this.#closed(this.expression(), 'AS');
      return { kind: 'cast', operand, type: this.#closed(readType(tokens), ')'), isTry: key === 'TRY_CAST' };
    }
    if (tokens.take('ARRAY', '[') || tokens.take('MAP', '['))
      return { kind: 'operator', name: key, operands: this.#closed(this.#list(), ']') };
    if (!this.#isAtName())
      throw tokens.expected(
        kind === 'word' ? `a value. If ${key} is a column, put it in \`backticks\`` : 'a value',
      );
    return this.#named();
  }

  #named(): Syntax {
    const tokens = this.#tokens;
    const { key, text } = tokens.next();
    const following = tokens.peek();
    if (key === 'INTERVAL' && tokens.peek(['-', '+'].includes(following.key) ? 1 : 0).kind === 'text')
      return readInterval(tokens);
    if (key === 'INTERVAL' && following.kind === 'number') return readInterval(tokens);
    if ((key === 'DATE' || key === 'TIME' || key === 'TIMESTAMP') && following.kind === 'text') {
      const precision = Math.min(/\.(\d+)/.exec(following.text)?.[1]!.length ?? 0, 9);
      const type = key === 'DATE' ? ({ name: key } as const) : ({ name: key, precision } as const);
      return {
        kind: 'cast',
        operand: { place: tokens.place, kind: 'text', text: tokens.next().text },
        type,
        isTry: false,
      };
    }
    if (tokens.take('(')) {
      const name = text.toUpperCase();
      const operands = tokens.take(')') ? [] : this.#closed(readOperands(name, this, tokens), ')');
      return { kind: 'call', name, operands };
    }
    if (CALLS_WITHOUT_BRACKETS.includes(key)) return { kind: 'call', name: key, operands: [] };
    // Flink CDC drops whatever qualifies a name.
    let name = text;
    while (tokens.take('.')) {
      if (!this.#isAtName()) throw tokens.expected("a column's name");
      name = tokens.next().text;
    }
    return { kind: 'name', name };
  }

  #case(): Syntax {
    const tokens = this.#tokens;
    const subject = tokens.peek().key === 'WHEN' ? null : this.expression();
    const branches: Branch[] = [];
    tokens.expect('WHEN');
    do {
      const when = this.#closed(subject ? this.#list() : [this.expression()], 'THEN');
      branches.push({ when, then: this.expression() });
    } while (tokens.take('WHEN'));
    const otherwise: Expression = tokens.take('ELSE')
      ? this.expression()
      : { kind: 'null', place: tokens.place };
    return this.#closed({ kind: 'case', subject, branches, otherwise }, 'END');
  }

  #closed<T>(result: T, key: string): T {
    this.#tokens.expect(key);
    return result;
  }

  #isAtName(): boolean {
    const { kind, key, text } = this.#tokens.peek();
    return kind === 'quoted' ? text !== '' : kind === 'word' && !RESERVED.has(key);
  }
}

function operator(name: string, operands: Expression[], place: Place = operands[0]!.place): Expression {
  return { kind: 'operator', name, operands, place };
}
