import { expect } from 'vitest';
import { displayRows } from '../../../../src/cli/read-formats.ts';
import { hashesOfKeys } from '../../../../src/connectors/paimon/buckets/hash-indexes.ts';
import { HASH_INDEX, SnapshotIndex } from '../../../../src/connectors/paimon/format/snapshot-index.ts';
import { TableFolder } from '../../../../src/connectors/paimon/format/table-folder.ts';
import { TableReader } from '../../../../src/connectors/paimon/read/table-reader.ts';
import { LocalStore } from '../../../../src/storage/local-store.ts';
import { removesRow } from '../../../../src/table/change-batch.ts';
import { tableChangelog } from '../../../support/paimon.ts';

export const DYNAMIC = { bucket: '-1', 'dynamic-bucket.target-row-num': '20' };
export const VECTORS = { 'deletion-vectors.enabled': 'true' };
export const LOOKUP = { 'changelog-producer': 'lookup' };

export async function openTable(table: string) {
  const folder = new TableFolder(new LocalStore(table));
  const { snapshot, schema } = await folder.current();
  const [reader, index] = [
    new TableReader(folder, schema!),
    await SnapshotIndex.read(folder, schema!, snapshot),
  ];
  return { folder, snapshot: snapshot!, reader, index, files: await folder.liveFiles(snapshot!) };
}

export const byId = <Row extends { id?: unknown }>(rows: Iterable<Row>) =>
  [...rows].sort((a, b) => Number(a.id) - Number(b.id));

/** The rows as Java reads a table with deletion vectors: it merges nothing, and passes over level 0. */
export async function unmergedRows(table: string) {
  const { reader, snapshot, files } = await openTable(table);
  const visible = files.filter(({ _FILE }) => _FILE._LEVEL > 0);
  const rows = [];
  for await (const block of reader.files.oneByOne(visible, await reader.deletedRows(snapshot, visible))) {
    expect(block.rows.kinds.words.subarray(0, block.rows.length).some(removesRow)).toBe(false);
    for (const cells of displayRows(block.rows))
      rows.push(Object.fromEntries(reader.columns.map(({ name }, index) => [name, cells[index]])));
  }
  return byId(rows);
}

/** Each key is in the hash index of its bucket, and in no other of its partition. Returns the size of each index. */
export async function checkHashIndexes(table: string) {
  const { reader, index, files } = await openTable(table);
  const bucketOf = new Map<string, number>();
  const entries = index.entries.filter(({ _INDEX_TYPE }) => _INDEX_TYPE === HASH_INDEX);
  for (const entry of entries) {
    for (const hash of await index.hashesIn(entry)) {
      const key = `${entry._PARTITION.toString('hex')} ${hash}`;
      expect(bucketOf.has(key)).toBe(false);
      bucketOf.set(key, entry._BUCKET);
    }
  }
  for (const file of files)
    for (const hash of await hashesOfKeys(reader.files, file))
      expect(bucketOf.get(`${file._PARTITION.toString('hex')} ${hash}`)).toBe(file._BUCKET);
  return entries.sort((a, b) => a._BUCKET - b._BUCKET).map(({ _ROW_COUNT }) => Number(_ROW_COUNT));
}

/** The rows that the changelog adds up to. Each row that it retracts must be there, with just those values. */
export async function replayedRows(table: string) {
  const rows = new Map<string, Record<string, unknown>>();
  for (const { kind, row } of await tableChangelog(table)) {
    const key = `${row.part} ${row.id}`;
    expect(rows.get(key)).toEqual(kind.startsWith('-') ? row : undefined);
    if (kind.startsWith('-')) rows.delete(key);
    else rows.set(key, row);
  }
  return byId(rows.values());
}
