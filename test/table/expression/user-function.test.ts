import { expect, test } from 'vitest';
import { loadFunction, type UserFunction } from '../../../src/table/expression/user-function.ts';
import { failureOf, run, TABLE } from './support.ts';

const call = (text: string, definition: UserFunction, name = 'f') =>
  run(text, { functions: new Map([[name.toUpperCase(), loadFunction(name, definition)]]) });

test.each(Object.entries(TABLE))(
  'a function gets the value of %s and can give it back',
  (name, [type, value]) => {
    const seen: unknown[] = [];
    const returns = type.replace(' NOT NULL', '');
    const echoed = call(`CAST(f(${name}) AS STRING)`, {
      returns,
      eval: (given: unknown) => (seen.push(given), given),
    });
    expect(seen).toEqual([value]);
    expect(echoed.value).toBe(run(`CAST(${name} AS STRING)`).value);
  },
);

test('a function wins over a built-in one, is called as a method, and may be volatile', () => {
  const counter = {
    returns: 'BIGINT',
    deterministic: false,
    count: 0,
    eval() {
      return ++this.count;
    },
  };
  expect(call('NULLIF(Upper(), 0)', counter, 'upper')).toMatchObject({
    type: 'BIGINT',
    value: '1',
    isVolatile: true,
  });
  expect(call('f()', { returns: 'VARCHAR(2)', eval: () => undefined })).toMatchObject({
    type: 'STRING',
    value: null,
    isVolatile: false,
  });
});

test('a function cannot change the row', () => {
  expect(
    call('f(raw) || TO_BASE64(raw)', { returns: 'STRING', eval: (bytes: Buffer) => (bytes.fill(0), '') })
      .value,
  ).toBe('aGVsbG8=');
});

test('arguments are checked against the parameters and widened to them', () => {
  const parameters = ['BIGINT', 'DECIMAL(10, 2)', 'TINYINT', 'TIMESTAMP', 'DOUBLE'];
  const definition = {
    returns: 'STRING',
    parameters,
    eval: (...values: unknown[]) => values.map((value) => `${typeof value} ${value}`).join(),
  };
  expect(call('f(qty, 1, 2, key_day, NULL)', definition).value).toBe(
    'bigint 7,string 1.00,number 2,string 2024-02-29T00:00:00,object null',
  );
  for (const text of ['f(qty)', 'f(name, 1, 2, day, 1)', 'f(qty, 1, 200, day, 1)'])
    expect(failureOf(() => call(text, definition))).toContain(
      'f takes (BIGINT, DECIMAL(10, 2), TINYINT, TIMESTAMP(0), DOUBLE)',
    );
});

test.each([
  ['INT', 1.5],
  ['TINYINT', 128],
  ['BIGINT', 2 ** 60],
  ['DOUBLE', '1'],
  ['DECIMAL(4, 2)', 1.5],
  ['DECIMAL(4, 2)', '1.005'],
  ['DECIMAL(4, 2)', '100'],
  ['STRING', 1],
  ['STRING', '\ud800'],
  ['BOOLEAN', 0],
  ['BYTES', 'a'],
  ['DATE', '2023-02-29'],
  ['TIMESTAMP(0)', '2024-01-01T00:00:00.5'],
  ['TIMESTAMP(3)', new Date(0)],
  ['TIMESTAMP_LTZ(3)', '2024-01-01T00:00:00'],
  ['ARRAY<STRING>', [1]],
])('%s does not take %o', (returns, result) => {
  expect(failureOf(() => call('f()', { returns, eval: () => result }))).toMatch(
    /^data: The function f returned .* Return /,
  );
});

test('a promise and a throw are errors that name the function', () => {
  const rejecting = { returns: 'INT', eval: () => Promise.reject(new Error('late')) };
  expect(failureOf(() => call('f()', rejecting))).toContain('config: The function f returned a promise');
  const throwing = { returns: 'INT', eval: () => JSON.parse('{') };
  expect(failureOf(() => call('TRY_CAST(f() AS INT)', throwing))).toMatch(/^user: The function f: .*JSON/);
});

test.each([
  [undefined, 'Export an object'],
  [() => 1, 'Export an object'],
  [{ returns: 'INT' }, 'has no method eval'],
  [{ eval() {} }, 'has undefined in returns'],
  [{ eval() {}, returns: 'NUMBER' }, 'expected a type'],
  [{ eval() {}, returns: 'MAP<INT, INT>' }, 'not supported'],
  [{ eval() {}, returns: 'INT', parameters: 'INT' }, 'a list of SQL types'],
  [{ eval() {}, returns: 'INT', open: 1 }, 'Make that a method'],
  [{ eval() {}, returns: 'INT', deterministic: 'no' }, 'Give true or false'],
])('%o is no function', (exported, part) => {
  expect(failureOf(() => loadFunction('f', exported))).toContain(part);
});
