import type { Cluster } from '../client/cluster.ts';
import { brokerFailure } from '../client/failures.ts';
import { committedMessages } from '../client/record-batches.ts';
import type { Partition } from './partition.ts';
import { offsetGone } from './positions.ts';

const OFFSET_OUT_OF_RANGE = 1;

/** Loads partitions that have one leader. After a failure that may pass, it waits and leaves them for the next try. */
export async function fetchInto(
  cluster: Cluster,
  led: readonly Partition[],
  onLoss: () => void,
): Promise<void> {
  const unserved = new Set(led);
  try {
    const { errorCode, partitions } = await cluster.fetch(led);
    if (errorCode !== 0) throw brokerFailure(cluster.client, errorCode, led[0]!.name);
    const answers = new Map(partitions.map((it) => [`${it.topicId}/${it.partition}`, it]));
    let refused: { partition: Partition; code: number } | undefined;
    for (const partition of led) {
      const fetched = answers.get(`${partition.topicId}/${partition.partition}`);
      if (fetched?.errorCode) {
        refused ??= { partition, code: fetched.errorCode };
        continue;
      }
      unserved.delete(partition);
      partition.failures = 0;
      // A client that is over its quota gets an answer without partitions.
      if (!fetched) partition.load(undefined, Infinity);
      else if (fetched.batches.length === 0) partition.load(undefined, fetched.stableEnd);
      else {
        // Without a copy, a partition that is paused would keep the whole answer in memory.
        const own = { ...fetched, batches: Buffer.from(fetched.batches) };
        partition.load(committedMessages(cluster.client, own, partition.offset), fetched.stableEnd);
      }
    }
    if (refused?.code === OFFSET_OUT_OF_RANGE) throw await offsetGone(cluster, refused.partition);
    if (refused) throw brokerFailure(cluster.client, refused.code, refused.partition.name);
  } catch (error) {
    let failures = 0;
    for (const partition of unserved) {
      partition.load(undefined, Infinity);
      failures = Math.max(failures, ++partition.failures);
    }
    onLoss();
    await cluster.recover(error, failures);
  }
}
