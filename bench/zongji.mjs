// The peer of replicate-binlog: it decodes the rows of one binlog range, and only counts them.
import ZongJi from '@vlasky/zongji';

const { connection, filename, rows } = JSON.parse(process.argv[2]);
const zongji = new ZongJi(connection);
let decoded = 0;
zongji.on('error', (error) => {
  throw error;
});
zongji.on('binlog', (event) => {
  decoded += event.rows?.length ?? 0;
  if (decoded >= rows) process.exit(0);
});
zongji.start({ serverId: 77, filename, position: 4, includeEvents: ['tablemap', 'writerows', 'updaterows'] });
