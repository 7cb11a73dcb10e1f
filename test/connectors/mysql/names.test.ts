import { expect, test } from 'vitest';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';
import { expectSameFolding } from './folding.ts';

describeWithMySql(
  'a server with lower_case_table_names = 1',
  (server) => {
    test('every letter is folded as the server does it', () => expectSameFolding(server()));

    test('DDL is followed whatever the letter case of its names', async () => {
      const names = { İller: 'iller', ΟΔΟΣ: 'οδοσ', Ⱥ: 'Ⱥ', ⱥ: 'ⱥ' };
      const forEach = (statements: string) =>
        Object.keys(names)
          .map((name) => statements.replaceAll('?', `İL.\`${name}\``))
          .join(';');
      const { sql, catchUp, rows } = await newPipeline(
        server(),
        `CREATE DATABASE İL; ${forEach('CREATE TABLE ? (İd INT PRIMARY KEY); INSERT INTO ? VALUES (1)')}`,
        { source: { tables: 'il.\\.*' } },
      );
      await catchUp();
      await sql(forEach('ALTER TABLE ? ADD z INT AFTER id; INSERT INTO ? VALUES (2, 2)'));
      expect(await catchUp()).not.toContain('Reading all of');
      for (const name of Object.values(names)) {
        expect(await rows(`il/${name}`)).toEqual([
          { İd: 1, z: null },
          { İd: 2, z: 2 },
        ]);
      }
    });
  },
  { flags: ['--lower-case-table-names=1'] },
);
