import fs from 'node:fs';
import path from 'node:path';
import { expect } from 'vitest';
import type { MySqlServer } from '../../support/mysql-server.ts';
import { newArchivePipeline, newPipeline, type Settings } from '../../support/pipeline.ts';

const SCRIPT = fs.readFileSync(path.join(import.meta.dirname, 'fixtures/all-types.sql'), 'utf8');
const FIRST_ROW = SCRIPT.indexOf('INSERT INTO');
export const ALL_TYPES = { table: SCRIPT.slice(0, FIRST_ROW), rows: SCRIPT.slice(FIRST_ROW) };

/** The rows of all-types.sql as they arrive by snapshot, by binlog and from an archive. */
export async function copyAllTypes(server: MySqlServer, source: Settings['source'] = {}) {
  const live = await newPipeline(server, ALL_TYPES.table, { source });
  await live.catchUp();
  await server.sql('SET GLOBAL binlog_row_metadata = MINIMAL');
  await live.sql(ALL_TYPES.rows);
  const binlogLog = await live.catchUp({ env: { TZ: 'Pacific/Chatham' } });

  await server.sql('SET GLOBAL binlog_row_metadata = FULL');
  await server.purgeBinlogs();
  const copied = await newPipeline(server, SCRIPT, { source });
  await server.sql('SET GLOBAL binlog_row_metadata = MINIMAL; FLUSH BINARY LOGS');
  const snapshotLog = await copied.catchUp({ env: { TZ: 'America/New_York' } });
  const archived = newArchivePipeline(copied.database, await server.closedBinlogs(), source);
  await archived.catchUp();

  const rows = await copied.rows('all_types');
  expect(rows.map((row) => row.id)).toEqual([1, 2, 3, 4, 5, 6]);
  expect(await live.rows('all_types')).toEqual(rows);
  expect(await archived.rows('all_types')).toEqual(rows);
  await live.expectExact('all_types');
  return { rows, copied, binlogLog, snapshotLog };
}
