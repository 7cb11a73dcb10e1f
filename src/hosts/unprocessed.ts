import { isUtf8 } from 'node:buffer';
import { messageOf } from '../base/errors.ts';
import { formatCount } from '../base/format.ts';
import type { Logger } from '../base/log.ts';
import { literal } from '../base/user-code.ts';

import type { SetAsideRecord } from '../operators/operator.ts';
import type { CheckpointLog } from '../runtime/checkpoints/checkpoint-log.ts';
import type { SourceState } from '../runtime/checkpoints/checkpoint.ts';
import { setAsideNow } from '../runtime/checkpoints/set-aside.ts';
import { newestCheckpoint } from '../runtime/checkpoints/state-directory.ts';
import { type JobGraph, nodeOf, type SourceNode } from '../runtime/graph.ts';
import type { ReplayBuffer } from '../runtime/replay-buffer.ts';
import { encodeValue } from '../state/values/value-codec.ts';

const REASON = 'the run ended before a checkpoint covered it, and its source cannot give it again.';

/** At the end of a run, sets aside the records that cannot be read again and that no checkpoint covers. */
export async function keepUnprocessed(
  graph: JobGraph,
  buffers: ReadonlyMap<string, ReplayBuffer>,
  checkpoints: CheckpointLog,
  log: Logger,
): Promise<void> {
  for (const [index, [from, buffer]] of [...buffers].entries()) {
    const { records = [], bad = [] } = (await (nodeOf(graph, from) as SourceNode).source.takeRest?.()) ?? {};
    if (buffer.batches.length + records.length + bad.length === 0) continue;
    // The write of a checkpoint can fail after it has taken effect.
    const newest = await newestCheckpoint(checkpoints.store).catch(() => undefined);
    const { id, nodes } = newest?.runId === checkpoints.runId ? newest : checkpoints.last!;
    buffer.dropBefore((nodes.get(from) as SourceState | undefined)?.batches ?? 0);
    const entryOf = (record: unknown, reason = REASON): SetAsideRecord => ({
      from,
      kind: 'unprocessed',
      reason,
      record: savable(record),
    });
    const entries = [...buffer.batches.map(({ fetched }) => fetched), { records, deadLetters: bad }].flatMap(
      ({ records, deadLetters = [] }) => [
        ...records.map((record) => entryOf(record)),
        ...deadLetters.map(({ where, reason, raw }) =>
          entryOf(isUtf8(raw) ? Buffer.from(raw).toString() : raw, `${where}: ${reason}`),
        ),
      ],
    );
    if (entries.length === 0) continue;
    const subject = `Source "${from}" cannot rewind, and has given ${formatCount(entries.length, 'record')} that no checkpoint covers.`;
    await setAsideNow(checkpoints.store, `${id}-${checkpoints.runId}-${index}`, entries).then(
      () =>
        log.warn(
          `${subject} They are set aside: print them with tailrace set-aside, and give them to the next run.`,
        ),
      (error: unknown) =>
        log.warn(`${subject} They are lost, as they could not be set aside: ${messageOf(error)}`),
    );
  }
}

/** Turns a record that cannot be encoded into text, because the run is over and an error would lose it. */
function savable(record: unknown): unknown {
  try {
    if (typeof record === 'object' || typeof record === 'function' || typeof record === 'symbol')
      encodeValue(record, 'record');
    return record;
  } catch {
    return literal(record);
  }
}
