import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import type { Benchmark } from './benchmark.ts';
import { measureNode, newFolder, ROOT, TAILRACE } from './measure.ts';

/** Each writes a table without compaction, and then compacts it whole. */
export const COMPACTION: Benchmark[] = ['ordered', 'random'].map((keys) => ({
  name: `compact-${keys}`,
  unit: 'CPU s',
  peerName: 'the job that made and wrote the rows',
  *rounds({ rows }) {
    for (;;) {
      const cwd = newFolder();
      const writing = measureNode([path.join(ROOT, 'bench/write-table.mjs'), cwd, String(rows), keys]);
      const { cpuSeconds, peakMb } = measureNode([TAILRACE, 'compact', 'orders'], { cwd });
      const snapshot = JSON.parse(fs.readFileSync(path.join(cwd, 'orders/snapshot/snapshot-2'), 'utf8'));
      assert.equal(snapshot.commitKind, 'COMPACT');
      // Random keys can meet.
      assert.ok(rows - snapshot.totalRecordCount < 10);
      fs.rmSync(cwd, { recursive: true });
      yield { ours: cpuSeconds, peer: writing.cpuSeconds, peakMb };
    }
  },
}));
