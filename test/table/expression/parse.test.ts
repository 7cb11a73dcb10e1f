import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  bareName,
  namesIn,
  parseExpression,
  parseProjection,
} from '../../../src/table/expression/parsing/parse.ts';
import type { Expression } from '../../../src/table/expression/parsing/syntax.ts';
import { typeText } from '../../../src/table/types.ts';
import { seeded } from '../../support/scale.ts';
import { failureOf } from './support.ts';

test('a projection has stars, names and aliases', () => {
  const items = parseProjection(`\\*, id, TB.name, -- the key
    \`a \`\`b\`, 数量 AS n, year + 1 next, /* and */ 1 AS 'one', TB.*, *`);
  expect(
    items.map((item) => (item.kind === 'all' ? '*' : `${item.name}=${bareName(item.expression)}`)),
  ).toEqual(['*', 'id=id', 'name=name', 'a `b=a `b', 'n=数量', 'next=undefined', 'one=undefined', '*', '*']);
});

test.each([
  ['id, a + 1', 'At character 5, near "a + 1": this computed column has no name'],
  ['id,', 'At the end: expected a value'],
  ['a AS from', 'backticks'],
  ['a b c', 'expected a comma'],
])('the projection %s is refused', (text, part) => {
  expect(failureOf(() => parseProjection(text))).toContain(part);
});

test('the names of an expression leave out units, functions and the clock', () => {
  const text = 'CASE a WHEN b THEN TIMESTAMPADD(DAY, a, CURRENT_DATE) ELSE CAST(t.c + day AS DATE) END';
  expect(namesIn(parseExpression(text))).toEqual(['a', 'b', 'c', 'day']);
});

const place = { position: 0, excerpt: '' };
const BINARY = ['=', '<>', '<', '>=', 'IS DISTINCT FROM', 'LIKE', 'NOT SIMILAR TO'];
const PREFIX = ['NOT', '-', '+'];

const { tree } = fc.letrec<{ tree: Expression }>((tie) => {
  const node = (fields: object) =>
    fc.record(
      { ...fields, place: fc.constant(place) },
      { noNullPrototype: true },
    ) as fc.Arbitrary<Expression>;
  const is = fc.constantFrom;
  const some = <T>(item: fc.Arbitrary<T>, minLength: number, maxLength = 3) =>
    fc.array(item, { minLength, maxLength });
  const operator = (names: string[], min: number, max = min) =>
    node({ kind: is('operator'), name: is(...names), operands: some(tie('tree'), min, max) });
  return {
    tree: fc.oneof(
      { maxDepth: 4, depthSize: 'large' },
      fc.oneof(
        node({
          kind: is('name'),
          name: fc
            .string({ unit: fc.oneof(is('`', 'a'), fc.string({ unit: 'binary', maxLength: 1 })) })
            .filter(Boolean),
        }),
        node({ kind: is('text'), text: fc.string({ unit: is(..."'`\\a\n-/*😀") }) }),
        node({ kind: is('number'), text: is('0', '-12', '1.50', '.5', '2e-3') }),
        node({ kind: is('boolean'), value: fc.boolean() }),
        node({ kind: is('null') }),
        node({ kind: is('interval'), unit: is('months'), amount: fc.integer() }),
      ),
      operator(BINARY, 2),
      operator([...PREFIX, 'IS NULL', 'IS NOT TRUE'], 1),
      operator(['AND', 'OR', '||', 'IN', 'ARRAY'], 2, 3),
      operator(['BETWEEN'], 3),
      node({ kind: is('call'), name: is('F', 'LEFT', 'POSITION'), operands: some(tie('tree'), 0) }),
      ...[is('+', '-'), is('*', '/', '%')].map((operator) =>
        node({
          kind: is('arithmetic'),
          first: tie('tree'),
          steps: some(fc.record({ operator, operand: tie('tree') }), 1),
        }),
      ),
      node({
        kind: is('cast'),
        operand: tie('tree'),
        isTry: fc.boolean(),
        type: is({ name: 'INT' }, { name: 'TIMESTAMP_LTZ', precision: 3 }),
      }),
      node({
        kind: is('case'),
        subject: fc.option(tie('tree')),
        branches: some(fc.record({ when: some(tie('tree'), 1, 1), then: tie('tree') }), 1, 2),
        otherwise: tie('tree'),
      }),
    ),
  };
});

/** Higher binds tighter. */
function levelOf(node: Expression): number {
  if (node.kind === 'arithmetic') return '+-'.includes(node.steps[0].operator) ? 7 : 8;
  if (node.kind !== 'operator' || node.name === 'ARRAY') return 10;
  const levels = [/^OR$/, /^AND$/, /^NOT$/, /^IS|[=<>]/, /IN|LIKE|TO|BETWEEN/, /\|/];
  return levels.findIndex((names) => names.test(node.name)) + 1 || 9;
}

/** Has brackets only where precedence needs them. */
function print(node: Expression, above = 0): string {
  const level = levelOf(node);
  if (level <= above) return `(${print(node)})`;
  const list = (items: readonly Expression[], above = 0) =>
    items.map((item) => print(item, above)).join(', ');
  switch (node.kind) {
    case 'name':
      return `\`${node.name.replaceAll('`', '``')}\``;
    case 'text':
      return `'${node.text.replaceAll("'", "''")}'`;
    case 'number':
    case 'hex':
      return node.text;
    case 'null':
      return 'NULL';
    case 'boolean':
      return String(node.value);
    case 'interval':
      return `INTERVAL '${node.amount}' MONTH`;
    case 'call':
      return `${node.name}(${list(node.operands, node.name === 'POSITION' ? 5 : 0)})`;
    case 'cast':
      return `${node.isTry ? 'TRY_' : ''}CAST(${print(node.operand)} AS ${typeText(node.type)})`;
    case 'arithmetic':
      return (
        print(node.first, level) +
        node.steps.map(({ operator, operand }) => ` ${operator} ${print(operand, level)}`).join('')
      );
    case 'case': {
      const branches = node.branches.map(({ when, then }) => `WHEN ${list(when)} THEN ${print(then)}`);
      return `CASE ${node.subject ? print(node.subject) : ''} ${branches.join(' ')} ELSE ${print(node.otherwise)} END`;
    }
    case 'operator': {
      const { name, operands } = node;
      if (name === 'ARRAY') return `ARRAY[${list(operands)}]`;
      if (name === '-' && operands[0].kind === 'number') return `-(${list(operands)})`;
      const parts = operands.map((operand) => print(operand, level));
      if (name === 'IN') return `${parts[0]} IN (${list(operands.slice(1))})`;
      if (name === 'BETWEEN') return `${parts[0]} BETWEEN ${parts[1]} AND ${parts[2]}`;
      if (parts.length > 1) return parts.join(` ${name} `);
      return PREFIX.includes(name) ? `${name} ${parts[0]}` : `${parts[0]} ${name}`;
    }
  }
}

test('a tree that is printed parses to itself', () => {
  const plain = (node: Expression): unknown =>
    JSON.parse(JSON.stringify(node, (key, value) => (key === 'place' ? undefined : value)));
  fc.assert(
    fc.property(tree, (node) => void expect(plain(parseExpression(print(node)))).toEqual(plain(node))),
    seeded(150),
  );
});
