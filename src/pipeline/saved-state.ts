import { TailraceError } from '../base/errors.ts';
import { checkRoutingVersion } from '../cdc/routing/router.ts';
import type { SavedOwner } from '../connectors/paimon/audit/resumption.ts';
import type { Receipt, Staged } from '../connectors/paimon/commit/messages.ts';
import type { SinkState, SourceState } from '../runtime/checkpoints/checkpoint.ts';
import { newestCheckpoint } from '../runtime/checkpoints/state-directory.ts';
import { MAIN_SPLIT } from '../runtime/contracts/source.ts';
import { decodeValue } from '../state/values/value-codec.ts';
import type { ObjectStore } from '../storage/object-store.ts';
import type { PipelinePosition } from './routed-reader.ts';

export const [SOURCE_ID, SINK_ID] = ['mysql', 'paimon'];

/** A pipeline's newest checkpoint. */
export interface SavedState extends SavedOwner {
  readonly checkpointId: number;
  /** Of the run that wrote it. */
  readonly runId: string;
  /** The id of the oldest checkpoint that may not be published. */
  readonly firstPending: number;
  /** As it was saved: see `upgradePosition`. */
  readonly position: PipelinePosition;
}

/** Undefined if the pipeline has not got as far as a position. It can be called while the pipeline runs. */
export async function readSavedState(state: ObjectStore, name: string): Promise<SavedState | undefined> {
  const checkpoint = await newestCheckpoint(state);
  if (checkpoint && checkpoint.job !== name) {
    throw new TailraceError(
      'state',
      `${state.locate()} holds the state of the job "${checkpoint.job}", not of "${name}". Give each job a state directory of its own.`,
    );
  }
  const position = (checkpoint?.nodes.get(SOURCE_ID) as SourceState | undefined)?.positions.get(MAIN_SPLIT);
  if (!checkpoint || !position) return undefined;
  const { receipt, pending } = checkpoint.nodes.get(SINK_ID) as SinkState;
  const decoded = decodeValue(position) as PipelinePosition;
  checkRoutingVersion(decoded.routing);
  return {
    checkpointId: checkpoint.id,
    runId: checkpoint.runId,
    stateId: checkpoint.stateId,
    firstPending: pending[0]?.checkpointId ?? Infinity,
    position: decoded,
    receipt: receipt && (decodeValue(receipt) as Receipt),
    pending: pending.flatMap(({ staged }) => staged.map((part) => decodeValue(part) as Staged)),
  };
}
