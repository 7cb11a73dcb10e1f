import { inSequenceOrder, type ManifestEntry } from '../format/manifests.ts';
import { type Block, BlockBuilder } from '../../../table/runs/block.ts';
import type { TableFiles } from './table-files.ts';

const BLOCK_ROWS = 4096;

/**
 * The changes in files of ours, in the order in which the sink got them. One sequence runs through all buckets and
 * partitions, and only the files of one flush overlap in it, so no more than a write buffer is in memory.
 */
export async function* inArrivalOrder(
  files: TableFiles,
  entries: readonly ManifestEntry[],
): AsyncGenerator<Block, void> {
  for (const { first, last, entries: ofFlush } of flushesOf(entries)) {
    const blocks: Block[] = [];
    const blockAt = new Int32Array(last - first + 1).fill(-1);
    const rowAt = new Int32Array(blockAt.length);
    for (const entry of ofFlush) {
      for await (const block of files.blocksOf(entry)) {
        block.sequences.forEach((sequence, row) => {
          blockAt[sequence - first] = blocks.length;
          rowAt[sequence - first] = row;
        });
        blocks.push(block);
      }
    }
    for (let start = 0; start < blockAt.length; start += BLOCK_ROWS) {
      const builder = new BlockBuilder();
      for (let at = start; at < Math.min(start + BLOCK_ROWS, blockAt.length); at++)
        if (blockAt[at]! >= 0) builder.add(blocks[blockAt[at]!]!, rowAt[at]!);
      if (builder.length > 0) yield builder.build();
    }
  }
}

interface Flush {
  readonly first: number;
  last: number;
  readonly entries: ManifestEntry[];
}

function flushesOf(entries: readonly ManifestEntry[]): Flush[] {
  const flushes: Flush[] = [];
  for (const entry of inSequenceOrder(entries)) {
    const [first, last] = [
      Number(entry._FILE._MIN_SEQUENCE_NUMBER),
      Number(entry._FILE._MAX_SEQUENCE_NUMBER),
    ];
    const open = flushes.at(-1);
    if (open && first <= open.last) {
      open.last = Math.max(open.last, last);
      open.entries.push(entry);
    } else flushes.push({ first, last, entries: [entry] });
  }
  return flushes;
}
