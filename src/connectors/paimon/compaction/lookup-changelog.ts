import { randomUUID } from 'node:crypto';
import {
  ChangeBatch,
  DELETE,
  INSERT,
  KIND_TYPE,
  removesRow,
  UPDATE_AFTER,
  UPDATE_BEFORE,
} from '../../../table/change-batch.ts';
import { ColumnVector, integerVector } from '../../../table/column-vector.ts';
import { type Block, BlockBuilder, liveRows, resized } from '../../../table/runs/block.ts';
import { compareKeys } from '../../../table/runs/row-order.ts';
import { allRows } from '../../../table/runs/shards.ts';
import type { ManifestEntry } from '../format/manifests.ts';
import type { FileSettings } from '../options.ts';
import type { TableFiles } from '../read/table-files.ts';
import { DataFileEncoder } from '../write/data-file.ts';

/** The size of a changelog file's rows in memory. */
const FILE_BYTES = 24 * 2 ** 20;

/** The changes that turn `before` into `after`. Both are in key order, and `after` has every key of `before`. */
export async function* changesBetween(
  before: AsyncGenerator<Block, void>,
  after: AsyncIterable<Block>,
): AsyncGenerator<Block, void> {
  try {
    let [old, at] = [(await before.next()).value, 0];
    for await (const block of after) {
      const [changes, kinds] = [new BlockBuilder(), new ColumnVector(KIND_TYPE)];
      const key = block.rows.keyColumns;
      for (let index = 0; index < block.rows.length; index++) {
        const isKnown = old && compareKeys({ key: old.rows.keyColumns, index: at }, { key, index }) === 0;
        const hadRow = isKnown && !removesRow(old!.rows.kinds.words[at]!);
        const hasRow = !removesRow(block.rows.kinds.words[index]!);
        if (hadRow) {
          changes.add(old!, at);
          kinds.pushWord(hasRow ? UPDATE_BEFORE : DELETE);
        }
        if (hasRow) {
          changes.add(block, index);
          kinds.pushWord(hadRow ? UPDATE_AFTER : INSERT);
        }
        if (isKnown && ++at === old!.rows.length) [old, at] = [(await before.next()).value, 0];
      }
      if (changes.length > 0) yield withKinds(changes.build(), kinds);
    }
  } finally {
    await before.return();
  }
}

export async function* deletionsOf(blocks: AsyncIterable<Block>): AsyncGenerator<Block, void> {
  for await (const block of liveRows(blocks))
    yield withKinds(block, ColumnVector.repeating(KIND_TYPE, DELETE, block.rows.length));
}

function withKinds({ rows, sequences }: Block, kinds: ColumnVector): Block {
  return { rows: new ChangeBatch(rows.schema, [kinds, ...rows.columns]), sequences };
}

/** Writes changelog files into the shard of `beside`, and adds their keys to `written`. */
export async function writeChangelog(
  files: TableFiles,
  settings: FileSettings,
  beside: ManifestEntry,
  changes: AsyncIterable<Block>,
  written: string[],
): Promise<ManifestEntry[]> {
  const [stem, encoder] = [randomUUID(), new DataFileEncoder(files.schema, settings)];
  const entries: ManifestEntry[] = [];
  for await (const { rows, sequences } of resized(changes, FILE_BYTES)) {
    const numbers = integerVector(rows.length, (row) => sequences[row]!);
    const { bytes, description } = await encoder.encode(rows, numbers, allRows(rows.length));
    const entry = {
      ...beside,
      _FILE: { _FILE_NAME: `changelog-${stem}-${entries.length}.parquet`, ...description },
    };
    const key = files.partitioning.keyOf(entry);
    written.push(key);
    await files.folder.store.write(key, bytes);
    entries.push(entry);
  }
  return entries;
}
