import { expect, test } from 'vitest';
import { Chance } from '../../connectors/mysql/ddl/chance.ts';
import { secondReaderRows } from '../../support/paimon.ts';
import { PAIMON_CHECK } from '../../support/second-reader.ts';
import { describeWithMySql, newPipeline } from '../../support/pipeline.ts';
import { scaled } from '../../support/scale.ts';
import { RandomHistory, valuesOf } from './random-history.ts';

/** So many histories share a pipeline, and its kills. */
const TOGETHER = scaled(4, 20);
const [ROUNDS, STEPS_PER_ROUND] = [scaled(3, 6), 4];

/** A value of the second reader, as MySQL prints it. */
function printed(value: unknown, column: string) {
  if (value === null) return null;
  if (/ DATE/.test(column)) return new Date(Number(value) * 86_400_000).toISOString().slice(0, 10);
  if (/ TIME/.test(column)) return new Date(Number(value)).toISOString().slice(11, 19);
  return String(typeof value === 'boolean' ? Number(value) : value);
}

describeWithMySql('random histories with kill -9 and no option set', (server) => {
  test.for(Array.from({ length: scaled(1, 1000 / TOGETHER) }, (_, index) => index))(
    'end with the lake equal to MySQL, and what DDL destroyed in tags (%i)',
    async (index) => {
      const sink = { 'table.properties.changelog-producer': index % 2 ? undefined : 'input' };
      const { sql, start, catchUp, verify, ...lake } = await newPipeline(server(), "SET sql_mode = ''", {
        sink,
      });
      const chance = new Chance(100 + index);
      const histories = Array.from(
        { length: TOGETHER },
        (_, number) => new RandomHistory(`t${number}`, chance, sql),
      );
      for (const history of histories) await history.create();
      await catchUp();
      lake.varyParallelism(index);

      const goOn = async () => {
        for (let step = 0; step < STEPS_PER_ROUND; step++)
          for (const history of histories) await history.step();
      };
      for (let round = 0; round < ROUNDS; round++) {
        const fault = { action: 'kill', at: 1 + chance.below(60 * TOGETHER) } as const;
        const isLive = chance.oneIn(2);
        if (!isLive) await goOn();
        const run = start(['--checkpoint-interval', '30ms', ...(isLive ? [] : ['--until-caught-up'])], {
          fault,
        });
        if (isLive) {
          await Promise.race([run.exit, run.logged(/binlog|Copying/)]).catch(() => undefined);
          await goOn();
        }
        const { code, stderr } = await (isLive ? run.kill('SIGKILL') : run.exit);
        expect(code ?? 0, stderr).toBe(0);
      }
      await catchUp();

      const lines = (rows: unknown[][]) => rows.map((row) => JSON.stringify(row)).sort();
      for (const { names, table, statements, destroyed } of histories) {
        const story = statements.join(';\n');
        const stored = names.filter((name) => lake.tables().includes(name));
        for (const name of stored) {
          const columns = await lake.columns(name);
          const rows = PAIMON_CHECK
            ? (await secondReaderRows(lake.tableDir(name))).map((row) =>
                row.map((value, at) => printed(value, columns[at])),
              )
            : (await lake.rows(name)).map((row) => Object.values(row).map((value) => printed(value, '')));
          const wanted = name === table ? await sql(`SELECT * FROM ${name}`) : [];
          const texts = wanted.map((row) =>
            Object.values(row).map((value) => (value === '0000-00-00' ? null : printed(value, ''))),
          );
          expect(lines(rows), story).toEqual(lines(texts));
          if (wanted[0])
            expect(
              columns.map((column) => column.split(' ')[0]),
              story,
            ).toEqual(Object.keys(wanted[0]));
        }
        expect(stored).toContain(table);
        const tags = (await Promise.all(stored.map(lake.tags))).flat();
        const tagged = new Set(tags.flatMap(({ rows }) => valuesOf(rows)));
        expect(
          [...destroyed].filter((value) => !tagged.has(value)),
          story,
        ).toEqual([]);
      }
      expect(histories.some(({ destroyed }) => destroyed.size > 0)).toBe(true);
      expect(lake.tables().filter((name) => name.startsWith('_'))).toEqual([]);
      await verify(0);
    },
  );
});
