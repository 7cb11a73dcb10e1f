import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decimalText } from '../../../src/table/value-text.ts';
import { scaled, seeded } from '../../support/scale.ts';
import { describeWithMySql } from '../../support/pipeline.ts';
import { failureOf, run, type Table } from './support.ts';

const operator = fc.constantFrom(...'+-*/%');
const abs = (value: bigint) => (value < 0n ? -value : value);

const integer = fc.constantFrom(['INT', 31n] as const, ['BIGINT', 63n] as const).chain(([type, bits]) =>
  fc.record({
    type: fc.constant(type),
    value: fc.oneof(
      fc.bigInt(-(2n ** bits), 2n ** bits - 1n),
      fc.bigInt(-70_000n, 70_000n),
      fc.bigInt(-1n, 1n),
    ),
  }),
);

const decimal = (maxDigits: number) =>
  fc.integer({ min: 1, max: maxDigits }).chain((precision) =>
    fc
      .record({
        scale: fc.nat(precision),
        unscaled: fc.bigInt(1n - 10n ** BigInt(precision), 10n ** BigInt(precision) - 1n),
      })
      .map(({ scale, unscaled }) => ({
        column: [`DECIMAL(${precision}, ${scale})`, decimalText(unscaled, scale)] as const,
        top: unscaled,
        bottom: 10n ** BigInt(scale),
      })),
  );

test('integer arithmetic is exact or an error', () => {
  fc.assert(
    fc.property(integer, operator, integer, (a, operator, b) => {
      const work = () => run(`a ${operator} b`, { table: { a: [a.type, a.value], b: [b.type, b.value] } });
      const [x, y] = [a.value, b.value];
      if (y === 0n && '/%'.includes(operator))
        return void expect(failureOf(work)).toContain('Division by zero');
      const exact = { '+': x + y, '-': x - y, '*': x * y, '/': x / (y || 1n), '%': x % (y || 1n) }[operator]!;
      const limit = a.type === 'INT' && b.type === 'INT' ? 2n ** 31n : 2n ** 63n;
      if (exact >= -limit && exact < limit) expect(work().value).toBe(String(exact));
      else expect(failureOf(work)).toContain('does not fit');
    }),
    seeded(300),
  );
});

test('decimal arithmetic and comparison agree with fractions', () => {
  fc.assert(
    fc.property(
      decimal(38),
      operator,
      decimal(38),
      fc.constantFrom(19, 38),
      (a, operator, b, maxDecimalDigits) => {
        const settings = { table: { a: a.column, b: b.column }, maxDecimalDigits };
        const [x, y, unit] = [a.top * b.bottom, b.top * a.bottom, a.bottom * b.bottom];
        expect(run('IF(a < b, -1, IF(a = b, 0, 1))', settings).value).toBe(String(Math.sign(Number(x - y))));
        fc.pre(y !== 0n);
        const [top, bottom] = {
          '+': [x + y, unit],
          '-': [x - y, unit],
          '*': [a.top * b.top, unit],
          '/': [(x * a.bottom) / y, a.bottom],
          '%': [x % y, unit],
        }[operator]!;
        const { type } = run(`a ${operator} b`, {
          ...settings,
          table: { a: [a.column[0], null], b: b.column },
        });
        const [precision, scale] = type.match(/\d+/g)!.map(Number);
        const size = (2n * abs(top) * 10n ** BigInt(scale) + bottom) / (2n * bottom);
        const work = () => run(`a ${operator} b`, settings);
        if (String(size).length > precision) expect(failureOf(work)).toContain('does not fit');
        else expect(work().value).toBe(decimalText(top < 0n ? -size : size, scale));
      },
    ),
    seeded(300),
  );
});

// The server takes seconds to start.
if (scaled(0, 1))
  describeWithMySql('where Flink CDC keeps to SQL', (server) => {
    test('numbers, text and dates agree with MySQL', async () => {
      const expressions = [
        ...[
          'a + b',
          'a - n',
          'a * b',
          'a % NULLIF(b, 0)',
          'ROUND(a, -1)',
          'CEIL(a)',
          'FLOOR(a)',
          'ABS(a)',
          'IF(a < b, 1, 0)',
        ],
        ...[
          'LEFT(s, n)',
          'RIGHT(s, n)',
          'SUBSTR(s, NULLIF(n, 0), 2)',
          "LPAD(s, n, 'xy')",
          "RPAD(s, n, 'xy')",
          'REPEAT(s, n)',
        ],
        ...[
          "REPLACE(s, 'a', t)",
          "LOCATE('b', s)",
          "INSTR(s, 'é')",
          'LTRIM(s)',
          'RTRIM(s)',
          'UPPER(s)',
          'CHAR_LENGTH(s)',
          'TO_BASE64(s)',
        ],
        ...[
          "CONCAT_WS('-', s, NULL, t)",
          "IF(s LIKE t ESCAPE '!', 1, 0)",
          'DAYOFWEEK(d)',
          'DAYOFYEAR(d)',
          'QUARTER(d)',
        ],
        ...["d + INTERVAL '13' MONTH", 'TIMESTAMPADD(DAY, n, d)', "TIMESTAMPDIFF(DAY, d, DATE '2000-01-01')"],
      ];
      const text = fc.string({ unit: fc.constantFrom(...'ab é中%_'), maxLength: 6 });
      const day = fc.date({ min: new Date('1000-01-01'), max: new Date('9000-01-01'), noInvalidDate: true });
      const rows = fc.sample(
        fc.tuple(decimal(15), decimal(15), fc.integer({ min: -7, max: 7 }), text, text, day),
        seeded(100),
      );
      const session = await server().connect('mysql');
      for (const [a, b, n, s, t, date] of rows) {
        const d = date.toISOString().slice(0, 10);
        const table: Table = {
          a: a.column,
          b: b.column,
          n: ['INT', n],
          s: ['STRING', s],
          t: ['STRING', t],
          d: ['DATE', d],
        };
        const [[theirs]] = (await session.query({
          sql: `SELECT ${expressions.map((sql) => `CAST(${sql} AS CHAR)`).join()} FROM (SELECT
          CAST('${a.column[1]}' AS ${a.column[0]}) a, CAST('${b.column[1]}' AS ${b.column[0]}) b, ${n} n, DATE '${d}' d,
          _utf8mb4'${s}' COLLATE utf8mb4_0900_bin s, _utf8mb4'${t}' COLLATE utf8mb4_0900_bin t) given`,
          rowsAsArray: true,
        })) as unknown as [(string | null)[][]];
        expressions.forEach((sql, index) => {
          // MySQL has a negative zero.
          const expected = theirs[index]?.replace(/^-(?=0\.?0*$)/, '') ?? null;
          expect(run(sql, { table, maxDecimalDigits: 38 }).value, `${sql} of ${JSON.stringify(table)}`).toBe(
            expected,
          );
        });
      }
      await session.end();
    });
  });
