import { isTransient, within } from '../base/errors.ts';
import type { Logger } from '../base/log.ts';
import type { CheckpointLog } from '../runtime/checkpoints/checkpoint-log.ts';
import { type Checkpoint, encodeCheckpoint } from '../runtime/checkpoints/checkpoint.ts';
import { giveResult, type OpenRequest, watchRequests } from '../runtime/requests.ts';
import type { ObjectStore } from '../storage/object-store.ts';

export interface SavepointRequest {
  readonly stop: boolean;
  /** The request only stops the run, and nothing is copied. A run on a cluster is stopped this way. */
  readonly isOnlyStop?: boolean;
  /** The request only asks for a heartbeat, which shows that the run is alive. */
  readonly isOnlyProbe?: boolean;
}

/** A request names its run, so one that is left behind never stops a later run. */
export const savepointKind = (runId: string): string => `savepoint-${runId}`;

/** Handles savepoint requests in a running job. It answers with a checkpoint, and keeps its files while they are copied. */
export class SavepointHandler {
  /** Called when a checkpoint is wanted. */
  onRequest = (): void => undefined;
  #open: readonly OpenRequest<SavepointRequest>[] = [];

  constructor(
    private readonly state: ObjectStore,
    private readonly checkpoints: CheckpointLog,
  ) {}

  /**
   * Returns the requests that a checkpoint started now would serve. Only a run's last checkpoint serves a request to
   * stop.
   */
  waiting(isLast: boolean): string[] {
    return this.#open
      .filter(({ id, body }) => (isLast || !body.stop) && !this.checkpoints.kept.has(id))
      .map(({ id }) => id);
  }

  /** Takes requests while `run` runs. The signal that it gets is also aborted by a request to stop. */
  async listenDuring<Result>(
    { signal, log }: { readonly signal: AbortSignal | undefined; readonly log: Logger },
    run: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const [stopper, ended] = [new AbortController(), new AbortController()];
    if (signal?.aborted) stopper.abort();
    signal?.addEventListener('abort', () => stopper.abort(), { signal: ended.signal });
    const watching = this.#watch(({ isOnlyStop }) => {
      if (!stopper.signal.aborted && !isOnlyStop) log.info('Stopping with a savepoint.');
      stopper.abort();
    }, ended.signal);
    // A stop during a restore, between attempts or in a failing attempt takes no checkpoint, so the stored one is used.
    const serveLast = (): Promise<void> => this.serveStored(true);
    try {
      const result = await run(stopper.signal).catch(async (error: unknown) => {
        if (isTransient(error)) await serveLast().catch((second: Error) => log.warn(second.message));
        throw error;
      });
      await serveLast();
      return result;
    } finally {
      ended.abort();
      await watching;
    }
  }

  /** Serves the requests with the last stored checkpoint. Call it while no attempt runs. */
  async serveStored(isLast: boolean): Promise<void> {
    if (this.checkpoints.last)
      await within('The savepoint', () => this.serve(this.waiting(isLast), this.checkpoints.nodes));
  }

  /** Answers the requests with these nodes. Call it before the next checkpoint is stored, which could delete their files. */
  async serve(ids: readonly string[], nodes: Checkpoint['nodes']): Promise<void> {
    for (const id of ids) {
      await giveResult(this.state, id, encodeCheckpoint({ ...this.checkpoints.last!, nodes }));
      this.checkpoints.kept.set(id, nodes);
    }
  }

  /** Resolves when the signal is aborted. */
  #watch(stop: (request: SavepointRequest) => void, signal: AbortSignal): Promise<void> {
    const { kept, runId } = this.checkpoints;
    const take = (requests: readonly OpenRequest<SavepointRequest>[]): void => {
      const open = (this.#open = requests.filter(({ body }) => !body.isOnlyProbe));
      for (const id of kept.keys()) if (!open.some((request) => request.id === id)) kept.delete(id);
      const stopping = open.find(({ body }) => body.stop);
      if (stopping) stop(stopping.body);
      else if (open.length > 0) this.onRequest();
    };
    return watchRequests(this.state, savepointKind(runId), take, signal);
  }
}
