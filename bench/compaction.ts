import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { measureNode, ROOT } from './measure.ts';

/** Writes a table without compaction, and then compacts it whole. */
export function compactionRound(keys: 'ordered' | 'random', rows: number) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'tailrace-bench-'));
  try {
    const writing = measureNode([path.join(ROOT, 'bench/write-table.mjs'), folder, String(rows), keys]);
    const { cpuSeconds, peakMb } = measureNode(
      [path.join(ROOT, 'dist/cli/main.js'), 'compact', 'orders'],
      folder,
    );
    const snapshot = JSON.parse(fs.readFileSync(path.join(folder, 'orders/snapshot/snapshot-2'), 'utf8'));
    assert.equal(snapshot.commitKind, 'COMPACT');
    // Random keys can meet.
    assert.ok(rows - snapshot.totalRecordCount < 10);
    return { ours: cpuSeconds, peer: writing.cpuSeconds, peakMb };
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
  }
}
