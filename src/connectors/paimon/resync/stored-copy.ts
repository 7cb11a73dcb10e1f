import type { TargetSchema } from '../../../cdc/target-schema.ts';
import { liveRows, resized, type Block } from '../rows/block.ts';
import { mergeRuns } from '../rows/merge.ts';
import type { ShardRuns } from './spool.ts';

const BATCH_BYTES = 16 * 2 ** 20;

/** A table's own rows, as the copy of a resync that only converts them. */
export async function* storedCopy(shards: ShardRuns, target: TargetSchema): AsyncGenerator<Block, void> {
  for (const runs of shards.values()) yield* resized(liveRows(mergeRuns(runs, target)), BATCH_BYTES);
}
