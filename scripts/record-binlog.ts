// Records examples/replay/binlog on a real MySQL. Run it with: npx jiti scripts/record-binlog.ts
import fs from 'node:fs';
import path from 'node:path';
import { findMysqld } from '../test/support/mysql-install.ts';
import { MySqlServer } from '../test/support/mysql-server.ts';

/** A morning in a small shop, one entry for each binlog file. */
const FILES = [
  `CREATE DATABASE shop; USE shop;
   CREATE TABLE orders (id INT PRIMARY KEY, item VARCHAR(40) NOT NULL, total DECIMAL(8,2) NOT NULL,
     status ENUM('new', 'paid', 'shipped') NOT NULL, placed DATETIME NOT NULL);
   INSERT INTO orders VALUES (1, 'kettle', 39.90, 'new', '2026-03-02 09:00:00'),
     (2, 'teapot', 24.50, 'new', '2026-03-02 09:04:10'), (3, 'thé vert', 7.25, 'new', '2026-03-02 09:11:45')`,
  `BEGIN; UPDATE orders SET status = 'paid' WHERE id = 1;
   INSERT INTO orders VALUES (4, 'mugs', 18.00, 'new', '2026-03-02 09:30:00'); COMMIT;
   DELETE FROM orders WHERE id = 2`,
  `SET binlog_transaction_compression = ON; UPDATE orders SET status = 'shipped' WHERE id = 1;
   XA START 'undone'; DELETE FROM orders; XA END 'undone'; XA PREPARE 'undone'; XA ROLLBACK 'undone';
   INSERT INTO orders VALUES (5, 'tea cosy', 12.75, 'paid', '2026-03-02 10:02:30')`,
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
