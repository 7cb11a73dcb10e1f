import { type Checkpoint, encodeCheckpoint } from '../runtime/checkpoint.ts';
import type { CheckpointLog } from '../runtime/checkpoint-log.ts';
import { giveResult, type OpenRequest, watchRequests } from '../runtime/requests.ts';
import type { ObjectStore } from '../storage/object-store.ts';

export interface SavepointWish {
  readonly stop: boolean;
}

/** A request names its run, so one that is left behind never stops a later run. */
export const savepointKind = (runId: string): string => `savepoint-${runId}`;

/** Where a running job takes requests for savepoints. It names a checkpoint, and keeps its files while they are copied. */
export class SavepointDesk {
  /** Called when a checkpoint is wanted. */
  onRequest = (): void => undefined;
  #open: readonly OpenRequest<SavepointWish>[] = [];

  constructor(
    private readonly state: ObjectStore,
    private readonly checkpoints: CheckpointLog,
  ) {}

  /** The requests that a checkpoint begun now would serve. Only a run's last one serves a stop. */
  waiting(isLast: boolean): string[] {
    return this.#open
      .filter(({ id, body }) => (isLast || !body.stop) && !this.checkpoints.kept.has(id))
      .map(({ id }) => id);
  }

  /** Resolves when the signal is aborted. */
  watch(stop: () => void, signal: AbortSignal): Promise<void> {
    const { kept, runId } = this.checkpoints;
    const take = (open: readonly OpenRequest<SavepointWish>[]): void => {
      this.#open = open;
      for (const id of kept.keys()) if (!open.some((request) => request.id === id)) kept.delete(id);
      if (open.some(({ body }) => body.stop)) stop();
      else if (open.length > 0) this.onRequest();
    };
    return watchRequests(this.state, savepointKind(runId), take, signal);
  }

  /** Call it before the next checkpoint is stored. */
  async serve(ids: readonly string[], nodes: Checkpoint['nodes']): Promise<void> {
    for (const id of ids) {
      await giveResult(this.state, id, encodeCheckpoint({ ...this.checkpoints.last!, nodes }));
      this.checkpoints.kept.set(id, nodes);
    }
  }
}
