import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compile, type Compiled, type Value } from '../../../src/table/expression/compile.ts';
import { Decimal } from '../../../src/table/decimal.ts';
import { FUNCTIONS } from '../../../src/table/expression/functions/catalog.ts';
import { parseExpression, parseProjection } from '../../../src/table/expression/parsing/parse.ts';
import { scaled, seeded } from '../../support/scale.ts';
import { FAILURES, IN_BERLIN, IN_UTC } from './cases.ts';
import { failureOf, run, setUp, stored, TABLE } from './support.ts';

const { scope, row } = setUp({ zone: 'Europe/Berlin', departure() {}, warn() {} });
const many = (sample: number, full: number) => ({ ...seeded(), numRuns: scaled(sample, full) });
const BITS: Record<string, number> = { TINYINT: 8, SMALLINT: 16, INT: 32, DATE: 32, BIGINT: 64 };

function isOfType(value: Value, { type, nullable }: Compiled): boolean {
  if (value === null) return nullable;
  if (type.name in BITS)
    return (
      typeof value === (type.name === 'BIGINT' ? 'bigint' : 'number') &&
      !Object.is(value, -0) &&
      BigInt.asIntN(BITS[type.name], BigInt(value as number)) == value
    );
  if (type.name === 'DECIMAL')
    return value instanceof Decimal && value.scale === type.scale && value.digits <= type.precision;
  if (type.name === 'FLOAT') return Object.is(Math.fround(value as number), value);
  if (type.name === 'TIME')
    return Number.isInteger(value) && (value as number) >= 0 && (value as number) < 86_400_000;
  if (type.name === 'ARRAY<STRING>')
    return Array.isArray(value) && value.every((item) => item === null || typeof item === 'string');
  if (/BINARY/.test(type.name)) return Buffer.isBuffer(value);
  return (
    typeof value ===
    ({ BOOLEAN: 'boolean', DOUBLE: 'number' }[type.name as string] ??
      (/^TIMESTAMP/.test(type.name) ? 'bigint' : 'string'))
  );
}

/** Whether it compiled. What compiles gives a value of its type, or an error about the data. */
function check(text: string): boolean {
  let compiled: Compiled;
  if (failureOf(() => (compiled = compile(parseExpression(text), scope)))) return false;
  const failure = failureOf(() => {
    expect(isOfType(compiled.evaluate(row), compiled), text).toBe(true);
    stored(compiled, row);
  });
  expect(failure ?? 'data', text).toMatch(/^data/);
  return true;
}

const CORPUS = [...IN_UTC, ...IN_BERLIN, ...FAILURES].map(([text]) => text.match(/'[^']*'|\w+|\s+|[^]/g)!);
const token = fc.constantFrom(...new Set(CORPUS.flat()));

test('random text gives a result or a TailraceError', () => {
  const soup = fc.array(token).map((tokens) => tokens.join(' '));
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: 'binary' }), fc.string(), soup), (text) => {
      check(text);
      failureOf(() => parseProjection(text));
    }),
    many(500, 200_000),
  );
});

test('mutated text gives a result or a TailraceError', () => {
  const edit = fc.tuple(fc.nat(), fc.nat(1), fc.oneof(token, token, fc.string({ maxLength: 1 })));
  fc.assert(
    fc.property(
      fc.constantFrom(...CORPUS),
      fc.array(edit, { minLength: 1, maxLength: 2 }),
      (original, edits) => {
        const tokens = [...original];
        for (const [at, removed, added] of edits) tokens.splice(at % tokens.length, removed, added);
        check(tokens.join(''));
      },
    ),
    many(1000, 300_000),
  );
});

