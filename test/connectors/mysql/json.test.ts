import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';
import { dice, scaled, seeded } from '../../support/scale.ts';

describeWithMySql('values that MySQL logs in a binary form', (server) => {
  test('random JSON, decimals and times read as MySQL prints them', async () => {
    const { sql, catchUp, expectMirror } = await newPipeline(
      server(),
      `SET time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES';
       CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, j JSON, opaque JSON, a DECIMAL(18,4), b DECIMAL(38,19),
         c DECIMAL(50,9), t2 TIME(2), t4 TIME(4), t5 TIME(5), dt DATETIME(1), ts TIMESTAMP(5))`,
      { source: { 'lossless-columns': '\\.*.t.\\.*' } },
    );
    const doubles = fc.oneof(
      fc.double({ noNaN: true, noDefaultInfinity: true }),
      fc
        .tuple(fc.bigInt(-(10n ** 17n), 10n ** 17n), fc.integer({ min: -36, max: 4 }))
        .map(([n, e]) => Number(`${n}e${e}`)),
    );
    const json = fc.tuple(fc.jsonValue({ stringUnit: 'binary', maxDepth: 4 }), fc.array(doubles));
    const decimal = (digits: number, scale: number) =>
      fc
        .tuple(fc.bigInt(-(10n ** BigInt(digits)) + 1n, 10n ** BigInt(digits) - 1n), fc.nat(digits))
        .map(([n, cut]) => {
          const text = String((n < 0n ? -n : n) / 10n ** BigInt(cut)).padStart(scale + 1, '0');
          return `${n < 0n ? '-' : ''}${text.slice(0, -scale)}.${text.slice(-scale)}`;
        });
    const micros = (max: number) =>
      fc.integer({ min: -max, max }).chain((s) => fc.nat(999_999).map((us) => `${s}.${us}`));
    const row = fc.tuple(
      json,
      fc.uint8Array({ maxLength: 120, size: 'max' }),
      decimal(18, 4),
      decimal(38, 19),
      decimal(50, 9),
      micros(3e6),
      fc.nat(2e9),
    );
    const insert = async (rows: typeof row extends fc.Arbitrary<infer T> ? T[] : never) => {
      for (const [value, bytes, a, b, c, seconds, epoch] of rows) {
        const time = `SEC_TO_TIME(${seconds})`;
        const instant = `FROM_UNIXTIME(${epoch + 1}.12345)`;
        const opaque = `JSON_ARRAY(?, ${b}, ${time}, ${instant}, DATE(${instant}))`;
        await sql(
          `INSERT INTO t VALUES (NULL, ?, ${opaque}, ?, ?, ?, ${time}, ${time}, ${time}, ${instant}, ${instant})`,
          [JSON.stringify(value), Buffer.from(bytes), a, b, c],
        );
      }
    };
    const rows = fc.sample(row, seeded(400));
    await insert(rows);
    await catchUp();
    await insert(rows);
    // Each before image from the binlog must equal what the snapshot gave.
    await sql('DELETE FROM t WHERE id % 2 = 0');
    await catchUp();
    await expectMirror('t');
  });

  test('random partial JSON updates', async () => {
    const document = JSON.stringify({
      a: [1, [2, 3], { b: 'long enough' }],
      'c d': { é: 1.5, '"': [] },
      n: 7,
      pad: 'x'.repeat(500),
    });
    const { sql, catchUp, expectMirror } = await newPipeline(
      server(),
      'CREATE TABLE t (id INT PRIMARY KEY, i JSON, j JSON, k JSON)',
    );
    const pick = <T>(items: T[]) => items[roll(items.length)];
    const roll = dice();
    const paths = [
      '$.a',
      '$.a[0]',
      '$.a[1][1]',
      '$.a[last]',
      '$.a[last-1]',
      '$.a[9]',
      '$.a[2].b',
      '$.a[2].z',
      '$."c d"."é"',
      '$."c d"."\\""[0]',
      '$.n',
      '$.n[0]',
      '$.n[1]',
      '$.zz',
      '$.b',
      '$[0].n',
    ];
    const values = [
      '1',
      '2.50',
      '1e300',
      "'text'",
      'NULL',
      'JSON_OBJECT("b", 1)',
      'JSON_ARRAY(1, 2)',
      '18446744073709551615',
    ];
    const edit = (inner: string) => {
      const path = `'${pick(paths).replaceAll('\\', '\\\\')}'`;
      const name = pick(['SET', 'SET', 'REPLACE', 'REMOVE']);
      return `JSON_${name}(${inner}, ${path}${name === 'REMOVE' ? '' : `, ${pick(values)}`})`;
    };
    await catchUp();
    await sql('SET binlog_row_value_options = PARTIAL_JSON');
    for (let id = 0; id < scaled(150, 3000); id++) {
      await sql('INSERT INTO t VALUES (?, NULL, ?, ?)', [id, document, document]);
      for (let step = 0; step < 4; step++) {
        await sql(
          `UPDATE t SET ${pick([`j = ${edit('j')}`, `k = ${edit(edit('k'))}`, `j = ${edit('j')}, k = ${edit('k')}`])} WHERE id >= ${id - 1}`,
        );
      }
    }
    const events = await sql('SHOW BINLOG EVENTS');
    expect(events.filter((event) => event.Event_type === 'Update_rows_partial').length).toBeGreaterThan(100);
    await catchUp();
    await expectMirror('t');
  });
});
