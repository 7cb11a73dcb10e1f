// The rules on the table of activity.sql: tailrace run mysql-job.ts
import path from 'node:path';
import { defineJob, files } from 'tailrace';
import { mysql } from 'tailrace/mysql';
import { type Activity, MAX_DELAY_MS } from './activity.ts';
import { findFraud } from './rules.ts';

const {
  MYSQL_HOST,
  MYSQL_PORT = 3306,
  MYSQL_USER = 'tailrace',
  MYSQL_PASSWORD = '',
  BINLOG_ARCHIVE,
} = process.env;

const origin = MYSQL_HOST
  ? { hostname: MYSQL_HOST, port: Number(MYSQL_PORT), username: MYSQL_USER, password: MYSQL_PASSWORD }
  : { archive: BINLOG_ARCHIVE ?? path.join(import.meta.dirname, '../replay/binlog') };

const table = mysql.changes<{ 'shop.activity': Activity }>({ ...origin, tables: ['shop.activity'] });

export default defineJob('fraud-mysql', (job) => {
  const activity = job
    .from('activity', table, {
      // A row that is edited or deleted is nothing that a user did, so it must not move time on.
      time: (change) => (change.op === 'snapshot' || change.op === 'insert' ? change.after.at : 0),
      maxDelay: MAX_DELAY_MS,
      // Otherwise the last fraud before a lull would wait for the next row.
      advanceWhenQuiet: '30s',
    })
    .filter((change) => change.op === 'snapshot' || change.op === 'insert')
    .map((change) => change.after);
  findFraud(activity).to('alerts', files.write('out/mysql'));
});