const LEAVES: Record<string, string[]> = {
  integer: [
    '0',
    '1',
    '-1',
    '3',
    'tiny',
    'small',
    'qty',
    'id',
    'huge',
    'no_int',
    '2147483647',
    '-2147483648',
    '-9223372036854775808',
  ],
  number: [
    'ratio',
    'weight',
    'price',
    '0.000',
    '-0.5',
    '1e308',
    "CAST('NaN' AS FLOAT)",
    '0.00000000000000000000001',
  ],
  text: [
    "''",
    'name',
    'emoji',
    'no_text',
    "'12.5'",
    "'(a)|e'",
    "'yyyy-MM-dd'",
    "'UTC'",
    "'DAY'",
    "'MONTH'",
    "'HOUR'",
    'key_time',
  ],
  boolean: ['flag', 'no_flag', 'FALSE'],
  bytes: ['raw', "X''"],
  array: ['tags', "ARRAY['x']"],
  datetime: [
    'day',
    'placed',
    'paid',
    'key_day',
    'zero_day',
    "DATE '0000-01-01'",
    'TO_TIMESTAMP_LTZ(-7999999999999999)',
  ],
  temporal: ['clock'],
};
const KINDS_IN: Record<string, string[]> = {
  number: ['number', 'integer'],
  bigint: ['integer'],
  temporal: ['temporal', 'datetime'],
};
const TYPES = [
  'BOOLEAN',
  'TINYINT',
  'INT',
  'BIGINT',
  'FLOAT',
  'DOUBLE',
  'DECIMAL(38, 20)',
  'DECIMAL(3, 1)',
  'STRING',
  'BYTES',
  'DATE',
  'TIME',
  'TIMESTAMP(6)',
  'TIMESTAMP_LTZ',
];
/** Each `<kind>` is a hole, and each `<any>` of one form is of one kind. */
const FORMS = [
  ...[...FUNCTIONS].flatMap(([name, forms]) =>
    forms.flatMap(({ signature }) =>
      [signature, signature.replace(/, \w+\?/g, '')].map(
        (kinds) => `${name}(${kinds.replace(/(\w+)\.\.\./, '$1, $1').replace(/(\w+)\??/g, '<$1>')})`,
      ),
    ),
  ),
  ...[...'+-*/%+-*/%'].map((operator) => `(<number> ${operator} <number>)`),
  ...['=', '<>', '<', 'IS DISTINCT FROM'].map((operator) => `(<any> ${operator} <any>)`),
  ...TYPES.flatMap((type) => [`CAST(<any> AS ${type})`, `TRY_CAST(<any> AS ${type})`]),
  ...[
    '(-<number>)',
    '(<boolean> OR NOT <boolean>)',
    '(<any> IN (<any>, <any>))',
    '(<any> BETWEEN <any> AND <any>)',
    '(<text> LIKE <text>)',
    '(<text> SIMILAR TO <text>)',
    '<array>[<integer>]',
  ],
  ...[
    'CASE <any> WHEN <any> THEN <number> ELSE <number> END',
    "(<temporal> - INTERVAL '13' MONTH)",
    "(<temporal> + INTERVAL '25' HOUR)",
  ],
].filter((form) => !form.startsWith('UUID'));

function kindOf({ type: { name } }: Compiled): string {
  const kinds = {
    integer: /INT$/,
    number: /FLOAT|DOUBLE|DECIMAL/,
    boolean: /BOOL/,
    bytes: /BINARY/,
    array: /ARRAY/,
    datetime: /DATE|STAMP/,
    temporal: /TIME/,
    text: /./,
  };
  return Object.entries(kinds).find(([, names]) => names.test(name))![0];
}

test('well-typed expressions give a value of their type or an error about the data', () => {
  let [tried, compiled] = [0, 0];
  fc.assert(
    fc.property(fc.infiniteStream(fc.noBias(fc.nat())), (numbers) => {
      const pick = <T>(items: T[]): T => items[numbers.next().value % items.length];
      // Each expression that compiles may be a part of the next ones.
      const built: Record<string, string[]> = {};
      for (let step = 0; step < 20; step++, tried++) {
        const any = pick(Object.keys(LEAVES));
        const text = pick(FORMS).replace(/<(\w+)>/g, (_, hole: string) => {
          const wanted = hole === 'any' ? any : hole;
          const kind = pick(KINDS_IN[wanted] ?? [wanted]);
          return pick(pick([LEAVES[kind], built[kind] ?? [...LEAVES[kind], 'NULL']]));
        });
        // Only IFNULL shows what the compiler believes about NULL.
        if (!check(text) || !check(`IFNULL(${text}, ${text})`)) continue;
        compiled++;
        (built[kindOf(compile(parseExpression(text), scope))] ??= []).push(text);
      }
    }),
    many(50, 10_000),
  );
  expect(compiled / tried).toBeGreaterThan(0.6);
});

