import fc from 'fast-check';
import { expect, test } from 'vitest';
import { shortestFloat } from '../../../../src/table/shortest-float.ts';
import { decimalText } from '../../../../src/table/value-text.ts';
import { paimon } from '../../../../src/paimon.ts';
import { failureOf } from '../../../support/engine.ts';
import { freshState } from '../harness.ts';
import { seeded } from '../../../support/scale.ts';
import { tempFolder } from '../../../support/workspace.ts';
import { byId, commit, EAGER, newTable, readAll, rowsOf } from './harness.ts';

const integer = (bits: number) => fc.integer({ min: -(2 ** (bits - 1)), max: 2 ** (bits - 1) - 1 });
const text = (maxLength = 40) => fc.string({ unit: 'binary', maxLength });
const bytes = (maxLength = 40) => fc.uint8Array({ maxLength }).map((array) => Buffer.from(array));
const decimal = (precision: number, scale: number) => {
  const max = 10n ** BigInt(precision) - 1n;
  return fc.bigInt({ min: -max, max }).map((unscaled) => decimalText(unscaled, scale));
};
const iso = fc
  .date({
    min: new Date('0000-01-01T00:00:00Z'),
    max: new Date('9999-12-31T23:59:59.999Z'),
    noInvalidDate: true,
  })
  .map((date) => date.toISOString());
const timestamp = (precision: number, zone = '') =>
  fc
    .tuple(iso, fc.nat(999))
    .map(
      ([at, micros]) =>
        (at.slice(0, -1) + String(micros).padStart(3, '0')).slice(0, precision ? 20 + precision : 19) + zone,
    );

const VALUES: Record<string, fc.Arbitrary<unknown>> = {
  BOOLEAN: fc.boolean(),
  TINYINT: integer(8),
  SMALLINT: integer(16),
  INT: integer(32),
  BIGINT: fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }),
  FLOAT: fc.float().map(shortestFloat),
  DOUBLE: fc.double(),
  'DECIMAL(9, 2)': decimal(9, 2),
  'DECIMAL(18, 0)': decimal(18, 0),
  'DECIMAL(20, 20)': decimal(20, 20),
  'DECIMAL(38, 10)': decimal(38, 10),
  STRING: text(),
  'CHAR(3)': text(3),
  'VARCHAR(20)': text(20),
  BYTES: bytes(),
  'BINARY(4)': bytes(4),
  'VARBINARY(20)': bytes(20),
  DATE: iso.map((at) => at.slice(0, 10)),
  'TIME(0)': iso.map((at) => at.slice(11, 19)),
  'TIME(3)': iso.map((at) => at.slice(11, 23)),
  'TIMESTAMP(0)': timestamp(0),
  'TIMESTAMP(3)': timestamp(3),
  'TIMESTAMP(4)': timestamp(4),
  'TIMESTAMP(6)': timestamp(6),
  'TIMESTAMP(2) WITH LOCAL TIME ZONE': timestamp(2, 'Z'),
  'TIMESTAMP(6) WITH LOCAL TIME ZONE': timestamp(6, 'Z'),
  'ARRAY<STRING>': fc.array(fc.option(text()), { maxLength: 4 }),
};

const perColumn = <T>(of: (type: string) => T) =>
  Object.fromEntries(Object.keys(VALUES).map((type, index) => [`c${index}`, of(type)]));

test.each([
  ['with a key', { primaryKey: ['id'] }],
  ['without a key', {}],
])('values of every type come back as they were written, %s', async (_, layout) => {
  const columns = { id: 'INT', ...perColumn((type) => type) } as never;
  const values = fc.record(perColumn((type) => fc.option(VALUES[type])));
  const rows = fc.sample(values, seeded(300)).map((row, id) => ({ id, ...row }));
  const table = newTable();
  const sink = paimon.write(table, {
    columns,
    ...layout,
    options: { ...EAGER, 'snapshot.num-retained.max': 20 },
  });
  const state = await commit(sink, [[]], freshState());
  const { position } = await readAll(paimon.read(table));
  await commit(sink, [0, 1, 2].map((part) => rows.filter(({ id }) => id % 3 === part)) as never, state);
  expect(byId(await rowsOf(paimon.read(table)))).toEqual(rows);
  const { records } = await readAll(paimon.read(table, { columns }), position);
  expect(byId(records.map(({ after }) => after!))).toEqual(rows);
});

