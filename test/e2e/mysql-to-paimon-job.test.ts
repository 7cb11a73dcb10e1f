import assert from 'node:assert/strict';
import { expect, test } from 'vitest';
import { paimon } from '../../src/paimon.ts';
import { ALL_TYPES } from '../connectors/mysql/all-types.ts';
import { catchUp, newDatabase } from '../connectors/mysql/change-reading.ts';
import { paimonCheck } from '../support/paimon.ts';
import { describeWithMySql } from '../support/pipeline.ts';
import { byId, commit, newTable, rowsOf } from '../connectors/paimon/jobs/harness.ts';

/** The other columns of all-types.sql are text. */
const NAMES_BY_TYPE = {
  TINYINT: 'i8 bool1',
  SMALLINT: 'u8 i16 bit9 y',
  INT: 'id u16 i24 u24 i32 after_year_s hidden',
  BIGINT: 'u32 zf i64 after_year_u gen_virtual gen_stored',
  'DECIMAL(20, 0)': 'u64 bit64',
  'DECIMAL(38, 10)': 'dec38_10',
  'DECIMAL(10, 2)': 'dec10_2',
  'DECIMAL(9, 9)': 'dec9_9',
  FLOAT: 'f32',
  DOUBLE: 'f64',
  BOOLEAN: 'bit1',
  DATE: 'd',
  'TIMESTAMP(0)': 'dt0',
  'TIMESTAMP(3)': 'dt3',
  'TIMESTAMP(6)': 'dt6',
  'TIMESTAMP(0) WITH LOCAL TIME ZONE': 'ts0',
  'TIMESTAMP(6) WITH LOCAL TIME ZONE': 'ts6',
  BYTES: 'bin4 vb tb bl mb lb',
  'ARRAY<STRING>': 'st st64',
};

const typeOf = (name: string) =>
  Object.entries(NAMES_BY_TYPE).find(([, names]) => names.split(' ').includes(name))?.[0] ?? 'STRING';

describeWithMySql('from MySQL', (server) => {
  test('the changes of every column type go into the sink as they are, and come back', async () => {
    const { sql, source } = await newDatabase(server(), ALL_TYPES.table + ALL_TYPES.rows);
    // These rows have dates that no calendar has.
    await sql(
      `UPDATE all_types SET d = NULL, dt0 = NULL, dt3 = NULL, dt6 = NULL, ts0 = NULL, ts6 = NULL WHERE id > 2`,
    );
    const copied = await catchUp(source());
    await sql('UPDATE all_types SET i8 = 5 WHERE id = 1; DELETE FROM all_types WHERE id = 4');
    const logged = await catchUp(source(), copied.position);
    const names = Object.keys(copied.changes[0].after!);
    const columns = Object.fromEntries(names.map((name) => [name, typeOf(name) as 'INT']));
    const [table, options] = [newTable(), { 'changelog-producer': 'input' }];
    const sink = paimon.write(table, { columns, primaryKey: ['id'], changes: true, options });
    await commit(sink, [copied.changes, logged.changes] as never);
    await paimonCheck('exact', table);

    const [rows, { changes }] = [byId(await rowsOf(paimon.read(table))), await catchUp(source())];
    expect(rows).toHaveLength(5);
    for (const name of names) {
      // Unsigned integers need a wider type, which has another form.
      const form = (value: unknown) =>
        /^(u32|zf|after_year_u|u64|bit64)$/.test(name) ? String(value) : value;
      assert.deepEqual(
        rows.map((row) => form(row[name])),
        changes.map(({ after }) => form(after![name])),
        name,
      );
    }
  });
});
