import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import type { Benchmark } from './benchmark.ts';
import { measureNode, newFolder, ROOT, TAILRACE } from './measure.ts';

const SQL = `SELECT c.country, count(*) AS orders, sum(o.total) AS revenue FROM orders o JOIN customers c ON c.id = o.customer
  WHERE o.status <> 'returned' GROUP BY ALL ORDER BY ALL`;

/** A join and an aggregate, as whole processes: over compacted tables, and over Parquet files that DuckDB made of them. */
export const QUERY: Benchmark[] = [
  { name: 'query', format: 'paimon', database: 'shop.db' },
  { name: 'query-iceberg', format: 'iceberg', database: 'shop' },
].map(({ name, format, database }) => ({
  name,
  unit: 's',
  peerName: 'DuckDB on plain Parquet',
  *rounds({ rows }) {
    const cwd = newFolder();
    const node = (...args: string[]) => measureNode(args, { cwd });
    try {
      node(
        path.join(ROOT, 'bench/write-table.mjs'),
        database,
        String(rows),
        'random',
        format,
        'with-customers',
      );
      for (const table of ['orders', 'customers']) {
        node(TAILRACE, 'compact', `${database}/${table}`);
        node(TAILRACE, 'query', '.', `FROM ${table}`, '--output', `${table}.parquet`);
      }
      for (;;) {
        const ours = node(TAILRACE, 'query', '.', SQL, '--format', 'csv');
        const peer = node(path.join(ROOT, 'bench/duckdb.mjs'), SQL);
        assert.equal(ours.stdout, peer.stdout);
        yield {
          ours: ours.wallSeconds,
          peer: peer.wallSeconds,
          peakMb: ours.peakMb,
          peerPeakMb: peer.peakMb,
        };
      }
    } finally {
      fs.rmSync(cwd, { recursive: true });
    }
  },
}));