async function roundTrip(type: string, value: unknown) {
  const table = tempFolder();
  const sink = paimon.write(table, { columns: { id: 'INT', it: type as 'INT' }, primaryKey: ['id'] });
  await commit(sink, [[{ id: 7, it: value as number }]]);
  return (await rowsOf(paimon.read(table)))[0].it;
}

test.each([
  ['BIGINT', -(2 ** 53) + 1, -(2n ** 53n) + 1n],
  ['BOOLEAN', 1, true],
  ['INT', 5n, 5],
  ['DECIMAL(20, 0)', 5, '5'],
  ['DECIMAL(20, 0)', 2n ** 64n - 1n, '18446744073709551615'],
  ['DECIMAL(4, 2)', '+0012.5000', '12.50'],
  ['DECIMAL(30, 2)', '-0', '0.00'],
  ['FLOAT', Math.fround(1 / 3), 0.33333334],
  ['BYTES', Uint8Array.of(1, 2, 3).subarray(1), Buffer.from([2, 3])],
  ['TIME(6)', '09:40:00.5', '09:40:00.500000'],
  ['TIMESTAMP', '2024-02-29 09:40:00', '2024-02-29T09:40:00.000000'],
  ['TIMESTAMP(0) WITH LOCAL TIME ZONE', '2025-03-01T00:10:00.000+05:30', '2025-02-28T18:40:00Z'],
  ['TIMESTAMP(3) WITH LOCAL TIME ZONE', new Date(-1), '1969-12-31T23:59:59.999Z'],
])('%s takes %s', async (type, value, stored) => {
  expect(await roundTrip(type, value)).toEqual(stored);
});

test.each([
  ['INT', undefined, /has no value for it. Give a value, or null/],
  ['INT NOT NULL', null, /NOT NULL/],
  ['BOOLEAN', 2, /true or false/],
  ['TINYINT', 128, /-128 to 127/],
  ['INT', 1.5, /whole number/],
  ['INT', '1', /whole number/],
  ['BIGINT', 2 ** 53, /Give a bigint/],
  ['BIGINT', 2n ** 63n, /DECIMAL/],
  ['FLOAT', 1 / 3, /Math.fround/],
  ['FLOAT', 1e39, /DOUBLE/],
  ['FLOAT', 1e-60, /DOUBLE/],
  ['DOUBLE', 1n, /Give a number/],
  ['DECIMAL(4, 2)', 1.5, /Give text/],
  ['DECIMAL(4, 2)', '1.005', /2 digits after/],
  ['DECIMAL(4, 2)', '100', /2 digits before/],
  ['STRING', '\ud83d', /surrogate/],
  ['VARCHAR(2)', '😀😀😀', /2 characters/],
  ['BINARY(2)', Buffer.alloc(3), /2 bytes/],
  ['BYTES', 'ff', /Buffer/],
  ['DATE', '0000-00-00', /calendar/],
  ['DATE', '2100-02-29', /calendar/],
  ['DATE', new Date(0), /as text/],
  ['TIME(3)', '24:00:00', /STRING/],
  ['TIME(6)', '09:40:00.0001', /3 digits/],
  ['TIMESTAMP(3)', '2025-03-01T09:40:00.0001', /3 digits/],
  ['TIMESTAMP(3)', '2025-03-01T09:40:00Z', /without a zone/],
  ['TIMESTAMP(3) WITH LOCAL TIME ZONE', '2025-03-01T09:40:00', /with a zone/],
  ['TIMESTAMP(3) WITH LOCAL TIME ZONE', new Date(NaN), /Invalid Date/],
  ['TIMESTAMP(0) WITH LOCAL TIME ZONE', new Date(1), /0 digits/],
  ['ARRAY<STRING>', ['a', undefined], /strings and nulls/],
])('%s refuses %s', async (type, value, remedy) => {
  const { kind, message } = await failureOf(roundTrip(type, value));
  expect(kind).toBe('data');
  expect(message).toMatch(/^column it is .*, and the row with id 7 has /);
  expect(message).toMatch(remedy);
});
