// Records examples/replay/binlog on a real MySQL. Run it with: npx jiti scripts/record-binlog.ts
import fs from 'node:fs';
import path from 'node:path';
import { findMysqld } from '../test/support/mysql-install.ts';
import { MySqlServer } from '../test/support/mysql-server.ts';

const ACTIVITY_TABLE = fs.readFileSync(
  path.join(import.meta.dirname, '../examples/fraud/activity.sql'),
  'utf8',
);

/** Each row is a time of day, a user, a kind, cents and a city. */
function activity(...rows: string[]) {
  const values = rows.map((row) => {
    const [time, user, kind, cents, city] = row.split(' ');
    return `('2026-03-02 ${time}', '${user}', '${kind}', ${cents}, '${city}')`;
  });
  return `INSERT INTO activity (at, user, kind, cents, city) VALUES ${values.join()}`;
}

/**
 * A morning in a small shop, one entry for each binlog file. One fraud lies in the first file. The other three
 * begin there and end later, so they are found only if the state survives the demo's kill. The last row moves
 * the watermark past them all.
 */
const FILES = [
  `${ACTIVITY_TABLE} USE shop; SET time_zone = '+00:00';
   ${activity(
     '09:00:00 cy payment 3990 Lima',
     '09:04:10 cy payment 2450 Lima',
     '09:05:00 ada payment 120000 Oslo',
     '09:05:20 ada payment 185000 Oslo',
     '09:11:45 cy payment 725 Lima',
     '09:15:00 bo login 0 Lisbon',
     '09:20:00 di login 0 Perth',
     '09:21:00 cy payment 1560 Lima',
   )};
   CREATE TABLE orders (id INT PRIMARY KEY, item VARCHAR(40) NOT NULL, total DECIMAL(8,2) NOT NULL,
     status ENUM('new', 'paid', 'shipped') NOT NULL, placed DATETIME NOT NULL);
   INSERT INTO orders VALUES (1, 'kettle', 39.90, 'new', '2026-03-02 09:00:00'),
     (2, 'teapot', 24.50, 'new', '2026-03-02 09:04:10'), (3, 'thé vert', 7.25, 'new', '2026-03-02 09:11:45')`,
  `BEGIN; UPDATE orders SET status = 'paid' WHERE id = 1;
   INSERT INTO orders VALUES (4, 'mugs', 18.00, 'new', '2026-03-02 09:30:00'); COMMIT;
   DELETE FROM orders WHERE id = 2;
   ${activity(
     '09:22:00 di password-change 0 Perth',
     '09:30:00 cy payment 1800 Lima',
     '09:31:00 di withdrawal 90000 Perth',
     '09:40:00 bo payment 4500 Osaka',
   )}`,
  `SET binlog_transaction_compression = ON; UPDATE orders SET status = 'shipped' WHERE id = 1;
   XA START 'undone'; DELETE FROM orders; XA END 'undone'; XA PREPARE 'undone'; XA ROLLBACK 'undone';
   INSERT INTO orders VALUES (5, 'tea cosy', 12.75, 'paid', '2026-03-02 10:02:30');
   ${activity('10:05:00 cy payment 64000 Lima', '10:30:00 ada login 0 Lisbon')}`,
];

const mysqld = findMysqld();
if (!mysqld) throw new Error('Set TAILRACE_MYSQLD, or install micromamba, mamba or conda.');
const server = await MySqlServer.start(mysqld, ['--binlog-row-metadata=FULL']);
try {
  await server.sql('RESET BINARY LOGS AND GTIDS');
  for (const statements of FILES) await server.sql(`${statements}; FLUSH BINARY LOGS`);
  for (const file of await server.closedBinlogs()) {
    fs.writeFileSync(
      path.join(import.meta.dirname, '../examples/replay/binlog', path.basename(file)),
      fs.readFileSync(file),
    );
  }
} finally {
  await server.remove();
}
