import { expect, test } from 'vitest';
import { appendReshaped } from '../../src/table/cast.ts';
import { ChangeBatch } from '../../src/table/change-batch.ts';
import { valueText } from '../../src/table/value-text.ts';
import { parseType } from '../../src/connectors/paimon/format/types.ts';
import { batchOf, type Input, tableOf } from '../connectors/paimon/harness.ts';

const tableWith = (type: string) => tableOf('t', [['v', parseType(type)!]], 0);

test.each<[string, Input, string, string | null]>([
  ['INT', -7, 'BIGINT', '-7'],
  ['BIGINT', 2n ** 31n - 1n, 'INT', '2147483647'],
  ['BIGINT', 2n ** 31n, 'INT', null],
  ['INT', -129, 'TINYINT', null],
  ['INT', -5, 'DECIMAL(30, 2)', '-5.00'],
  ['DECIMAL(10, 2)', -50n, 'DECIMAL(20, 4)', '-0.5000'],
  ['DECIMAL(10, 2)', 1250n, 'INT', null],
  ['DECIMAL(10, 2)', 1200n, 'DECIMAL(1, 0)', null],
  ['FLOAT', 0.1, 'DOUBLE', '0.10000000149011612'],
  ['DOUBLE', 1e300, 'FLOAT', null],
  ['DOUBLE', 1e21, 'DECIMAL(38, 0)', '1000000000000000000000'],
  ['BOOLEAN', 1, 'TINYINT', '1'],
  ['TINYINT', 2, 'BOOLEAN', null],
  ['STRING', ' 12 ', 'INT', '12'],
  ['STRING', '12 apples', 'INT', null],
  ['STRING', '', 'DOUBLE', null],
  ['STRING', 'longer than two', 'VARCHAR(2)', 'longer than two'],
  ['BIGINT', 9007199254740993n, 'VARCHAR(20)', '9007199254740993'],
  ['ARRAY<STRING>', ['a', 'b'], 'STRING', 'a,b'],
  ['TIMESTAMP(3)', -1n, 'TIMESTAMP(6)', '1969-12-31T23:59:59.999000'],
  ['TIMESTAMP(6)', 1n, 'TIMESTAMP(3)', null],
  ['DATE', 1, 'TIMESTAMP(0)', '1970-01-02T00:00:00'],
  ['DATE', 1, 'INT', null],
])('%s %s becomes %s %s', (from, value, to, expected) => {
  const into = new ChangeBatch(tableWith(to));
  let misfits = 0;
  appendReshaped(
    into,
    batchOf(tableWith(from), [
      ['+I', value],
      ['+I', null],
    ]),
    [0],
    () => misfits++,
  );
  const [vector] = into.columns;
  expect([0, 1].map((row) => (vector.nulls[row] ? null : valueText(vector.get(row)!, vector.type)))).toEqual([
    expected,
    null,
  ]);
  expect(misfits).toBe(expected === null ? 1 : 0);
});
