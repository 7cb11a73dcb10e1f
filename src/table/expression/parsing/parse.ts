import { Parser } from './parser.ts';
import { childrenOf, errorAt, type Expression } from './syntax.ts';
import { Tokens } from './tokens.ts';

export type ProjectionItem =
  | { readonly kind: 'all' }
  | { readonly kind: 'column'; readonly name: string; readonly expression: Expression };

export function parseExpression(text: string): Expression {
  const tokens = new Tokens(text);
  const expression = new Parser(tokens).whole();
  if (tokens.peek().kind !== 'end') throw tokens.expected('an operator, or the end of the expression');
  return expression;
}

export function parseProjection(text: string): ProjectionItem[] {
  const tokens = new Tokens(text);
  const items: ProjectionItem[] = [];
  do items.push(readItem(tokens));
  while (tokens.take(','));
  if (tokens.peek().kind !== 'end') throw tokens.expected('a comma, or the end of the projection');
  return items;
}

/** The column names that it reads, each once. */
export function namesIn(expression: Expression): string[] {
  const names = new Set<string>();
  const visit = (node: Expression): void => {
    if (node.kind === 'name') names.add(node.name);
    childrenOf(node).forEach(visit);
  };
  visit(expression);
  return [...names];
}

/** The column's name, if the expression is nothing else. */
export function bareName(expression: Expression): string | undefined {
  return expression.kind === 'name' ? expression.name : undefined;
}

function readItem(tokens: Tokens): ProjectionItem {
  if (tokens.peek(1).key === '.' && tokens.peek(2).key === '*') {
    tokens.next();
    tokens.next();
  }
  if (tokens.takeOneOf(['*', '\\*'])) return { kind: 'all' };
  const { place } = tokens;
  const parser = new Parser(tokens);
  const expression = parser.whole();
  const name = parser.alias() ?? bareName(expression);
  if (name !== undefined) return { kind: 'column', name, expression };
  if (tokens.peek().kind !== 'end' && tokens.peek().key !== ',')
    throw tokens.expected('an operator, or AS and a name');
  throw errorAt(place, 'this computed column has no name. Add AS and a name after it.');
}
