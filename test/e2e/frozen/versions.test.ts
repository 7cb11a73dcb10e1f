import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { decodeCheckpoint } from '../../../src/runtime/checkpoints/checkpoint.ts';
import { decodeValue } from '../../../src/state/values/value-codec.ts';
import { ROOT, tempFolder } from '../../support/workspace.ts';
import { FIXTURES, Stage } from './stages.ts';

/** Adds to `found`, by format, the versions of the saved files under a folder and of what connectors keep in them. */
function addVersions(found: Record<string, Set<number>>, folder: string) {
  const add = (format: string, version = 0) => version > 0 && (found[format] ??= new Set()).add(version);
  const versionOf = (saved: Uint8Array) => (decodeValue(saved) as { version?: number }).version;
  for (const entry of fs.readdirSync(folder, { recursive: true, withFileTypes: true })) {
    if (!entry.isFile()) continue;
    const file = fs.readFileSync(path.join(entry.parentPath, entry.name));
    const magic = file.toString('latin1', 0, 4);
    if (/^TR(CK|ST|SP)$/.test(magic)) add(magic, file.readUInt32LE(8));
    if (magic !== 'TRCK') continue;
    for (const [id, node] of decodeCheckpoint(file, entry.name).nodes) {
      if (node.kind === 'source')
        for (const position of node.positions.values()) add(id, versionOf(position));
      if (node.kind === 'sink') for (const { staged } of node.pending) add(id, versionOf(staged[0]));
    }
  }
}

/** The lowest version of each format that a release has written. */
const FIRST_RELEASED = { TRCK: 3, TRST: 3, mysql: 2, paimon: 4, notes: 2 };

test('each format that is written has a fixture in that version, and in every released one before it', async () => {
  const [written, kept] = [{}, {}] as Record<string, Set<number>>[];
  for (const subject of ['job', 'pipeline'] as const) {
    const stage = new Stage(subject, tempFolder(), ROOT);
    await stage.save();
    if (subject === 'job') {
      await stage.finish();
      await stage.command(['savepoint', 'state', 'savepoint']);
    }
    fs.rmSync(path.join(stage.folder, 'node_modules'), { recursive: true });
    addVersions(written, stage.folder);
    addVersions(kept, path.join(FIXTURES, subject, 'saved'));
  }
  const upTo = ([version]: Set<number>, first = 1) =>
    new Set(Array.from({ length: version - first + 1 }, (_, index) => first + index));
  const needed = Object.fromEntries(
    Object.entries(written).map(([format, now]) => [format, upTo(now, FIRST_RELEASED[format])]),
  );
  expect(kept, 'See "Saved formats" in docs/contributing.md').toEqual(needed);
  expect(Object.keys(kept).sort()).toEqual(['TRCK', 'TRSP', 'TRST', 'mysql', 'notes', 'out', 'paimon']);
});