const times = (count: number, part: (index: number) => string, between: string) =>
  Array.from({ length: count }, (_, index) => part(index)).join(between);

test('long flat expressions need no stack', () => {
  expect(run(times(5000, (n) => `qty = ${5006 - n}`, ' OR ')).value).toBe('true');
  expect(run(`id NOT IN (${times(5000, String, ',')})`).value).toBe('true');
  expect(run(times(5000, () => 'qty', ' + ')).value).toBe('35000');
  expect(run(times(5000, () => 'code', ' || ')).value).toHaveLength(15_000);
  expect(run(`CASE qty ${times(5000, (n) => `WHEN ${n} THEN ${-n}`, ' ')} END`).value).toBe('-7');
});

test.each([
  ['(', 'qty', ')'],
  ['ABS(', 'qty', ')'],
  ['NULLIF(', 'qty', ', 0)'],
  ["POSITION('' IN CAST(", 'qty', ' AS STRING))'],
  ['NOT ', 'flag', ''],
  ['- ', 'qty', ''],
  ['', 'qty', ' IS NULL'],
  ['CASE ', 'qty', ' WHEN 1, 7 THEN 7 END'],
])('%s%s%s nests deeply, and is refused beyond the limit', (open, middle, close) => {
  const nested = (depth: number) => open.repeat(depth) + middle + close.repeat(depth);
  expect(run(nested(200 / Math.max(1, close.split(')').length - 1) - 1)).value).not.toBeNull();
  expect(failureOf(() => run(nested(5000)))).toContain('nested more than 200 deep');
});

test.each([
  ['a long text', `'${'x'.repeat(1_000_000)}'`, 'the limit is 1000000'],
  ['a long word', 'é'.repeat(900_000) + '()', 'There is no function'],
  ['a long number', '9'.repeat(900_000), 'too long'],
  ['a long pattern', `name LIKE '${'a'.repeat(20_000)}'`, 'more than 10000 characters'],
  ['a deep pattern', `name LIKE '${'('.repeat(5000)}'`, 'more than 200 deep'],
  ['a huge product', times(1000, () => 'price', ' * '), 'beyond 1000 digits'],
  ['a huge exponent', "CAST(TRIM('1e999999999') AS BIGINT)", 'cannot make BIGINT'],
  ['REPEAT', 'REPEAT(name, 2000000000)', 'would give more than'],
  ['LPAD', "LPAD(name, id, 'x')", 'would give more than'],
  ['REPLACE', "REPLACE(REPEAT('a', 10000), 'a', REPEAT('b', 10000))", 'would give more than'],
  ['REGEXP_REPLACE', "REGEXP_REPLACE(REPEAT('a', 10000), '', REPEAT('b', 10000))", 'would give more than'],
])('%s meets a limit', (_, text, part) => {
  expect(failureOf(() => run(text))).toContain(part);
});

test('LIKE with ESCAPE does not try every way to match', () => {
  expect(run(`REPEAT('a', 2000) LIKE '${'%a'.repeat(100)}b' ESCAPE '!'`).value).toBe('false');
});

test.each(['constructor', '__proto__', 'toString', 'process'])('%s is a name like any other', (word) => {
  expect(run(`${word} + 1`, { table: { [word]: ['INT', 1] } }).value).toBe('2');
  for (const text of [
    `${word}()`,
    `\`${word}\`(1)`,
    `CAST(1 AS ${word})`,
    `EXTRACT(${word} FROM day)`,
    `name LIKE '\\p{${word}}'`,
  ])
    expect(failureOf(() => run(text))).toMatch(/^config|^unsupported/);
});

test('text that looks like code stays text', () => {
  const code = '"); throw 1; (`${process.exit()}` */ \\';
  expect(run(`'${code}' || name`, { table: { ...TABLE, name: ['STRING', code] } }).value).toBe(code + code);
});
